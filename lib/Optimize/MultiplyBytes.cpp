#include "lib/Optimize/ByteKernels.h"
#include "lib/Optimize/Passes.h"
#include "lib/Optimize/QuantizedFactor.h"
#include "lib/Optimize/StencilKernel.h"
#include "lib/Optimize/Winograd.h"
#include "lib/Target/DotInstructions.h"

namespace rx {
#define GEN_PASS_DEF_MULTIPLYBYTES
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

constexpr StringLiteral inBytes = "byte product";

/// The zero point must be the same along the sum, and too small to make the difference wrap.
bool hasPlainZero(Centered factor, ArrayRef<int64_t> summed) {
  return !factor.zero || (isSameAlong(factor.zero, factor.bytes, summed) &&
                          (widenedBytes(factor.zero) || isConstantWithin(factor.zero, -256, 255)));
}

/// The sum of `(x - p) * (w - q)` is that of `x * w`, less `q * sum(x)` and `p * sum(w - q)`.
class ByteProduct {
public:
  ByteProduct(GraphBuilder &b, FunctionAdder &adder, Centered first, Centered second, Lane lane,
              bool inTiles)
      : b(b), adder(adder), x(convertTo(first, lane)), w(convertTo(second, Lane::S8)),
        inTiles(inTiles) {}

  Value build(MatmulOp matmul) {
    Value result = multiplyBytes(b, adder, matmul, x.bytes, w.bytes);
    if (w.zero)
      result = less(result, w.zero, sum(x.bytes, dimsOf(x.bytes).size() - 1));
    return x.zero ? less(result, x.zero, sum(matmul.getRhs(), 0)) : result;
  }

  Value build(ConvOp conv) {
    Window window = windowOf(conv);
    Value fill = x.zero ? b.reshape(x.zero, {}) : b.scalar(b.getI32IntegerAttr(0));
    fill = b.convert(fill, dtypeOf(x.bytes));
    Value result = inTiles ? convolveBytesInTiles(
                                 b, adder, conv, padImage(b, adder, x.bytes, window, fill), w.bytes)
                           : convolveBytes(b, adder, conv, x.bytes, fill, w.bytes);
    if (w.zero) {
      NamedAttrList pool(conv->getAttrDictionary());
      pool.erase("groups"), pool.erase("out_dtype");
      pool.set("size", b.getDenseI64ArrayAttr(tapsOf(conv)));
      pool.set("padding", b.getDenseI64ArrayAttr(SmallVector<int64_t>(window.padding.size())));
      Value margin = b.apply<MultiplyOp>(
          {widen(fill), b.scalar(b.getI32IntegerAttr(dimsOf(w.bytes)[1].getValue()))});
      Value pixels = padImage(b, adder, sum(x.bytes, window.channelAxis()), window, margin);
      result = less(result, flat(w.zero), b.derived(SumPoolOp::getOperationName(), pixels, pool));
    }
    return x.zero ? less(result, x.zero, flat(sum(conv.getWeight(), summedAxes(conv)[1]))) : result;
  }

private:
  Value widen(Value tensor) { return b.convert(tensor, b.getI32Type()); }
  Value flat(Value tensor) {
    return b.reshape(tensor, sym::product(b.getContext(), dimsOf(tensor)));
  }

  Value less(Value result, Value zero, Value sums) {
    return b.apply<SubtractOp>({result, b.apply<MultiplyOp>({zero, sums})});
  }

  Value sum(Value tensor, ArrayRef<int64_t> axes) {
    return b.derived(SumOp::getOperationName(), widen(tensor),
                     {b.getNamedAttr("axis", b.getDenseI64ArrayAttr(axes)),
                      b.getNamedAttr("keepdims", b.getUnitAttr())});
  }

  /// Bytes of the other sign move by 128, along with their zero point. That gets 32 bits.
  Centered convertTo(Centered factor, Lane lane) {
    Type dtype = lane == Lane::U8 ? b.getIntegerType(8, /*isSigned=*/false) : b.getI8Type();
    Value zero = factor.zero ? widen(factor.zero) : Value();
    if (dtypeOf(factor.bytes) == dtype)
      return {factor.bytes, zero};
    Value offset = b.scalar(b.getI32IntegerAttr(lane == Lane::U8 ? 128 : -128));
    return {b.convert(b.apply<AddOp>({widen(factor.bytes), offset}), dtype),
            zero ? b.apply<AddOp>({zero, offset}) : offset};
  }

