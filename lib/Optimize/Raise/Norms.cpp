// Both norms divide some `x` by `sqrt(mean(x * x) + epsilon)`. Layer norm first centres it.
#include "lib/Optimize/Raise/Raising.h"

namespace rx {
namespace {

using namespace relax;

struct Mean {
  Value of;
  /// Counted from the start.
  SmallVector<int64_t> axes;
};

template <typename Op>
std::optional<Mean> matchReduction(Value value) {
  auto op = value.getDefiningOp<Op>();
  if (!op || !op.getKeepdims() || !hasKnownShapes(op))
    return std::nullopt;
  llvm::BitVector reduced = axisMask(op.getAxis(), rankOf(op));
  return Mean{op.getX(), llvm::to_vector_of<int64_t>(reduced.set_bits())};
}

/// `mean`, or `sum` over a count, with the axes kept.
std::optional<Mean> matchMean(Value value) {
  std::optional<std::pair<Value, double>> scaled = matchScaling(value);
  std::optional<Mean> sum = scaled ? matchReduction<SumOp>(scaled->first) : std::nullopt;
  if (!sum)
    return matchReduction<MeanOp>(value);
  double share = scaled->second;
  for (int64_t axis : sum->axes)
    share *= static_cast<double>(dimsOf(sum->of)[axis].getConstant().value_or(0));
  return std::abs(share - 1) < 1e-7 ? sum : std::nullopt;
}

/// The base of `value`, if that is a power with this exponent.
Value baseOf(Value value, double exponent) {
  auto power = value.getDefiningOp<PowerOp>();
  if (power && hasKnownShapes(power) && knownNumber(power.getRhs()) == exponent &&
      dimsOf(power.getLhs()) == dimsOf(value))
    return power.getLhs();
  auto product = value.getDefiningOp<MultiplyOp>();
  if (exponent == 2 && product && product.getLhs() == product.getRhs())
    return product.getLhs();
  if (auto root = value.getDefiningOp<SqrtOp>(); root && exponent == 0.5)
    return root.getX();
  if (exponent != -0.5)
    return {};
  if (auto root = value.getDefiningOp<RsqrtOp>())
    return root.getX();
  auto inverse = value.getDefiningOp<DivideOp>();
  return inverse && hasKnownShapes(inverse) && knownNumber(inverse.getLhs()) == 1 &&
                 dimsOf(inverse.getRhs()) == dimsOf(value)
             ? baseOf(inverse.getRhs(), 0.5)
             : Value();
}

/// `x / sqrt(variance + epsilon)`.
struct Normalized {
  static std::optional<Normalized> match(Value value) {
    Normalized found;
    auto divides = [&](Value x, Value radicand) {
      return radicand && matchEitherOrder<AddOp>(radicand, [&](Value variance, Value small) {
               std::optional<double> epsilon = knownNumber(small);
               found = {x, variance, epsilon.value_or(0)};
               return epsilon && dimsOf(variance) == dimsOf(radicand) && dimsOf(x) == dimsOf(value);
             });
    };
    auto quotient = value.getDefiningOp<DivideOp>();
    bool isFound = quotient ? hasKnownShapes(quotient) &&
                                  divides(quotient.getLhs(), baseOf(quotient.getRhs(), 0.5))
                            : matchEitherOrder<MultiplyOp>(value, [&](Value x, Value factor) {
                                return divides(x, baseOf(factor, -0.5));
                              });
    return isFound && isa<FloatType>(dtypeOf(value)) ? std::optional(found) : std::nullopt;
  }

  /// The axes, if the variance is the mean of the squares of `x`.
  std::optional<SmallVector<int64_t>> axesOfSquares() const {
    std::optional<Mean> mean = matchMean(variance);
    return mean && baseOf(mean->of, 2) == x ? std::optional(mean->axes) : std::nullopt;
  }

  /// What `x` is the centred form of, if the variance is over the same axes.
  std::optional<Mean> findCentering() const {
    auto difference = x.getDefiningOp<SubtractOp>();
    std::optional<Mean> mean = difference ? matchMean(difference.getRhs()) : std::nullopt;
    if (!mean || mean->of != difference.getLhs())
      return std::nullopt;
    CompositeOp whole = compositeNamed(variance, "relax.variance");
    bool agrees =
        whole ? whole.getArgs()[0] == mean->of && dimsOf(variance) == dimsOf(difference.getRhs())
              : axesOfSquares() == mean->axes;
    return agrees ? mean : std::nullopt;
  }

