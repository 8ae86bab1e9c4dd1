#pragma once

#include "lib/Schedule/Loops/LoopBuilder.h"

namespace rx::schedule {

/// `op` of the vector `x` in vector arithmetic, if it is `exp`, `log`, `sin`, `cos`, `erf` or
/// `tanh` of floats of at most 32 bits; otherwise null.
Value emitVectorMath(LoopBuilder &builder, Operation *op, Value x);

/// `exp` of a vector of `f32` that has no positive lane. It gives zero for subnormal results.
Value emitExpOfNonPositive(LoopBuilder &builder, Value x);

} // namespace rx::schedule