  GraphBuilder &b;
  FunctionAdder &adder;
  const Centered x, w;
  /// Those of Winograd.
  const bool inTiles;
};

/// Why there is no kernel for it; empty if there is.
StringRef findObstacle(MatmulOp matmul, Centered) {
  ArrayRef<sym::Expr> x = dimsOf(matmul.getLhs()), weight = dimsOf(matmul.getRhs());
  if (x.size() < 2 || weight.size() != 2)
    return "the input is a vector, or the weight is not one matrix";
  return x.back() == weight[0] && weight[0].getValue() % 4 == 0
             ? ""
             : "the number of terms is not a constant multiple of 4";
}

StringRef findObstacle(ConvOp conv, Centered x) {
  if (!conv.getChannelsLast() || conv.getGroups() != 1)
    return "it has groups, or its channels first";
  if (dimsOf(conv.getWeight())[1].getValue() % 4 && !joinsTaps(conv))
    return "the channels are not a multiple of 4";
  Value zero = x.zero ? widenedBytes(x.zero) : x.bytes;
  return zero && dtypeOf(zero) == dtypeOf(x.bytes)
             ? ""
             : "the zero point, which fills the margins, may not be one of the bytes";
}

template <typename Op>
struct MultiplyInBytes : GraphPattern<Op> {
  MultiplyInBytes(GraphRewriter &graph, const Cpu &cpu) : GraphPattern<Op>(graph), cpu(cpu) {}

  LogicalResult matchAndRewrite(Op op, PatternRewriter &rewriter) const override {
    if (!hasKnownShapes(op) || !dtypeOf(op).isSignlessInteger(32) ||
        !dtypeOf(op->getOperand(0)).isSignlessInteger(16))
      return rewriter.notifyMatchFailure(op, "it does not sum int16 factors in int32");
    // A network's first convolution gets its layout after the zero point is taken off.
    auto permute = producerOf<PermuteDimsOp>(op->getOperand(0));
    Centered x = Centered::match(permute ? permute.getX() : op->getOperand(0)),
             w = Centered::match(op->getOperand(1));
    if (permute && x.zero && rankOf(x.zero))
      return rewriter.notifyMatchFailure(op, "the zero point would have to be permuted");
    if (!x.bytes || !w.bytes)
      return rewriter.notifyMatchFailure(op, "a factor is not made of bytes");
    GraphRewriter &graph = this->graph;
    if (graph.getConstness().isKnownBefore(op, op))
      return rewriter.notifyMatchFailure(op, "it is computed only once");
    std::optional<Lane> lane = findByteLane(cpu);
    if (!lane)
      return miss(rewriter, op, inBytes, "the processor has no instruction for bytes");
    if (!graph.getConstness().isKnownBefore(op->getOperand(1), op))
      return miss(rewriter, op, inBytes, "the second factor is not constant");
    if (StringRef obstacle = findObstacle(op, x); !obstacle.empty())
      return miss(rewriter, op, inBytes, obstacle);
    auto [alongX, alongWeight] = summedAxes(op);
    if (!hasPlainZero(x, alongX) || !hasPlainZero(w, alongWeight))
      return miss(rewriter, op, inBytes, "a zero point changes along the sum, or may be large");

    if (failed(keepChecks(rewriter, op, graph.symbols)))
      return failure();
    GraphBuilder b(rewriter, op, graph.symbols, inBytes);
    if (permute)
      x.bytes = b.derived(PermuteDimsOp::getOperationName(), x.bytes, permute->getAttrs());
    // Products of 16 bits are nearly as fast as those of bytes that are added in pairs.
    auto conv = dyn_cast<ConvOp>(*op);
    bool inTiles = conv && lane == Lane::U8 && !cpu.hasByteProducts() && canTileBytes(conv);
    replaceResult(rewriter, op, ByteProduct(b, graph.adder, x, w, *lane, inTiles).build(op),
                  inBytes);
    return success();
  }

  const Cpu &cpu;
};

struct MultiplyBytes : impl::MultiplyBytesBase<MultiplyBytes> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Cpu> processor = Cpu::lookup(cpu, UnknownLoc::get(&getContext()));
    if (failed(processor))
      return signalPassFailure();
    GraphRewriter(getOperation())
        .apply<MultiplyInBytes<MatmulOp>, MultiplyInBytes<ConvOp>>(*processor);
  }
};

} // namespace
} // namespace rx
