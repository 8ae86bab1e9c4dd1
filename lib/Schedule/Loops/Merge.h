// The partial states of a reduction that `isMergeable`, as scalars or as vectors.
#pragma once

#include "lib/Analysis/Combiner.h"
#include "lib/Schedule/Loops/LoopBuilder.h"

namespace rx::schedule {

/// What a part starts from, given the values of the reduction's `inits`.
Values startOfPart(LoopBuilder &builder, tir::ReduceOp reduce, ValueRange inits);
Values merge(LoopBuilder &builder, tir::ReduceOp reduce, ValueRange lhs, ValueRange rhs);

/// A reduction over `extents` that merges as `reduce` does. `step` gives its next state.
tir::ReduceOp reduceLike(LoopBuilder &builder, tir::ReduceOp reduce, ArrayRef<sym::Expr> extents,
                         ValueRange inits, function_ref<Values(ValueRange, ValueRange)> step);

} // namespace rx::schedule
