#include "lib/Schedule/Loops/BlockedSum.h"

namespace rx::schedule {

SetVector<Value> findRunningTotals(tir::ReduceOp reduce, size_t index) {
  Value carried = reduce.getCarried()[index];
  Operation *yield = reduce.getBody()->getTerminator();
  SetVector<Value> totals;
  totals.insert(carried);
  auto isTotal = [&](Value value) { return totals.contains(value); };
  auto passesOn = [&](Operation *op) {
    if (auto branch = dyn_cast<scf::IfOp>(op))
      return llvm::all_of(branch.getResults(), [&](OpResult result) {
        bool first = isTotal(branch.thenYield().getOperand(result.getResultNumber()));
        if (first)
          totals.insert(result);
        return first == isTotal(branch.elseYield().getOperand(result.getResultNumber()));
      });
    int64_t count = llvm::count_if(op->getOperands(), isTotal);
    if (op == yield)
      return count == 1 && isTotal(op->getOperand(index));
    if (!count || (isa<scf::YieldOp>(op) && isa<scf::IfOp>(op->getParentOp())))
      return true;
    size_t position = llvm::find_if(op->getOperands(), isTotal) - op->operand_begin();
    auto inner = dyn_cast<tir::ReduceOp>(op);
    bool adds = inner ? totals.set_union(findRunningTotals(inner, position))
                      : isa<arith::AddFOp>(op) || (isa<arith::SubFOp>(op) && position == 0);
    if (count == 1 ? !adds : !isa<arith::SelectOp>(op))
      return false;
    totals.insert(op->getResult(inner ? position : 0));
    return true;
  };
  if (!isa<FloatType>(getElementTypeOrSelf(carried)) ||
      reduce.getBody()
          ->walk([&](Operation *op) { return WalkResult(success(passesOn(op))); })
          .wasInterrupted())
    totals.clear();
  return totals;
}

llvm::SmallBitVector findRunningSums(tir::ReduceOp reduce) {
  llvm::SmallBitVector sums(reduce.getNumResults());
  for (size_t index = 0; index < sums.size(); ++index)
    sums[index] = !findRunningTotals(reduce, index).empty();
  return sums;
}

bool mayNeedBlocks(ArrayRef<sym::Expr> extents, int64_t blockSteps) {
  if (extents.empty())
    return false;
  sym::Expr steps = volume(extents.front().getContext(), extents);
  return !sym::provesAtMost(steps, sym::Expr::constant(steps.getContext(), 2 * blockSteps));
}

std::pair<Value, Value> addCompensated(LoopBuilder &b, Value total, Value part) {
  Type type = total.getType();
  Value sum = b.create<arith::AddFOp>(total, part);
  Value lost = b.create<arith::SubFOp>(part, b.create<arith::SubFOp>(sum, total));
  // An infinite sum stays infinite, where what it "lost" would make it NaN.
  Value infinity =
      b.create<arith::ConstantOp>(b.getFloatAttr(getElementTypeOrSelf(type), INFINITY));
  if (auto vector = dyn_cast<VectorType>(type))
    infinity = b.splat(infinity, vector.getNumElements());
  Value isFinite =
      b.create<arith::CmpFOp>(arith::CmpFPredicate::OLT, b.create<math::AbsFOp>(lost), infinity);
  return {sum, b.create<arith::SelectOp>(isFinite, lost, b.zero(type))};
}

Values foldBlocks(LoopBuilder &b, ArrayRef<sym::Expr> extents, int64_t blockSteps, ValueRange state,
                  BlockStep block) {
  // A block has the short axes at the end whole, and so many indices of the axis that is cut.
  size_t cut = extents.size() - 1;
  int64_t indices = blockSteps;
  for (; cut && extents[cut].getConstant() && extents[cut].getValue() <= indices; --cut)
    indices /= std::max<int64_t>(extents[cut].getValue(), 1);
  sym::Expr length = sym::max(extents[cut], 0);
  Values outer = b.indices(extents.take_front(cut));
  outer.push_back(b.index(sym::ceilDiv(length, indices)));
  return b.foldNest(outer, state, [&](ValueRange position, ValueRange between) {
    Value first = b.mul(position.back(), indices);
    Values inner = b.indices(extents.drop_front(cut));
    inner.front() = isMultipleOf(length, indices)
                        ? b.index(indices)
                        : b.min(b.sub(b.index(length), first), b.index(indices));
    return block(between, [&](ValueRange inits, FoldStep step) {
      return b.foldNest(inner, inits, [&](ValueRange within, ValueRange carried) {
        Values point(position.drop_back());
        llvm::append_range(point, within);
        point[cut] = b.add(first, point[cut]);
        return step(point, carried);
      });
    });
  });
}

Values foldSums(LoopBuilder &b, ArrayRef<sym::Expr> extents, ValueRange inits,
                const llvm::SmallBitVector &sums, FoldStep step, int64_t blockSteps) {
  if (sums.none() || !mayNeedBlocks(extents, blockSteps))
    return b.foldNest(b.indices(extents), inits, step);
  // What a block carries, and then the total of each sum.
  Values state(inits);
  for (unsigned index : sums.set_bits())
    state.push_back(std::exchange(state[index], b.zero(inits[index].getType())));
  state = foldBlocks(b, extents, blockSteps, state, [&](ValueRange before, auto foldBlock) {
    Values after = foldBlock(before.take_front(inits.size()), step);
    for (unsigned index : sums.set_bits()) {
      auto [total, lost] = addCompensated(b, before[after.size()], after[index]);
      after[index] = lost;
      after.push_back(total);
    }
    return after;
  });
  Values results(state.begin(), state.begin() + inits.size());
  size_t next = inits.size();
  for (unsigned index : sums.set_bits())
    results[index] = state[next++];
  return results;
}

} // namespace rx::schedule
