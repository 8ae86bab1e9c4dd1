#include "lib/Analysis/MatrixProduct.h"

namespace rx {

/// Whether the block holds just these ops, but for constants and its terminator.
static bool holdsOnly(Block *block, ArrayRef<Operation *> ops) {
  auto others = llvm::make_filter_range(llvm::make_pointer_range(block->without_terminator()),
                                        [](Operation *op) { return !isa<arith::ConstantOp>(op); });
  return llvm::equal(others, ops);
}

static tir::ForOp findLoop(Block *block) {
  auto loops = block->getOps<tir::ForOp>();
  return loops.empty() ? nullptr : *loops.begin();
}

static bool runsOver(tir::ForOp loop, sym::Expr size) {
  APInt extent;
  return matchPattern(loop.getExtent(), m_ConstantInt(&extent)) &&
         size.isConstant(extent.getSExtValue());
}

/// Whether it reads the whole word at `[first, second]`.
static bool readsWord(tir::LoadOp load, tir::ForOp first, tir::ForOp second) {
  ValueRange at = load.getIndices();
  ArrayRef<sym::Expr> shape = load.getBuffer().getType().getShape();
  return !load.getMask() && at.size() >= 2 && at[0] == first.getIndex() &&
         at[1] == second.getIndex() && runsOver(second, shape[1]) &&
         llvm::all_of(at.drop_front(2),
                      [](Value index) { return matchPattern(index, m_Zero()); }) &&
         sym::product(load.getContext(), shape.drop_front(2))
             .isConstant(cast<VectorType>(load.getType()).getNumElements());
}

std::optional<MatrixProduct> MatrixProduct::match(scf::IfOp branch) {
  if (!branch->hasAttr(eitherSideAttrName) || branch.getNumResults() || !branch.elseBlock())
    return std::nullopt;
  tir::ForOp rows = findLoop(branch.thenBlock()), columns = rows ? findLoop(rows.getBody()) : rows,
             steps = columns ? findLoop(columns.getBody()) : columns;
  if (!steps || rows.getNumResults() || columns.getNumResults() || steps.getNumResults() != 1)
    return std::nullopt;
  auto dot = steps.getBody()->getTerminator()->getOperand(0).getDefiningOp<tir::DotOp>();
  auto start = steps.getInits().front().getDefiningOp<arith::SelectOp>();
  auto store = dyn_cast_or_null<tir::StoreOp>(steps->getNextNode());
  if (!dot || !start || !store || dot.getType().getNumElements() != 1 ||
      dot.getType().getElementTypeBitWidth() != 32)
    return std::nullopt;
  auto a = dot.getLhs().getDefiningOp<tir::LoadOp>(), b = dot.getRhs().getDefiningOp<tir::LoadOp>(),
       before = start.getTrueValue().getDefiningOp<tir::LoadOp>();
  if (!a || !b || !before || !holdsOnly(branch.thenBlock(), {rows}) ||
      !holdsOnly(rows.getBody(), {columns}) ||
      !holdsOnly(columns.getBody(), {before, start, steps, store}) ||
      !holdsOnly(steps.getBody(), {a, b, dot}))
    return std::nullopt;
  Value zero = start.getFalseValue();
  bool multiplies = readsWord(a, rows, steps) && readsWord(b, steps, columns) &&
                    dot.getSums() == steps.getCarried().front();
  bool accumulates =
      readsWord(before, rows, columns) && start.getCondition().getType().isInteger(1) &&
      (matchPattern(zero, m_Zero()) || matchPattern(zero, m_AnyZeroFloat())) && !store.getMask() &&
      store.getValue() == steps.getResult(0) && store.getBuffer() == before.getBuffer() &&
      llvm::equal(store.getIndices(), before.getIndices());
  auto isOutside = [&](Value value) {
    return !branch->isAncestor(value.getParentBlock()->getParentOp());
  };
  if (!multiplies || !accumulates || !isOutside(rows.getExtent()) ||
      !isOutside(start.getCondition()))
    return std::nullopt;
  return MatrixProduct{a.getBuffer(),       b.getBuffer(),        store.getBuffer(),
                       rows.getExtent(),    start.getCondition(), dot.getLhsUnsigned(),
                       dot.getRhsUnsigned()};
}

} // namespace rx
