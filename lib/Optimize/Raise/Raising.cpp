#include "lib/Optimize/Raise/Raising.h"

#include "lib/Analysis/KnownElements.h"
#include "lib/Optimize/Passes.h"
#include "llvm/ADT/TypeSwitch.h"

namespace rx {
#define GEN_PASS_DEF_RAISECOMPOSITES
#include "lib/Optimize/Passes.h.inc"

using namespace relax;

CompositeOp raise(GraphBuilder &b, RewriterBase &rewriter, Operation *root, StringRef name,
                  ValueRange args, ArrayRef<NamedAttribute> options, BindArguments bind) {
  auto composite = b.create<CompositeOp>(root->getResultTypes(), name, args,
                                         b.getDictionaryAttr(options), ValueRange());
  b.createBlock(&composite.getBody());
  IRMapping mapping;
  mapping.map(args, args);
  if (bind)
    bind(b, mapping);
  auto isPart = [&](Operation *op) {
    return (op->hasTrait<Operator>() || isa<ConstantOp, ShapeOp, ReshapeOp, CompositeOp>(op)) &&
           llvm::none_of(op->getResults(), [&](Value x) { return mapping.contains(x); });
  };
  for (Operation *part : collectProducers(root->getResult(0), isPart))
    b.clone(*part, mapping);
  b.create<YieldOp>(mapping.lookup(root->getResult(0)));
  replaceResult(rewriter, root, composite.getResult(0));
  return composite;
}

/// Exporters compute a scale such as `sqrt(1 / sqrt(64))` in a few steps.
static std::optional<double> evaluate(Value tensor, int steps) {
  Operation *op = yieldedFor(tensor).getDefiningOp();
  if (!op || !steps || !isa<relax::TensorType>(tensor.getType()))
    return std::nullopt;
  auto real = dyn_cast<FloatType>(dtypeOf(tensor));
  if (auto constant = dyn_cast<ConstantOp>(op)) {
    auto splat = dyn_cast<SplatElementsAttr>(constant.getValue());
    if (!splat || splat.empty())
      return std::nullopt;
    return real ? splat.getSplatValue<APFloat>().convertToDouble()
                : splat.getSplatValue<APInt>().roundToDouble(
                      !splat.getElementType().isInteger(1) &&
                      splat.getElementType().isSignlessInteger());
  }
  if (isa<ReshapeOp, ExpandDimsOp, SqueezeOp, BroadcastToOp>(op))
    return evaluate(op->getOperand(0), steps - 1);
  if (!real) {
    std::optional<sym::Dims> elements = knownElements(tensor);
    if (!elements || elements->size() != 1 || !elements->front().getConstant())
      return std::nullopt;
    return static_cast<double>(elements->front().getValue());
  }
  if (!isa<AstypeOp, NegativeOp, SqrtOp, RsqrtOp, MultiplyOp, DivideOp, PowerOp>(op))
    return std::nullopt;
  SmallVector<double, 2> x;
  for (Value operand : op->getOperands()) {
    std::optional<double> known = evaluate(operand, steps - 1);
    if (!known)
      return std::nullopt;
    x.push_back(*known);
  }
  APFloat result(TypeSwitch<Operation *, double>(op)
                     .Case([&](NegativeOp) { return -x[0]; })
                     .Case([&](SqrtOp) { return std::sqrt(x[0]); })
                     .Case([&](RsqrtOp) { return 1 / std::sqrt(x[0]); })
                     .Case([&](MultiplyOp) { return x[0] * x[1]; })
                     .Case([&](DivideOp) { return x[0] / x[1]; })
                     .Case([&](PowerOp) { return std::pow(x[0], x[1]); })
                     .Default(x[0]));
  bool rounds = false;
  result.convert(real.getFloatSemantics(), APFloat::rmNearestTiesToEven, &rounds);
  return result.convertToDouble();
}

std::optional<double> knownNumber(Value tensor) { return evaluate(tensor, /*steps=*/10); }

std::optional<std::pair<Value, double>> matchScaling(Value value) {
  std::optional<std::pair<Value, double>> found;
  auto byNumber = [&](Value x, Value factor) {
    std::optional<double> number = dimsOf(x) == dimsOf(value) ? knownNumber(factor) : std::nullopt;
    if (number && std::isnormal(*number))
      found = {x, *number};
    return found.has_value();
  };
  if (!isa<FloatType>(dtypeOf(value)) || matchEitherOrder<MultiplyOp>(value, byNumber))
    return found;
  auto quotient = value.getDefiningOp<DivideOp>();
  if (quotient && hasKnownShapes(quotient) && byNumber(quotient.getLhs(), quotient.getRhs()))
    found->second = 1 / found->second;
  return found;
}

CompositeOp compositeNamed(Value value, StringRef name) {
  auto composite = value.getDefiningOp<CompositeOp>();
  auto isTensor = llvm::IsaPred<relax::TensorType>;
  return composite && composite.getName() == name && composite.getNumResults() == 1 &&
                 !composite.getArgs().empty() &&
                 llvm::all_of(composite.getArgs().getTypes(), isTensor) && hasKnownShapes(composite)
             ? composite
             : nullptr;
}

namespace {

struct RaiseComposites : impl::RaiseCompositesBase<RaiseComposites> {
  void runOnOperation() override {
    GraphRewriter graph(getOperation());
    RewritePatternSet patterns(&getContext());
    populateAttentionRaising(patterns, graph);
    populateNormRaising(patterns, graph);
    populateRotaryRaising(patterns, graph);
    populateDequantizationRaising(patterns, graph);
    graph.apply(std::move(patterns), GraphRewriter::Order::BackwardOverWholes);
  }
};

} // namespace
} // namespace rx
