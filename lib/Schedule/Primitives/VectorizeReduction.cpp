#include "lib/Schedule/Loops/BlockedSum.h"
#include "lib/Schedule/Loops/Merge.h"
#include "lib/Schedule/Loops/Widener.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rx::schedule {

static tir::ReduceOp reductionOf(const LaneAnalysis &analysis) {
  return cast<tir::ReduceOp>(analysis.axis.getOwner()->getParentOp());
}

/// Folds one half of the lanes into the other until one is left.
static Values mergeLanes(LoopBuilder &b, tir::ReduceOp reduce, Values state, int64_t lanes) {
  for (int64_t half = lanes / 2; half; half /= 2) {
    auto take = [&](int64_t first) {
      return Values(llvm::map_range(state, [&](Value partial) -> Value {
        return b.create<vector::ShuffleOp>(partial, partial,
                                           llvm::to_vector(llvm::seq(first, first + half)));
      }));
    };
    Values low = take(0);
    state = merge(b, reduce, low, take(half));
  }
  for (Value &partial : state)
    partial = b.create<vector::ExtractOp>(partial, 0);
  return state;
}

bool canVectorizeReduction(const LaneAnalysis &analysis) {
  return isMergeable(reductionOf(analysis)) && canVectorize(analysis);
}

void vectorizeReduction(const LaneAnalysis &analysis, int64_t vectors) {
  tir::ReduceOp reduce = reductionOf(analysis);
  LoopBuilder b(reduce);
  size_t position = analysis.axis.getArgNumber();
  sym::Expr length = sym::max(reduce.getDomain()[position], 0);
  sym::Dims outerExtents;
  Values outerAxes, identities;
  for (auto [axis, extent] : llvm::zip(reduce.getAxes(), reduce.getDomain()))
    if (axis != analysis.axis)
      outerAxes.push_back(axis), outerExtents.push_back(extent);
  for (Value start : startOfPart(b, reduce, reduce.getInits()))
    identities.push_back(b.splat(start, analysis.lanes));
  int64_t lanes = analysis.lanes;
  size_t width = identities.size();
  Values inits;
  llvm::SmallBitVector sums;
  for (int64_t vector = 0; vector < vectors; ++vector) {
    llvm::append_range(inits, identities);
    for (size_t index = 0; index < width; ++index)
      sums.push_back(isa_and_nonnull<arith::AddFOp>(findCombiner(reduce, index)));
  }
  // Whole groups of vectors first. The rest goes to the first vector.
  sym::Expr groups = sym::floorDiv(length, vectors * lanes);
  sym::Expr rest = length - groups * (vectors * lanes);
  auto foldRow = [&](ValueRange point, ValueRange outer) {
    IRMapping axes;
    axes.map(outerAxes, point);
    auto step = [&](Value first, Value mask, ValueRange carried) {
      Widener widener(b, analysis, axes, first, mask);
      for (auto [argument, vector] : llvm::zip(reduce.getCarried(), carried))
        widener.setVector(argument, vector);
      Values next = widener.widen(*reduce.getBody());
      if (mask)
        for (auto [value, previous] : llvm::zip(next, carried))
          value = b.create<arith::SelectOp>(mask, value, previous);
      return next;
    };
    Values state = foldSums(b, groups, outer, sums, [&](ValueRange group, ValueRange carried) {
      Values next;
      for (int64_t vector = 0; vector < vectors; ++vector)
        next.append(step(b.add(b.mul(group.front(), vectors * lanes), vector * lanes), {},
                         carried.slice(vector * width, width)));
      return next;
    });
    Value done = b.mul(b.index(groups), vectors * lanes);
    auto stepAfter = [&](Value first, Value mask, ValueRange carried) {
      return step(b.add(done, first), mask, carried);
    };
    ValueRange firstVector = ValueRange(state).take_front(width);
    bool hasTail = !isMultipleOf(length, lanes);
    llvm::copy(vectors > 1 ? b.foldVectors(b.index(rest), lanes, hasTail, firstVector, stepAfter)
               : hasTail   ? b.foldTail(b.index(0), b.index(rest), lanes, firstVector, stepAfter)
                           : Values(),
               state.begin());
    return state;
  };
  int64_t stepsInRow =
      sym::ceilDiv(length, vectors * lanes).getConstant().value_or(stepsInSumBlock);
  Values all = foldSums(b, outerExtents, inits, sums, foldRow,
                        llvm::divideCeil(stepsInSumBlock, std::max<int64_t>(stepsInRow, 1)));

  Values partials(ArrayRef<Value>(all).take_front(width));
  for (int64_t vector = 1; vector < vectors; ++vector)
    partials = merge(b, reduce, partials, ValueRange(all).slice(vector * width, width));
  reduce.replaceAllUsesWith(
      merge(b, reduce, reduce.getInits(), mergeLanes(b, reduce, partials, lanes)));
  reduce.erase();
}

} // namespace rx::schedule
