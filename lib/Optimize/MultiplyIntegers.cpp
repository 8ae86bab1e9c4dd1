#include "lib/Optimize/ByteKernels.h"
#include "lib/Optimize/Passes.h"
#include "lib/Optimize/QuantizedFactor.h"
#include "lib/Target/DotInstructions.h"

namespace rx {
#define GEN_PASS_DEF_MULTIPLYINTEGERS
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

/// So many products of differences of bytes cannot overflow 32 bits.
constexpr int64_t mostByteProducts = std::numeric_limits<int32_t>::max() / (255 * 255);
/// Fewer filters in a group do not fill a vector.
constexpr int64_t fewestFilters = 16;
/// A sum this short, of an odd number of channels, gains nothing from being padded.
constexpr int64_t mostStepsInFloats = 32;

constexpr StringLiteral inIntegers = "integer product";

/// Dequantised bytes, perhaps with their last two axes swapped afterwards.
struct Factor : Dequantized {
  static Factor match(Value factor) {
    auto permute = producerOf<PermuteDimsOp>(factor);
    bool isTransposed = isTransposition(permute);
    return {Dequantized::match(isTransposed ? permute.getX() : factor), isTransposed};
  }

  bool hasOneScaleAlong(SmallVector<int64_t> axes) const {
    int64_t rank = rankOf(bytes);
    for (int64_t &axis : axes)
      if (isTransposed && axis >= rank - 2)
        axis = 2 * rank - 3 - axis;
    return isSameAlong(scale, bytes, axes);
  }

  /// Then the difference is at most 255.
  bool hasByteAsZero() const {
    Value narrow = zero ? widenedBytes(zero) : bytes;
    int64_t low = dtypeOf(bytes).isUnsignedInteger() ? 0 : -128;
    return (narrow && dtypeOf(narrow) == dtypeOf(bytes)) || isConstantWithin(zero, low, low + 255);
  }

  bool isTransposed = false;
};

/// Why the sums are no faster in integers; empty if they are.
StringRef findObstacle(Operation *product, const Cpu &cpu) {
  ArrayRef<sym::Expr> x = dimsOf(product->getOperand(0)), weight = dimsOf(product->getOperand(1));
  if (!findByteLane(cpu))
    return "the processor has no instruction for bytes";
  if (x.size() < 2 || weight.size() < 2)
    return "a factor is a vector";
  auto conv = dyn_cast<ConvOp>(product);
  sym::Expr innermost = conv ? weight[1] : weight.drop_back().back();
  sym::Expr steps = conv ? sym::product(conv.getContext(), weight.drop_front()) : innermost;
  // An image's own bytes are large, and are summed no faster than floats without VNNI.
  bool hasLongRuns =
      conv && cpu.hasByteProducts() && joinsTaps(conv) && steps.getConstant() > mostStepsInFloats;
  if ((innermost.getConstant().value_or(1) % 2 && !hasLongRuns) || (!conv && x.back() != steps))
    return "the sum does not have a constant, even number of terms";
  if (steps.getConstant().value_or(mostByteProducts) >= mostByteProducts)
    return "the sum could overflow 32 bits";
  if (conv && sym::floorDiv(weight[0], conv.getGroupsAttr().getInt()).getConstant() < fewestFilters)
    return "a group has too few filters to fill a vector";
  return "";
}

class IntegerProduct {
public:
  IntegerProduct(GraphBuilder &b, Operation *product) : product(product), b(b) {}

