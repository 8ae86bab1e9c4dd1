#include "lib/Schedule/Loops/BlockedSum.h"
#include "lib/Schedule/Loops/Widener.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rx::schedule {

static tir::ReduceOp reductionOf(const LaneAnalysis &analysis) {
  return cast<tir::ReduceOp>(analysis.axis.getOwner()->getParentOp());
}

Operation *findCombiner(tir::ReduceOp reduce, size_t index) {
  using namespace arith;
  Value carried = reduce.getCarried()[index];
  Operation *op = reduce.getBody()->getTerminator()->getOperand(index).getDefiningOp();
  bool combines = isa_and_nonnull<AddFOp, MulFOp, MaximumFOp, MinimumFOp, AddIOp, MulIOp, MaxSIOp,
                                  MinSIOp, MaxUIOp, MinUIOp, AndIOp, OrIOp, XOrIOp>(op) &&
                  op->hasOneUse() && carried.hasOneUse() && *carried.user_begin() == op;
  return combines && carried.getType().isIntOrFloat() ? op : nullptr;
}

Value combine(LoopBuilder &b, Operation *combiner, Value lhs, Value rhs) {
  return b.create(b.getLoc(), combiner->getName().getIdentifier(), {lhs, rhs}, lhs.getType())
      ->getResult(0);
}

Value identityOf(LoopBuilder &b, Operation *combiner, Value init) {
  if (isa<arith::AddFOp, arith::AddIOp, arith::XOrIOp>(combiner))
    return b.zero(init.getType());
  if (isa<arith::MulFOp, arith::MulIOp>(combiner))
    return b.create<arith::ConstantOp>(b.getOneAttr(init.getType()));
  // Repeating the initial value is harmless except in a sum or a product.
  return init;
}

/// Folds one half of the lanes into the other until one is left.
static Value combineLanes(LoopBuilder &b, Operation *combiner, Value partial, int64_t lanes) {
  for (int64_t half = lanes / 2; half; half /= 2) {
    auto take = [&](int64_t first) -> Value {
      return b.create<vector::ShuffleOp>(partial, partial,
                                         llvm::to_vector(llvm::seq(first, first + half)));
    };
    Value low = take(0);
    partial = combine(b, combiner, low, take(half));
  }
  return b.create<vector::ExtractOp>(partial, 0);
}

bool canVectorizeReduction(const LaneAnalysis &analysis) {
  tir::ReduceOp reduce = reductionOf(analysis);
  return canVectorize(analysis) &&
         llvm::all_of(llvm::seq<size_t>(reduce.getNumResults()),
                      [&](size_t index) { return findCombiner(reduce, index); });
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
  SmallVector<Operation *> combiners;
  for (auto [index, init] : llvm::enumerate(reduce.getInits())) {
    Operation *combiner = combiners.emplace_back(findCombiner(reduce, index));
    identities.push_back(b.splat(identityOf(b, combiner, init), analysis.lanes));
  }

  int64_t lanes = analysis.lanes;
  size_t width = identities.size();
  Values inits;
  llvm::SmallBitVector sums;
  for (int64_t vector = 0; vector < vectors; ++vector) {
    llvm::append_range(inits, identities);
    for (Operation *combiner : combiners)
      sums.push_back(isa<arith::AddFOp>(combiner));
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
  for (auto [index, partial] : llvm::enumerate(partials)) {
    for (int64_t vector = 1; vector < vectors; ++vector)
      partial = combine(b, combiners[index], partial, all[vector * width + index]);
    partial = combine(b, combiners[index], reduce.getInits()[index],
                      combineLanes(b, combiners[index], partial, lanes));
  }
  reduce.replaceAllUsesWith(partials);
  reduce.erase();
}

} // namespace rx::schedule
