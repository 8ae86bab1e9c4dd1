#include "dialect/Relax/Operators.h"
#include "lib/Analysis/KnownElements.h"
#include "lib/Rewrite/DeadCode.h"
#include "lib/Rewrite/TypeRefiner.h"
#include "lib/Transforms/Passes.h"
#include "lib/Transforms/ShapeFolding.h"

namespace rx {
#define GEN_PASS_DEF_FOLDSHAPEARITHMETIC
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

LogicalResult foldShapeOf(ShapeOfOp op, PatternRewriter &rewriter) {
  if (!isFullyKnown(op.getType()))
    return rewriter.notifyMatchFailure(op, "a size is unknown");
  rewriter.replaceOpWithNewOp<ShapeOp>(op, dimsOf(op));
  return success();
}

LogicalResult foldTensorToShape(TensorToShapeOp op, PatternRewriter &rewriter) {
  std::optional<sym::Dims> values = knownElements(op.getX());
  if (!values)
    return rewriter.notifyMatchFailure(op, "the elements are unknown");
  rewriter.replaceOpWithNewOp<ShapeOp>(op, *values);
  return success();
}

LogicalResult foldReshapes(ReshapeOp op, PatternRewriter &rewriter) {
  auto inner = op.getX().getDefiningOp<ReshapeOp>();
  bool skipsInner =
      inner && isFullyKnown(inner.getX().getType()) &&
      !llvm::any_of(dimsOf(op.getShape()), [](sym::Expr size) { return size.isConstant(-1); }) &&
      inner.getX().getType().getDevice() == tensorType(inner).getDevice();
  if (skipsInner)
    rewriter.modifyOpInPlace(op, [&] { op.getXMutable().assign(inner.getX()); });
  if (!isFullyKnown(op.getType()) || op.getX().getType() != op.getType())
    return skipsInner ? success()
                      : rewriter.notifyMatchFailure(op, "the reshape may change the shape");
  rewriter.replaceOp(op, op.getX());
  return success();
}

LogicalResult foldPermutes(PermuteDimsOp op, PatternRewriter &rewriter) {
  auto inner = op.getX().getDefiningOp<PermuteDimsOp>();
  if (!inner || !inner.getX().getType().hasRank() ||
      inner.getX().getType().getDevice() != tensorType(op).getDevice())
    return rewriter.notifyMatchFailure(op, "its operand is no permutation on the same device");
  SmallVector<int64_t> axes = axesOf(op), earlier = axesOf(inner);
  for (int64_t &axis : axes)
    axis = earlier[axis];
  if (llvm::is_sorted(axes))
    rewriter.replaceOp(op, inner.getX());
  else
    rewriter.modifyOpInPlace(op, [&] { op.getXMutable().assign(inner.getX()), op.setAxes(axes); });
  return success();
}

/// An operator whose int64 elements are known becomes a constant, or a shape seen as a tensor.
struct FoldKnownTensor : OpTraitRewritePattern<Operator> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    relax::TensorType type = tensorType(op->getResult(0));
    std::optional<sym::Dims> elements;
    if (!type.getElementType().isSignlessInteger(64) ||
        !(elements = knownElements(op->getResult(0))))
      return rewriter.notifyMatchFailure(op, "the result is not a few known int64 elements");

    auto valueOf = [](sym::Expr expr) { return expr.getValue(); };
    if (llvm::all_of(*elements,
                     [](sym::Expr element) { return element.getConstant().has_value(); })) {
      auto builtin = RankedTensorType::get(llvm::map_to_vector(type.getShape(), valueOf),
                                           type.getElementType());
      rewriter.replaceOpWithNewOp<ConstantOp>(
          op, type,
          DenseElementsAttr::get(builtin,
                                 ArrayRef<int64_t>(llvm::map_to_vector(*elements, valueOf))));
      return success();
    }
    if (isa<ShapeToTensorOp>(op))
      return rewriter.notifyMatchFailure(op, "it is a shape seen as a tensor already");
    Location origin = originOf(op->getLoc());
    Value vector =
        rewriter.create<ShapeToTensorOp>(type.getRank() == 1 ? op->getLoc() : origin,
                                         type.withDims(sym::product(getContext(), type.getShape())),
                                         rewriter.create<ShapeOp>(origin, *elements));
    if (type.getRank() == 1)
      rewriter.replaceOp(op, vector);
    else
      rewriter.replaceOpWithNewOp<ReshapeOp>(op, type, vector,
                                             rewriter.create<ShapeOp>(origin, type.getShape()));
    return success();
  }
};

struct FoldShapeArithmetic : impl::FoldShapeArithmeticBase<FoldShapeArithmetic> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    populateShapeFoldingPatterns(patterns);
    InOrderRewriter rewriter(std::move(patterns));
    if (failed(refineTypes(getOperation(), {nullptr, &rewriter})))
      return signalPassFailure();
    for (auto function : getOperation().getOps<FuncOp>())
      eraseDeadOps(function);
  }
};

} // namespace

LogicalResult foldTupleItem(TupleItemOp op, PatternRewriter &rewriter) {
  auto tuple = op.getTuple().getDefiningOp<TupleOp>();
  if (!tuple)
    return rewriter.notifyMatchFailure(op, "the tuple is not made here");
  replaceKeepingDevices(rewriter, op, tuple.getItems()[op.getIndex()]);
  rewriter.eraseOp(op);
  return success();
}

void populateShapeFoldingPatterns(RewritePatternSet &patterns) {
  patterns.add<FoldKnownTensor>(patterns.getContext());
  patterns.add(foldShapeOf).add(foldTensorToShape).add(foldTupleItem).add(foldReshapes);
  patterns.add(foldPermutes);
}

} // namespace rx
