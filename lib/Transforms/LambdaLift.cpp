#include "lib/Dialect/SilencedDiagnostics.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_LAMBDALIFT
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

struct CallDirectly : OpRewritePattern<InvokeOp> {
  CallDirectly(MLIRContext *context, SymbolTableCollection &symbols)
      : OpRewritePattern(context), symbols(symbols) {}

  LogicalResult matchAndRewrite(InvokeOp invoke, PatternRewriter &rewriter) const override {
    SmallVector<Operation *> sources{invoke.getClosure().getDefiningOp()};
    while (isa_and_nonnull<DynamicCastOp, MatchCastOp>(sources.back()))
      sources.push_back(sources.back()->getOperand(0).getDefiningOp());
    auto closure = dyn_cast_or_null<ClosureOp>(sources.back());
    if (!closure)
      return rewriter.notifyMatchFailure(invoke, "it is not known where the closure comes from");
    auto callee = symbols.lookupNearestSymbolFrom<FuncOp>(invoke, closure.getCalleeAttr());
    if (invoke.getPure() && callee.getImpure())
      return rewriter.notifyMatchFailure(invoke, "the call is pure, and the function is not");

    OperationState state(invoke.getLoc(), CallOp::getOperationName());
    state.addOperands(invoke.getArgs());
    state.addOperands(closure.getCaptures());
    state.addAttribute("callee", closure.getCalleeAttr());
    state.addAttribute("access", callee.getAccess());
    if (callee.getImpure())
      state.addAttribute("impure", rewriter.getUnitAttr());
    Operation *call = nullptr;
    if (state.operands.size() == callee.getNumArguments()) {
      SilencedDiagnostics quiet(getContext());
      call = createDerived(rewriter, state, symbols).value_or(nullptr);
    }
    if (call && !refines(call->getResult(0).getType(), invoke.getType()))
      rewriter.eraseOp(std::exchange(call, nullptr));
    if (!call)
      return rewriter.notifyMatchFailure(invoke, "only run time can tell whether the types fit");
    // The users were verified against the type that the call was written with.
    call->getResult(0).setType(invoke.getType());
    rewriter.replaceOp(invoke, call);
    for (Operation *source : sources)
      if (isOpTriviallyDead(source))
        rewriter.eraseOp(source);
    return success();
  }

  SymbolTableCollection &symbols;
};

struct LambdaLift : impl::LambdaLiftBase<LambdaLift> {
  void runOnOperation() override {
    SymbolTableCollection symbols;
    auto rewriter = InOrderRewriter::with<CallDirectly>(&getContext(), symbols);
    for (auto function : getOperation().getOps<FuncOp>())
      rewriter.rewriteBody(function);
  }
};

} // namespace
} // namespace rx