  Value x, variance;
  double epsilon = 0;
};

bool isHalf(Type dtype) { return dtype.isF16() || dtype.isBF16(); }

template <typename Op>
struct RaiseLayerNorm : OpRewritePattern<Op> {
  explicit RaiseLayerNorm(GraphRewriter &graph)
      : OpRewritePattern<Op>(graph.getContext(), /*benefit=*/2), graph(graph) {}

  LogicalResult matchAndRewrite(Op op, PatternRewriter &rewriter) const override {
    std::optional<Normalized> normalized;
    std::optional<Mean> mean;
    Value gamma, beta;
    auto isStandard = [&](Value value) {
      return (normalized = Normalized::match(value)) && (mean = normalized->findCentering());
    };
    // A parameter has the sizes of the axes, which must then be the last.
    auto fits = [&](Value parameter) {
      ArrayRef<sym::Expr> shape = dimsOf(mean->of);
      return !mean->axes.empty() && mean->axes.front() + mean->axes.size() == shape.size() &&
             dimsOf(parameter) == shape.take_back(mean->axes.size());
    };
    auto isScaled = [&](Value value) {
      gamma = {};
      return isStandard(value) || matchEitherOrder<MultiplyOp>(value, [&](Value a, Value b) {
               return isStandard(a) && fits(gamma = b);
             });
    };
    if (!isScaled(op) && !matchEitherOrder<AddOp>(
                             op, [&](Value a, Value b) { return isScaled(a) && fits(beta = b); }))
      return rewriter.notifyMatchFailure(op, "it does not end a standardisation");

    GraphBuilder b(rewriter, op, graph.symbols);
    auto orFilled = [&](Value parameter, double fill) {
      if (parameter)
        return parameter;
      sym::Dims shape(llvm::map_range(mean->axes, [&](int64_t k) { return dimsOf(op)[k]; }));
      Value number = b.scalar(b.getFloatAttr(dtypeOf(op), fill));
      return b.apply<BroadcastToOp>({number, b.create<ShapeOp>(shape)});
    };
    replaceResult(rewriter, op,
                  b.derived(LayerNormOp::getOperationName(),
                            {mean->of, orFilled(gamma, 1), orFilled(beta, 0)},
                            {b.getNamedAttr("axes", b.getDenseI64ArrayAttr(mean->axes)),
                             b.getNamedAttr("epsilon", b.getF64FloatAttr(normalized->epsilon))}));
    return success();
  }

  GraphRewriter &graph;
};

template <typename Op>
struct RaiseRMSNorm : GraphPattern<Op> {
  using GraphPattern<Op>::GraphPattern;

  LogicalResult matchAndRewrite(Op op, PatternRewriter &rewriter) const override {
    std::optional<Normalized> normalized;
    std::optional<SmallVector<int64_t>> axes;
    Value data, weight;
    auto isNormalized = [&](Value value) {
      // Halves are computed in `float32`, and rounded before they are weighted.
      auto narrowing = isHalf(dtypeOf(value)) ? value.getDefiningOp<AstypeOp>() : nullptr;
      normalized = Normalized::match(narrowing ? narrowing.getX() : value);
      if (!normalized || !(axes = normalized->axesOfSquares()) || normalized->findCentering())
        return false;
      auto widening = normalized->x.getDefiningOp<AstypeOp>();
      data = narrowing && widening && dtypeOf(widening).isF32() ? widening.getX() : normalized->x;
      return dtypeOf(data) == dtypeOf(value);
    };
    if (!isNormalized(op) && !matchEitherOrder<MultiplyOp>(op, [&](Value a, Value b) {
          return isNormalized(a) && dimsOf(a) == dimsOf(op) && (weight = b);
        }))
      return rewriter.notifyMatchFailure(op, "it does not divide by a root mean square");

    GraphBuilder b(rewriter, op, this->graph.symbols);
    weight = weight ? weight : b.scalar(b.getFloatAttr(dtypeOf(op), 1));
    raise(b, rewriter, op, "relax.nn.rms_norm", {data, weight},
          {b.getNamedAttr("axes", b.getDenseI64ArrayAttr(*axes)),
           b.getNamedAttr("epsilon", b.getF64FloatAttr(normalized->epsilon))});
    return success();
  }
};

} // namespace

void populateNormRaising(RewritePatternSet &patterns, GraphRewriter &graph) {
  patterns.add<RaiseLayerNorm<AddOp>, RaiseLayerNorm<MultiplyOp>, RaiseLayerNorm<DivideOp>,
               RaiseRMSNorm<MultiplyOp>, RaiseRMSNorm<DivideOp>>(graph);
}

} // namespace rx
