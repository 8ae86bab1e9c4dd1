#include "dialect/TIR/AccessAnalysis.h"
#include "lib/Rewrite/Composites.h"
#include "lib/Rewrite/TypeRefiner.h"
#include "lib/Transforms/Devices/Recomputation.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_LOWERCALLTIR
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

bool isKernelCall(Operation *op) { return isa<CallTIROp, CallTIRInplaceOp>(op); }

/// Knows which buffers could show what their memory held before.
class StaleMemory {
public:
  explicit StaleMemory(SymbolTableCollection &symbols) : symbols(symbols) {}

  /// Whether the kernel provably writes all of an `out` parameter, each part before it reads it.
  bool fills(tir::PrimFuncOp kernel, unsigned parameter) {
    if (kernel.isExternal() || depth > maxDepth)
      return false;
    Value buffer = kernel.getArgument(parameter);
    // A kernel that calls itself finds this "no".
    auto [entry, isNew] = filled.try_emplace(buffer, false);
    if (!isNew)
      return entry->second;
    tir::BufferUse use = analyze(buffer);
    return filled[buffer] = use.covered == sym::Truth::Yes && !use.mayReadEarly;
  }

  tir::BufferUse analyze(Value buffer) {
    ++depth;
    tir::BufferUse use = tir::analyzeBuffer(buffer, [&](tir::CallOp call, unsigned argument) {
      return fills(symbols.lookupNearestSymbolFrom<tir::PrimFuncOp>(call, call.getCalleeAttr()),
                   argument);
    });
    --depth;
    return use;
  }

private:
  static constexpr int maxDepth = 32;
  SymbolTableCollection &symbols;
  DenseMap<Value, bool> filled;
  int depth = 0;
};

template <typename Op>
struct LowerKernelCall : OpRewritePattern<Op> {
  LowerKernelCall(MLIRContext *context, SymbolTableCollection &symbols, StaleMemory &stale)
      : OpRewritePattern<Op>(context), symbols(symbols), stale(stale) {}

  LogicalResult matchAndRewrite(Op op, PatternRewriter &rewriter) const override {
    Location origin = originOf(op.getLoc());
    sym::Requirements unused(origin);
    FailureOr<KernelCall> call = matchKernelCall(op, symbols, unused);
    FailureOr<Derivation> derivation = derive(op, symbols);
    if (failed(call) || failed(derivation))
      return rewriter.notifyMatchFailure(op, "the arguments do not fit the kernel");
    // Before the allocations, so that a wrong size is reported as the argument that it came from.
    derivation->emitChecks(rewriter);

    SmallVector<Value> arguments, written;
    for (auto [index, slot] : llvm::enumerate(call->slots)) {
      if (slot.result < 0) {
        arguments.push_back(slot.operand);
        continue;
      }
      relax::TensorType tensor = tensorType(op.getResult(slot.result));
      auto type =
          tir::BufferType::get(tensor.getShape(), tensor.getElementType(), tensor.getDevice());
      if (Value source = slot.operand) {
        if (!refines(source.getType(), tensor))
          source = rewriter.create<MatchCastOp>(origin, source, tensor).getValue();
        written.push_back(rewriter.create<ToBufferOp>(origin, type, source));
      } else {
        written.push_back(
            rewriter.create<tir::AllocOp>(origin, type, !stale.fills(call->kernel, index)));
      }
      arguments.push_back(written.back());
    }
    rewriter.create<tir::CallOp>(origin, op.getCalleeAttr(), arguments, call->kernel.getAccess());
    for (auto [buffer, type] : llvm::zip(written, op.getResultTypes()))
      buffer = rewriter.create<ToTensorOp>(op.getLoc(), type, buffer);
    rewriter.replaceOp(op, written);
    return success();
  }

  SymbolTableCollection &symbols;
  StaleMemory &stale;
};

LogicalResult dissolveAroundKernelCalls(DataflowOp dataflow, PatternRewriter &rewriter) {
  if (llvm::none_of(dataflow.getOps(), [](Operation &op) { return isKernelCall(&op); }))
    return rewriter.notifyMatchFailure(dataflow, "the region calls no kernel");
  dissolve(rewriter, dataflow);
  return success();
}

/// A kernel's own scratch memory could reach a result just as well.
struct ZeroScratch : OpRewritePattern<tir::AllocOp> {
  ZeroScratch(MLIRContext *context, StaleMemory &stale) : OpRewritePattern(context), stale(stale) {}

  LogicalResult matchAndRewrite(tir::AllocOp scratch, PatternRewriter &rewriter) const override {
    if (!stale.analyze(scratch).mayReadEarly)
      return rewriter.notifyMatchFailure(scratch, "each part is written before it is read");
    rewriter.modifyOpInPlace(scratch, [&] { scratch.setZeroed(true); });
    return success();
  }

  StaleMemory &stale;
};

struct LowerCallTIR : impl::LowerCallTIRBase<LowerCallTIR> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTableCollection symbols;
    StaleMemory stale(symbols);
    RewritePatternSet patterns(&getContext());
    patterns.add<LowerKernelCall<CallTIROp>, LowerKernelCall<CallTIRInplaceOp>>(&getContext(),
                                                                                symbols, stale);
    patterns.add<ZeroScratch>(&getContext(), stale).add(dissolveAroundKernelCalls);
    InOrderRewriter rewriter(std::move(patterns));

    decompose(rewriter, module, [](CompositeOp composite) {
      return composite.walk([](Operation *op) { return WalkResult(failure(isKernelCall(op))); })
          .wasInterrupted();
    });
    // A value that two devices need can be computed twice only while it is a tensor.
    if (module->hasAttr(RelaxDialect::devicesAttrName))
      recomputeForEachDevice(module);
    module.walk([&](DataflowOp dataflow) { rewriter.rewrite(dataflow); });
    if (failed(refineTypes(module, {isKernelCall})))
      return signalPassFailure();
    for (auto function : module.getOps<FuncOp>()) {
      function.walk([&](Operation *op) {
        if (isKernelCall(op))
          rewriter.rewrite(op);
      });
      attachSymbolOperands(function);
    }
    for (auto kernel : module.getOps<tir::PrimFuncOp>())
      rewriter.rewriteOutermostFirst<tir::AllocOp>(kernel);
  }
};

} // namespace
} // namespace rx
