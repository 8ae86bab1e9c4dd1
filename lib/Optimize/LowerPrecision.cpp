#include "lib/Optimize/BFloat16.h"
#include "lib/Optimize/GraphRewriter.h"
#include "lib/Optimize/Passes.h"
#include "lib/Optimize/StencilKernel.h"
#include "lib/Optimize/Winograd.h"
#include "lib/Target/Precision.h"

namespace rx {
#define GEN_PASS_DEF_LOWERPRECISION
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

bool mayBeLarge(sym::Expr side) {
  return side.getConstant().value_or(fewestSideToNarrow) >= fewestSideToNarrow;
}

/// One instruction takes two steps of a sum in `bfloat16`.
bool isInPairs(sym::Expr steps) { return steps.getConstant().value_or(1) % 2 == 0; }

bool isLargeMatrix(Value weight) {
  return rankOf(weight) == 2 && llvm::all_of(dimsOf(weight), mayBeLarge);
}

/// Converting factors that are computed pays only if each element is used many times.
bool gainsFromBFloat16(MatmulOp matmul) {
  ArrayRef<sym::Expr> lhs = dimsOf(matmul.getLhs()), rhs = dimsOf(matmul.getRhs());
  return lhs.size() >= 2 && rhs.size() >= 2 && isInPairs(lhs.back()) &&
         lhs.back() == rhs.drop_back().back() && llvm::all_of(lhs.take_back(2), mayBeLarge) &&
         mayBeLarge(rhs.back());
}

Value inBFloat16(GraphBuilder &b, Operation *product) {
  NamedAttrList attributes(product->getAttrDictionary());
  attributes.set("out_dtype", TypeAttr::get(b.getF32Type()));
  auto factors = llvm::map_to_vector(
      product->getOperands(), [&](Value factor) { return b.convert(factor, b.getBF16Type()); });
  return b.derived(product->getName().getStringRef(), factors, attributes);
}

class WeightNarrower {
public:
  WeightNarrower(GraphBuilder &b, FunctionAdder &adder, MatmulOp matmul)
      : matmul(matmul), b(b), adder(adder) {}

  Value withBFloat16Weight() { return timesNarrow(b.convert(matmul.getRhs(), b.getBF16Type())); }

  /// Each column is scaled so that its largest magnitude becomes 127.
  Value withInt8Weight() {
    Value weight = matmul.getRhs();
    Value largest = b.derived(MaxOp::getOperationName(), b.apply<AbsOp>(weight),
                              b.getNamedAttr("axis", b.getDenseI64ArrayAttr(0)));
    Value scales = b.apply<MaximumOp>(
        {b.apply<DivideOp>({largest, number(127)}), number(std::numeric_limits<float>::min())});
    Value steps = b.convert(b.apply<RoundOp>(b.apply<DivideOp>({weight, scales})), b.getI8Type());
    return b.apply<MultiplyOp>({timesNarrow(steps), scales});
  }

private:
  Value number(float value) { return b.scalar(b.getF32FloatAttr(value)); }

  /// A kernel that widens the weight as it reads it.
  Value timesNarrow(Value weight) {
    StencilKernel k(b.getLoc());
    Value x = k.input(matmul.getLhs()), w = k.input(weight), y = k.output(tensorType(matmul));
    ValueRange at = k.enter(dimsOf(matmul));
    auto sum = k.create<tir::ReduceOp>(dimsOf(weight).take_front(), k.real(0));
    k.create<tir::StoreOp>(sum.getResult(0), y, at);
    k.setInsertionPointToStart(sum.getBody());
    SmallVector<Value> row(at);
    row.back() = sum.getAxes()[0];
    Value narrow = k.create<tir::LoadOp>(w, ValueRange{row.back(), at.back()});
    Value wide = isa<FloatType>(narrow.getType())
                     ? Value(k.create<arith::ExtFOp>(k.getF32Type(), narrow))
                     : k.create<arith::SIToFPOp>(k.getF32Type(), narrow);
    k.create<tir::YieldOp>(k.addProduct(sum.getCarried()[0], k.create<tir::LoadOp>(x, row), wide));
    return k.finish(b, b.getLoc(), adder, "matmul").getResult(0);
  }

  MatmulOp matmul;
  GraphBuilder &b;
  FunctionAdder &adder;
};

struct Request {
  std::string path;
  bool isBFloat16;
  const Cpu &cpu;

  bool usesMatrices(Operation *product) const {
    return isBFloat16 && suitsMatrixUnit(product, cpu);
  }
  /// Whether the processor multiplies `bfloat16`, so that computed factors are rounded too.
  bool roundsBoth() const { return isBFloat16 && cpu.hasFastBFloat16(); }
};

template <typename Op>
struct Narrowing : GraphPattern<Op> {
  Narrowing(GraphRewriter &graph, const Request &request)
      : GraphPattern<Op>(graph), request(request) {}

