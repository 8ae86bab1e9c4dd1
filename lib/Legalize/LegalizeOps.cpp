#include "lib/Legalize/OperatorKernel.h"
#include "lib/Legalize/OperatorTag.h"
#include "lib/Legalize/Passes.h"
#include "lib/Rewrite/Composites.h"
#include "lib/Rewrite/DeadCode.h"
#include "lib/Rewrite/TypeRefiner.h"

namespace rx {
#define GEN_PASS_DEF_LEGALIZEOPS
#include "lib/Legalize/Passes.h.inc"

namespace {

using namespace relax;

void writeAnyKernel(OperatorKernel &kernel, Operation *any) {
  TypeSwitch<Operation *>(any)
      .Case<
#define GET_OP_LIST
#include "dialect/Relax/Operators.cpp.inc"
          >([&](auto op) {
        using Op = decltype(op);
        if constexpr (Op::template hasTrait<Elementwise>())
          writeElementwise(kernel, op);
        else if constexpr (!llvm::is_one_of<Op, ExpandDimsOp, SqueezeOp>::value)
          writeKernel(kernel, op);
      });
}

struct LegalizeOperator : OpTraitRewritePattern<Operator> {
  LegalizeOperator(MLIRContext *context, SymbolTableCollection &symbols, FunctionAdder &adder)
      : OpTraitRewritePattern(context), symbols(symbols), adder(adder) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    if (!llvm::all_of(op->getOperandTypes(), isFullyKnown) ||
        !isFullyKnown(op->getResult(0).getType()))
      return rewriter.notifyMatchFailure(op, "a rank or a size is unknown");
    FailureOr<Derivation> derivation = derive(op, symbols);
    if (failed(derivation))
      return rewriter.notifyMatchFailure(op, "the operands do not fit");

    if (isa<ExpandDimsOp, SqueezeOp>(op)) {
      derivation->emitChecks(rewriter);
      Value shape = rewriter.create<ShapeOp>(originOf(op->getLoc()), dimsOf(op->getResult(0)));
      rewriter.replaceOpWithNewOp<ReshapeOp>(op, op->getResult(0).getType(), op->getOperand(0),
                                             shape);
      return success();
    }
    OperatorKernel kernel(op);
    writeAnyKernel(kernel, op);
    derivation->emitChecks(rewriter);
    tir::PrimFuncOp written = kernel.getKernel();
    CallTIROp call = kernel.finish(rewriter, op->getLoc(), adder, op->getName().stripDialect());
    tagWithOperator(written, op, call);
    rewriter.replaceOp(op, call);
    return success();
  }

  SymbolTableCollection &symbols;
  FunctionAdder &adder;
};

struct LegalizeAttention : OpRewritePattern<CompositeOp> {
  LegalizeAttention(MLIRContext *context, SymbolTableCollection &symbols, FunctionAdder &adder)
      : OpRewritePattern(context), symbols(symbols), adder(adder) {}

  LogicalResult matchAndRewrite(CompositeOp op, PatternRewriter &rewriter) const override {
    if (!isLoweredByName(op) || failed(emitChecksOfBody(rewriter, op, symbols)))
      return rewriter.notifyMatchFailure(op, "it is no attention of known sizes on the CPU");
    OperatorKernel kernel(op);
    writeAttention(kernel, *Attention::match(op), op->hasAttr(Attention::bfloat16AttrName));
    rewriter.replaceOp(op, kernel.finish(rewriter, op.getLoc(), adder, "attention"));
    return success();
  }

  SymbolTableCollection &symbols;
  FunctionAdder &adder;
};

struct LegalizeOps : impl::LegalizeOpsBase<LegalizeOps> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<FuncOp> functions(module.getOps<FuncOp>());
    IRRewriter plain(&getContext());
    decompose(plain, module, [](CompositeOp composite) { return !isLoweredByName(composite); });
    // An unused operator must not leave its checks behind.
    for (FuncOp function : functions)
      eraseDeadOps(function);
    if (failed(refineTypes(module, {computesOnSizes})))
      return signalPassFailure();

    SymbolTableCollection symbols;
    FunctionAdder adder(module, symbols);
    RewritePatternSet patterns(&getContext());
    patterns.add<LegalizeOperator>(&getContext(), symbols, adder);
    InOrderRewriter rewriter(std::move(patterns));
    InOrderRewriter::with<LegalizeAttention>(&getContext(), symbols, adder)
        .rewriteOutermostFirst<CompositeOp>(module);
    decompose(plain, module, [](CompositeOp) { return true; });
    for (FuncOp function : functions) {
      rewriter.rewriteBody(function);
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace rx
