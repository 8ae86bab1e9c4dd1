#pragma once

#include "lib/Schedule/Loops/LoopBuilder.h"

namespace rx::schedule {

/// `op` of vectors of floats, in vector arithmetic. Null if it has no such formula.
Value emitVectorMath(LoopBuilder &builder, Operation *op, ValueRange operands);

/// `exp` of a vector of `f32` that has no positive lane. It gives zero for subnormal results.
Value emitExpOfNonPositive(LoopBuilder &builder, Value x);

} // namespace rx::schedule
