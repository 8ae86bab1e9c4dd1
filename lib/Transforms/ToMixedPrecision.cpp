// Each rewritten op ends with a cast back to `f32`. An op that follows looks through such casts,
// which thus move down the graph until they meet an op that has to stay.
#include "dialect/Relax/Operators.h"
#include "lib/Analysis/CallGraph.h"
#include "lib/Rewrite/Edits.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_TOMIXEDPRECISION
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

bool holdsF32(Value value) {
  auto tensor = dyn_cast<relax::TensorType>(value.getType());
  return tensor && tensor.getElementType().isF32();
}

bool isConstantThatFits(Value value) {
  constexpr float largestHalf = 65504;
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant)
    return value.getDefiningOp<WeightOp>();
  auto elements = cast<DenseElementsAttr>(constant.getValue());
  auto fits = [](float x) { return !std::isfinite(x) || std::abs(x) <= largestHalf; };
  return elements.isSplat() ? fits(elements.getSplatValue<float>())
                            : llvm::all_of(elements.getValues<float>(), fits);
}

Value convert(OpBuilder &builder, Location location, Value value, Type element) {
  relax::TensorType type = tensorType(value);
  if (type.getElementType() == element)
    return value;
  auto converted = relax::TensorType::get(builder.getContext(), type.hasRank(), type.getShape(),
                                          element, type.getDevice());
  return builder.create<AstypeOp>(location, converted, value, element);
}

struct ComputeInHalves : RewritePattern {
  ComputeInHalves(MLIRContext *context, Type sums, SetVector<Operation *> &widenings)
      : RewritePattern(MatchAnyOpTypeTag(), 1, context), sums(sums), widenings(widenings) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    bool isProduct = isa<MatmulOp, ConvOp>(op);
    bool mayFollow =
        isa<AddOp, SubtractOp, MultiplyOp, MaximumOp, MinimumOp, NegativeOp, AbsOp, ReluOp, GeluOp,
            SiluOp, TanhOp, SigmoidOp, WhereOp, MaxPoolOp, LayerNormOp, ReshapeOp, PermuteDimsOp,
            SqueezeOp, ExpandDimsOp, ConcatOp, StridedSliceOp, TakeOp, BroadcastToOp>(op);
    auto floats = llvm::make_filter_range(op->getOperands(), holdsF32);
    if ((!isProduct && !mayFollow) || floats.empty() || !holdsF32(op->getResult(0)))
      return failure();
    if (isa<CompositeOp>(op->getParentOp()))
      return rewriter.notifyMatchFailure(op, "it is part of a composite");
    auto isWidened = [&](Value value) { return widenings.contains(value.getDefiningOp()); };
    if (!isProduct && (llvm::none_of(floats, isWidened) || !llvm::all_of(floats, [&](Value value) {
                         return isWidened(value) || isConstantThatFits(value);
                       })))
      return rewriter.notifyMatchFailure(op, "an operand is not in half precision");

    Location origin = originOf(op->getLoc());
    Type half = rewriter.getF16Type();
    IRMapping halves;
    for (Value value : floats)
      halves.map(value, isWidened(value) ? value.getDefiningOp()->getOperand(0)
                                         : convert(rewriter, origin, value, half));
    Operation *narrow = rewriter.clone(*op, halves);
    relax::TensorType type = tensorType(op->getResult(0));
    narrow->getResult(0).setType(relax::TensorType::get(
        getContext(), type.hasRank(), type.getShape(), isProduct ? sums : half, type.getDevice()));
    if (isProduct)
      narrow->setAttr("out_dtype", TypeAttr::get(sums));
    Value result = convert(rewriter, origin, narrow->getResult(0), half);
    result = convert(rewriter, origin, result, type.getElementType());
    widenings.insert(result.getDefiningOp());
    rewriter.replaceOp(op, result);
    return success();
  }

  Type sums;
  SetVector<Operation *> &widenings;
};

struct ToMixedPrecision : impl::ToMixedPrecisionBase<ToMixedPrecision> {
  using Base::Base;

  void narrowParameters(RewriterBase &rewriter, FuncOp function,
                        SetVector<Operation *> &widenings) {
    rewriter.setInsertionPointToStart(&function.getBody().front());
    for (auto [value, parameter] :
         llvm::zip(function.getArguments(), tir::getParameters(function))) {
      if (!holdsF32(value) || !llvm::is_contained(halfInputs, parameter.name.str()))
        continue;
      relax::TensorType type = tensorType(value);
      setType(rewriter, value,
              relax::TensorType::get(&getContext(), type.hasRank(), type.getShape(),
                                     rewriter.getF16Type(), type.getDevice()));
      Value wide = convert(rewriter, originOf(value.getLoc()), value, type.getElementType());
      rewriter.replaceAllUsesExcept(value, wide, wide.getDefiningOp());
      widenings.insert(wide.getDefiningOp());
    }
    setSignature(rewriter, function, function.getResultType());
  }

  void runOnOperation() override {
    if (outDtype != "float32" && outDtype != "float16") {
      emitError(getOperation().getLoc()) << "out-dtype must be float32 or float16";
      return signalPassFailure();
    }
    Builder builder(&getContext());
    Type sums = outDtype == "float32" ? builder.getF32Type() : builder.getF16Type();
    RelaxCallGraph graph(getOperation());
    SetVector<Operation *> widenings;
    auto rewriter = InOrderRewriter::with<ComputeInHalves>(&getContext(), sums, widenings);
    for (FuncOp function : graph.calleesFirst()) {
      if (graph.callsOf(function).empty() && !graph.escapes(function))
        narrowParameters(rewriter, function, widenings);
      rewriter.rewriteBody(function);
    }
    for (Operation *widening : widenings)
      if (widening->use_empty())
        rewriter.eraseOp(widening);
  }
};

} // namespace
} // namespace rx
