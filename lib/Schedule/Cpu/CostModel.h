// Which axis, if any, is worth running in vectors.
#pragma once

#include "lib/Dialect/TIR/Marks.h"

namespace rx::schedule {

struct VectorChoice {
  /// No lanes means scalar code.
  Hint hint;
  /// Instructions for one point of the loop, roughly.
  double cost;
};

VectorChoice chooseVectors(tir::ReduceOp reduce, int64_t lanes);
/// Considers the axes from `firstAxis` on, against vectorising the block's reductions instead.
Hint chooseVectors(tir::BlockOp block, size_t firstAxis, int64_t lanes);
/// Of one point, with that choice.
double estimateCost(tir::BlockOp block, size_t firstAxis, int64_t lanes);

} // namespace rx::schedule
