#include "lib/Optimize/BFloat16.h"
#include "lib/Optimize/GraphRewriter.h"
#include "lib/Optimize/Passes.h"

namespace rx {
#define GEN_PASS_DEF_WIDENHALVES
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

/// With fewer, a wide copy of a factor that each call computes costs more than it saves.
constexpr int64_t fewestRows = 8;

template <typename Op>
struct WidenFactors : GraphPattern<Op> {
  WidenFactors(GraphRewriter &graph, const Cpu &cpu) : GraphPattern<Op>(graph), cpu(cpu) {}

  LogicalResult matchAndRewrite(Op op, PatternRewriter &rewriter) const override {
    Type dtype = hasKnownShapes(op) ? dtypeOf(op->getOperand(0)) : Type();
    if (!dtype ||
        !(dtype.isF16() ||
          (dtype.isBF16() && !cpu.hasFastBFloat16() && !suitsMatrixUnit(op, cpu))) ||
        !(dtypeOf(op) == dtype || dtypeOf(op).isF32()))
      return rewriter.notifyMatchFailure(op, "it has no 16-bit factors that the processor lacks");
    Constness &constness = this->graph.getConstness();
    if (constness.isKnownBefore(op->getOperand(0), op))
      return rewriter.notifyMatchFailure(op, "its first factor is a weight");
    auto hasFewRows = [&] {
      ArrayRef<sym::Expr> shape = dimsOf(op->getOperand(0));
      return shape.size() < 2 ||
             shape.drop_back().back().getConstant().value_or(fewestRows) < fewestRows;
    };
    if (isa<MatmulOp>(*op) && !constness.isKnownBefore(op->getOperand(1), op) && hasFewRows())
      return rewriter.notifyMatchFailure(op, "it reads its second factor just once or twice");

    GraphBuilder b(rewriter, op, this->graph.symbols);
    NamedAttrList attributes(op->getAttrDictionary());
    attributes.erase("out_dtype");
    auto factors = llvm::map_to_vector(
        op->getOperands(), [&](Value factor) { return b.convert(factor, b.getF32Type()); });
    Value product = b.derived(Op::getOperationName(), factors, attributes);
    replaceResult(rewriter, op, b.convert(product, dtypeOf(op)));
    return success();
  }

  const Cpu &cpu;
};

struct WidenHalves : impl::WidenHalvesBase<WidenHalves> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Cpu> processor = Cpu::lookup(cpu, UnknownLoc::get(&getContext()));
    if (failed(processor))
      return signalPassFailure();
    GraphRewriter(getOperation()).apply<WidenFactors<MatmulOp>, WidenFactors<ConvOp>>(*processor);
  }
};

} // namespace
} // namespace rx
