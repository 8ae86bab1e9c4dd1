// Long sums of floats, taken in blocks.
//
// A sum in order loses a little of each term to its growing total, and on flat data those losses
// add up. So each block of terms is summed by itself, and joins the total as in Kahan's summation:
// what rounding drops there is where the next block starts.
//
//   for k < n                 for block < ceil(n / 32)
//     sum += x[k]       ->      for k in block
//                                 rest += x[k]
//                               sum, rest = sum + rest, what that leaves out
#pragma once

#include "lib/Schedule/Loops/LoopBuilder.h"

namespace rx::schedule {

/// The error of a sum is about that of one block. Up to two blocks' worth of steps are not cut.
constexpr int64_t stepsInSumBlock = 32;

/// If the `index`th carried value is a float that only has terms added to it, perhaps under
/// conditions or in inner reductions: that value and all that it becomes. Otherwise empty.
SetVector<Value> findRunningTotals(tir::ReduceOp reduce, size_t index);
/// Which of the carried values are such sums.
llvm::SmallBitVector findRunningSums(tir::ReduceOp reduce);
bool mayNeedBlocks(ArrayRef<sym::Expr> extents, int64_t blockSteps = stepsInSumBlock);

/// `total + part`, and what rounding leaves out of that.
std::pair<Value, Value> addCompensated(LoopBuilder &builder, Value total, Value part);

using FoldStep = function_ref<Values(ValueRange point, ValueRange carried)>;
/// Gets the state between blocks, and a function that folds a step over the block's points.
using BlockStep =
    function_ref<Values(ValueRange state, function_ref<Values(ValueRange, FoldStep)>)>;
/// Goes through a box in row-major order, in blocks of up to so many points.
Values foldBlocks(LoopBuilder &builder, ArrayRef<sym::Expr> extents, int64_t blockSteps,
                  ValueRange state, BlockStep block);

/// Like `foldNest`, with the carried values that are `sums` taken in blocks where that is needed.
Values foldSums(LoopBuilder &builder, ArrayRef<sym::Expr> extents, ValueRange inits,
                const llvm::SmallBitVector &sums, FoldStep step,
                int64_t blockSteps = stepsInSumBlock);

} // namespace rx::schedule
