// Recognising the factors of a quantised product.
#pragma once

#include "dialect/Relax/Operators.h"

namespace rx {

inline Type dtypeOf(Value tensor) { return relax::tensorType(tensor).getElementType(); }

/// `bytes - zero`, in a wider type. Without a zero point, `zero` is null.
struct Centered {
  /// Its `bytes` are null unless `factor` is such a difference.
  static Centered match(Value factor);

  Value bytes, zero;
};

/// The bytes that `tensor` is converted from, or null.
Value widenedBytes(Value tensor);

/// Whether `parameter`, which may be null, broadcasts to `factor` and is the same along `axes`.
bool isSameAlong(Value parameter, Value factor, ArrayRef<int64_t> axes);

/// The axes of the two factors of a `matmul` or a `conv` that one sum runs along. A convolution's
/// batch axis counts among them.
std::array<SmallVector<int64_t>, 2> summedAxes(Operation *product);

} // namespace rx
