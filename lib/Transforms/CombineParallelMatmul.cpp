#include "dialect/Relax/Operators.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_COMBINEPARALLELMATMUL
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

/// Weights reach a product through a few casts and permutations.
constexpr int mostOpsMoved = 8;

/// Adds the ops that have to move in front of `first` for `value` to be there, each after its own.
bool collectMoves(Value value, Operation *first, SetVector<Operation *> &moves, int depth = 0) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getBlock() != first->getBlock() || op->isBeforeInBlock(first) ||
      moves.contains(op))
    return true;
  if (depth == mostOpsMoved || op->getNumRegions() || !isMemoryEffectFree(op) ||
      isa<MatmulOp, MatchCastOp>(op) || !llvm::all_of(op->getOperands(), [&](Value operand) {
        return collectMoves(operand, first, moves, depth + 1);
      }))
    return false;
  return moves.insert(op);
}

bool hasPlainShapes(MatmulOp product) {
  relax::TensorType rhs = product.getRhs().getType();
  return isFullyKnown(product.getLhs().getType()) && isFullyKnown(rhs) && rhs.getRank() == 2 &&
         isFullyKnown(product.getType());
}

/// The products that can be one with `last`, in order.
SmallVector<MatmulOp> findSiblings(MatmulOp last) {
  SmallVector<MatmulOp> siblings;
  for (OpOperand &use : last.getLhs().getUses()) {
    auto other = dyn_cast<MatmulOp>(use.getOwner());
    if (other && !use.getOperandNumber() && other->getBlock() == last->getBlock() &&
        hasPlainShapes(other) && other.getOutDtype() == last.getOutDtype() &&
        dimsOf(other.getRhs())[0] == dimsOf(last.getRhs())[0] &&
        other.getRhs().getType().getDevice() == last.getRhs().getType().getDevice())
      siblings.push_back(other);
  }
  llvm::sort(siblings, [](MatmulOp a, MatmulOp b) { return a->isBeforeInBlock(b); });
  return siblings;
}

LogicalResult combine(MatmulOp last, PatternRewriter &rewriter) {
  if (isa<CompositeOp>(last->getParentOp()) || !hasPlainShapes(last))
    return rewriter.notifyMatchFailure(last, "it is no plain product with a matrix of known shape");
  SmallVector<MatmulOp> siblings = findSiblings(last), group;
  if (siblings.back() != last)
    return failure();
  MatmulOp first = siblings.front();
  SetVector<Operation *> moves;
  for (MatmulOp sibling : siblings)
    if (SetVector<Operation *> more = moves; collectMoves(sibling.getRhs(), first, more))
      moves = std::move(more), group.push_back(sibling);
  if (group.size() < 2)
    return rewriter.notifyMatchFailure(last, "no other product of its left operand is ready");

  for (Operation *op : moves)
    rewriter.moveOpBefore(op, first);
  rewriter.setInsertionPoint(first);
  Location origin = originOf(first.getLoc());
  auto withColumns = [](Value like, sym::Expr columns) {
    sym::Dims dims(dimsOf(like));
    dims.back() = columns;
    return tensorType(like).withDims(dims);
  };
  SmallVector<Value> matrices;
  sym::Dims bounds{sym::Expr::constant(last.getContext(), 0)};
  for (MatmulOp product : group) {
    matrices.push_back(product.getRhs());
    bounds.push_back(bounds.back() + dimsOf(product.getRhs())[1]);
  }
  Value joined =
      rewriter.create<ConcatOp>(origin, withColumns(matrices[0], bounds.back()), matrices, 1);
  Value whole = rewriter.create<MatmulOp>(origin, withColumns(first, bounds.back()), first.getLhs(),
                                          joined, first.getOutDtypeAttr());
  SymbolTableCollection symbols;
  SmallVector<Value> parts;
  for (auto [index, product] : llvm::enumerate(group)) {
    OperationState slice(product.getLoc(), StridedSliceOp::getOperationName());
    slice.addOperands(whole);
    for (sym::Expr bound : ArrayRef(bounds).slice(index, 2))
      slice.addOperands(rewriter.create<ShapeOp>(origin, ArrayRef(bound)).getResult());
    slice.addAttribute("axes", rewriter.getDenseI64ArrayAttr(-1));
    slice.addAttribute("strides", rewriter.getDenseI64ArrayAttr(1));
    Value part = (*createDerived(rewriter, slice, symbols))->getResult(0);
    if (part.getType() != product.getType())
      part = rewriter.create<MatchCastOp>(origin, part, product.getType()).getValue();
    parts.push_back(part);
  }
  for (auto [product, part] : llvm::zip(group, parts))
    rewriter.replaceOp(product, part);
  return success();
}

struct CombineParallelMatmul : impl::CombineParallelMatmulBase<CombineParallelMatmul> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(combine);
    InOrderRewriter rewriter(std::move(patterns));
    for (auto function : getOperation().getOps<FuncOp>())
      rewriter.rewriteBody(function);
  }
};

} // namespace
} // namespace rx
