// A weight as `scale * (code + zero) + offset`, where only the code changes within a block.
#pragma once

#include "lib/Schedule/Quantize/Formula.h"

namespace rx::schedule {

/// A block has one of these sizes.
constexpr int64_t shortBlock = 16, longBlock = 32;

/// The values belong to a formula.
struct ScaledCode {
  /// An `i32` from zero up to `2^bits`. The bits are at most 6, or else 8.
  Value code;
  unsigned bits;
  double zero;
  /// Of `float32`. The offset may be null.
  Value scale, offset;
  int64_t blockSteps;
  /// Null, or a further factor that is the same in all blocks of a column.
  Value unit = {};
};

/// Missing unless the matrix has this form already.
std::optional<ScaledCode> findScaledCode(const Formula &formula);

/// The nearest such matrix, with codes of 4, 6 or 8 bits and a byte for each scale. This calls the
/// kernels that choose the scales.
ScaledCode roundToCodes(const Formula &formula, unsigned bits, const CallSite &site);

} // namespace rx::schedule
