#include "lib/Analysis/CallGraph.h"
#include "lib/Rewrite/Composites.h"
#include "lib/Rewrite/DeadCode.h"
#include "lib/Rewrite/Edits.h"
#include "lib/Rewrite/TypeRefiner.h"
#include "lib/Transforms/Passes.h"
#include "mlir/IR/IRMapping.h"

namespace rx {
#define GEN_PASS_DEF_INLINEPRIVATEFUNCTIONS
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

constexpr size_t maxOpsInFunction = 1000000;

size_t countOps(Operation *root) {
  size_t count = 0;
  root->walk([&](Operation *) { ++count; });
  return count;
}

/// `argument` under the type that the callee's body expects of it.
Value adapt(RewriterBase &rewriter, Location location, Value argument, Type expected) {
  Type given = argument.getType();
  if (given == expected)
    return argument;
  if (auto buffer = dyn_cast<tir::BufferType>(expected))
    return rewriter.create<tir::ViewOp>(location, buffer, argument);
  return rewriter.create<MatchCastOp>(location, argument, expected).getValue();
}

LogicalResult inlineCall(RewriterBase &rewriter, CallOp call, FuncOp callee,
                         sym::SymbolSet &taken) {
  Location location = originOf(call.getLoc());
  OwningOpRef<FuncOp> copy = callee.clone();
  dissolveAround(rewriter, call);
  if (auto region = dyn_cast<DataflowOp>(call->getParentOp())) {
    copy->walk([&](DataflowOp inner) { dissolve(rewriter, inner); });
    if (llvm::any_of(copy->getOps(), [](Operation &op) {
          return isa<IfOp, LoopOp, tir::CallOp>(op) || !isValueOnly(&op);
        }))
      dissolve(rewriter, region);
  }

  rewriter.setInsertionPoint(call);
  SmallVector<Value> arguments;
  for (auto [argument, formal] : llvm::zip(call.getArgs(), callee.getArgumentTypes()))
    arguments.push_back(nameUnknownSizes(rewriter, location, argument, formal, taken));
  sym::Requirements requirements(location);
  FailureOr<sym::Substitution> symbols =
      tir::matchArguments(callee, ValueRange(arguments).getTypes(), requirements);
  if (failed(symbols))
    return failure();
  requirements.emitChecks(rewriter);
  for (sym::Expr local : symbolsBoundIn(callee.getBody()))
    (*symbols)[local] = sym::freshSymbol(call.getContext(), local.getName(), taken);
  sym::substitute(*copy, *symbols);

  for (auto [argument, expected] : llvm::zip(arguments, copy->getArgumentTypes()))
    argument = adapt(rewriter, location, argument, expected);
  Block &body = copy->getBody().front();
  Operation *exit = body.getTerminator();
  rewriter.inlineBlockBefore(&body, call, arguments);
  setType(rewriter, call, withDevicesOf(call.getType(), copy->getResultType()));
  replaceKeepingDevices(rewriter, call, exit->getOperand(0));
  rewriter.eraseOp(exit);
  rewriter.eraseOp(call);
  return success();
}

/// What the calls in all functions share.
struct Inlining {
  explicit Inlining(ModuleOp module) : functions(module), graph(module) {}

  SymbolTable functions;
  RelaxCallGraph graph;
  /// In ops, of the functions that are done and of the current one.
  DenseMap<Operation *, size_t> sizes;
  /// The symbols of the current function.
  sym::SymbolSet taken;
  bool foundError = false;
};

struct InlineCall : OpRewritePattern<CallOp> {
  InlineCall(MLIRContext *context, Inlining &state) : OpRewritePattern(context), state(state) {}

  LogicalResult matchAndRewrite(CallOp call, PatternRewriter &rewriter) const override {
    auto callee = state.functions.lookup<FuncOp>(call.getCallee());
    auto caller = call->getParentOfType<FuncOp>();
    if (!callee.isPrivate())
      return rewriter.notifyMatchFailure(call, "the callee is public");
    if (state.graph.isRecursive(callee))
      return rewriter.notifyMatchFailure(call, "the callee is recursive");
    if (callee->hasAttr(RelaxDialect::atLoadAttrName))
      return rewriter.notifyMatchFailure(call, "the callee runs once, at load");
    size_t size = state.sizes.lookup(caller) + state.sizes.lookup(callee);
    if (size > maxOpsInFunction)
      return rewriter.notifyMatchFailure(call, "the caller would grow too large");
    state.sizes[caller] = size;
    state.foundError |= failed(inlineCall(rewriter, call, callee, state.taken));
    return success();
  }

  Inlining &state;
};

struct InlinePrivateFunctions : impl::InlinePrivateFunctionsBase<InlinePrivateFunctions> {
  void runOnOperation() override {
    Inlining state(getOperation());
    auto rewriter = InOrderRewriter::with<InlineCall>(&getContext(), state);
    for (FuncOp caller : state.graph.calleesFirst()) {
      state.taken = allSymbols(caller);
      state.sizes[caller] = countOps(caller);
      rewriter.rewriteOutermostFirst<CallOp>(caller);
      if (state.foundError)
        return signalPassFailure();
    }
    eraseUnreachableFunctions(getOperation(), llvm::IsaPred<FuncOp>);
    if (failed(refineTypes(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace rx
