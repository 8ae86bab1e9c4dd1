// Recognising the factors of a quantised product, however they are spelled.
#pragma once

#include "lib/Optimize/GraphRewriter.h"

namespace rx {

/// `bytes - zero`, in a wider type. Without a zero point, `zero` is null.
struct Centered {
  /// Its `bytes` are null unless `factor` is such a difference.
  static Centered match(Value factor);

  Value bytes, zero;
};

/// `(bytes - zero) * scale`, or `scale * (bytes - zero)`, with the shape of the bytes.
struct Dequantized : Centered {
  /// Its `bytes` are null unless `factor` is such a product.
  static Dequantized match(Value factor);

  Value scale;
};

/// The bytes that `tensor` is converted from, or null.
Value widenedBytes(Value tensor);

/// Whether `tensor` is converted from a constant whose elements are integers from `low` to `high`.
bool isConstantWithin(Value tensor, int64_t low, int64_t high);

/// Whether `parameter`, which may be null, broadcasts to `factor` and is the same along `axes`.
bool isSameAlong(Value parameter, Value factor, ArrayRef<int64_t> axes);

/// The axes of the two factors of a `matmul` or a `conv` that one sum runs along. A convolution's
/// batch axis counts among them.
std::array<SmallVector<int64_t>, 2> summedAxes(Operation *product);

} // namespace rx