  LogicalResult matchAndRewrite(Op op, PatternRewriter &rewriter) const override {
    Constness &constness = this->graph.getConstness();
    if (!isFloat32Product(op) || constness.isConstant(op))
      return rewriter.notifyMatchFailure(op, "it is no float32 product that each call computes");
    if (llvm::any_of(op->getOperands(),
                     [&](Value x) { return constness.isConstant(x) && constness.isUnpacked(x); }))
      return miss(rewriter, op, request.path, "the weight is stored in fewer bits already");
    if (StringRef obstacle = findObstacle(op); !obstacle.empty())
      return miss(rewriter, op, request.path, obstacle);
    GraphBuilder b(rewriter, op, this->graph.symbols, request.path);
    replaceResult(rewriter, op, narrow(b, op), request.path);
    return success();
  }

  bool isConstant(Value factor) const { return this->graph.getConstness().isConstant(factor); }

  StringRef findObstacle(MatmulOp matmul) const {
    Value lhs = matmul.getLhs(), rhs = matmul.getRhs();
    if (!isConstant(lhs) && !isConstant(rhs)) {
      if (!request.roundsBoth() && !request.usesMatrices(matmul))
        return "neither factor is constant";
      return gainsFromBFloat16(matmul) ? "" : "the factors are too small to be worth rounding";
    }
    if (!isLargeMatrix(isConstant(lhs) ? lhs : rhs))
      return "the weight is not one matrix with sides of at least 32";
    return dimsOf(lhs).back() == dimsOf(rhs).take_back(2).front()
               ? ""
               : "the inner sizes are not known to agree";
  }

  StringRef findObstacle(ConvOp conv) const {
    ArrayRef<sym::Expr> weight = dimsOf(conv.getWeight());
    if (request.usesMatrices(conv) && isConstant(conv.getWeight()))
      return "";
    if (!request.roundsBoth())
      return "a convolution gains only where the processor multiplies bfloat16";
    if (!isConstant(conv.getWeight()))
      return "the weight is not constant";
    if (!isInPairs(weight[1]) || !mayBeLarge(weight[1]) ||
        !mayBeLarge(sym::floorDiv(weight[0], conv.getGroupsAttr().getInt())))
      return "a group has too few channels or filters, or an odd number of channels";
    return chooseWinogradTile(conv) < 4
               ? ""
               : "Winograd's large tiles save more, and would magnify the rounding";
  }

  Value narrow(GraphBuilder &b, ConvOp conv) const { return inBFloat16(b, conv); }

  Value narrow(GraphBuilder &b, MatmulOp matmul) const {
    if (isConstant(matmul.getLhs()))
      return turnAround(b, matmul, [&](MatmulOp turned) { return narrow(b, turned); });
    if (request.roundsBoth() || request.usesMatrices(matmul))
      return inBFloat16(b, matmul);
    WeightNarrower narrower(b, this->graph.adder, matmul);
    return request.isBFloat16 ? narrower.withBFloat16Weight() : narrower.withInt8Weight();
  }

  const Request &request;
};

struct NarrowAttention : GraphPattern<CompositeOp> {
  NarrowAttention(GraphRewriter &graph, const Request &request)
      : GraphPattern(graph), request(request) {}

  LogicalResult matchAndRewrite(CompositeOp op, PatternRewriter &rewriter) const override {
    if (!isLoweredByName(op) || op->hasAttr(Attention::bfloat16AttrName) ||
        !tensorType(op.getResult(0)).getElementType().isF32())
      return rewriter.notifyMatchFailure(op, "it is no attention in float32");
    if (!request.roundsBoth())
      return miss(rewriter, op, request.path, "neither factor is constant");
    sym::Expr width = dimsOf(Attention::match(op)->query).back();
    if (!isInPairs(width) || !mayBeLarge(width))
      return miss(rewriter, op, request.path, "a head is narrow, or of an odd or unknown width");
    rewriter.modifyOpInPlace(op, [&] {
      op->setAttr(Attention::bfloat16AttrName, rewriter.getUnitAttr());
      noteTaken(op, request.path);
    });
    return success();
  }

  const Request &request;
};

struct LowerPrecision : impl::LowerPrecisionBase<LowerPrecision> {
  using Base::Base;

  void runOnOperation() override {
    if (precision == "f32" || isInBlocks(precision))
      return;
    Location unknown = UnknownLoc::get(&getContext());
    FailureOr<Cpu> processor = Cpu::lookup(cpu, unknown);
    if (failed(processor))
      return signalPassFailure();
    if (precision != "bf16" && precision != "int8-weights") {
      emitError(unknown) << "unknown precision '" << precision
                         << "'; try f32, bf16, int8, int4, int8-weights or int8-activations";
      return signalPassFailure();
    }
    Request request{precision, precision == "bf16", *processor};
    if (!GraphRewriter(getOperation())
             .apply<Narrowing<MatmulOp>, Narrowing<ConvOp>, NarrowAttention>(request))
      warnOfNoChange(getOperation(), precision, "there is no float32 matmul or convolution");
  }
};

} // namespace
} // namespace rx