  Value build() {
    Factor x = Factor::match(product->getOperand(0)), w = Factor::match(product->getOperand(1));
    NamedAttrList attributes(product->getAttrDictionary());
    attributes.set("out_dtype", TypeAttr::get(b.getI32Type()));
    Value sums = b.derived(product->getName().getStringRef(), {centre(x), centre(w)}, attributes);
    Value first = oriented(x, x.scale), second = oriented(w, w.scale);
    if (auto conv = dyn_cast<ConvOp>(product)) {
      sym::Dims shape(dimsOf(conv).size(), b.size(1));
      shape[windowOf(conv).channelAxis()] = sym::product(b.getContext(), dimsOf(second));
      second = b.reshape(second, shape);
    }
    return b.apply<MultiplyOp>(
        {b.convert(sums, b.getF32Type()), b.apply<MultiplyOp>({first, second})});
  }

private:
  Value centre(const Factor &factor) {
    auto wide = [&](Value bytes) { return b.convert(oriented(factor, bytes), b.getI16Type()); };
    if (!factor.zero)
      return wide(factor.bytes);
    Value zero = widenedBytes(factor.zero);
    if (!zero || dtypeOf(zero) != dtypeOf(factor.bytes))
      zero = b.convert(factor.zero, dtypeOf(factor.bytes));
    return b.apply<SubtractOp>({wide(factor.bytes), wide(zero)});
  }

  /// A part of `factor`, with its axes as the product sees them.
  Value oriented(const Factor &factor, Value part) {
    ArrayRef<sym::Expr> shape = dimsOf(part);
    if (!factor.isTransposed || shape.empty())
      return part;
    return shape.size() == 1 ? b.reshape(part, {shape[0], b.size(1)}) : b.transpose(part);
  }

  Operation *product;
  GraphBuilder &b;
};

template <typename Op>
struct MultiplyInIntegers : GraphPattern<Op> {
  MultiplyInIntegers(GraphRewriter &graph, const Cpu &cpu) : GraphPattern<Op>(graph), cpu(cpu) {}

  LogicalResult matchAndRewrite(Op op, PatternRewriter &rewriter) const override {
    if (!isFloat32Product(op))
      return rewriter.notifyMatchFailure(op, "it is not a float32 product of known shapes");
    Factor factors[] = {Factor::match(op->getOperand(0)), Factor::match(op->getOperand(1))};
    if (!factors[0].bytes && !factors[1].bytes)
      return rewriter.notifyMatchFailure(op, "no factor is dequantised from bytes");
    Constness &constness = this->graph.getConstness();
    if (constness.isKnownBefore(op, op))
      return rewriter.notifyMatchFailure(op, "it is computed only once");
    if (!factors[0].bytes || !factors[1].bytes)
      return miss(rewriter, op, inIntegers, "only one factor is dequantised from bytes");
    bool isWeightFirst = isa<MatmulOp>(*op) && rankOf(op->getOperand(0)) == 2 &&
                         constness.isKnownBefore(op->getOperand(0), op);
    if (!isWeightFirst && !constness.isKnownBefore(op->getOperand(1), op))
      return miss(rewriter, op, inIntegers, "the weight is not constant");
    if (StringRef obstacle = findObstacle(op, cpu); !obstacle.empty())
      return miss(rewriter, op, inIntegers, obstacle);
    for (auto [factor, summed] : llvm::zip(factors, summedAxes(op))) {
      if (!factor.hasOneScaleAlong(summed))
        return miss(rewriter, op, inIntegers, "a scale changes along the sum");
      if (!factor.hasByteAsZero())
        return miss(rewriter, op, inIntegers, "a zero point may not be one of the bytes");
    }

    GraphBuilder b(rewriter, op, this->graph.symbols, inIntegers);
    auto build = [&](Operation *product) { return IntegerProduct(b, product).build(); };
    replaceResult(rewriter, op,
                  isWeightFirst ? turnAround(b, cast<MatmulOp>(*op), build) : build(op),
                  inIntegers);
    return success();
  }

  const Cpu &cpu;
};

struct MultiplyIntegers : impl::MultiplyIntegersBase<MultiplyIntegers> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Cpu> processor = Cpu::lookup(cpu, UnknownLoc::get(&getContext()));
    if (failed(processor))
      return signalPassFailure();
    GraphRewriter(getOperation())
        .apply<MultiplyInIntegers<MatmulOp>, MultiplyInIntegers<ConvOp>>(*processor);
  }
};

} // namespace
} // namespace rx
