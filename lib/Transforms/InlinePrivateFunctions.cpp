#include "lib/Analysis/CallGraph.h"
#include "lib/Rewrite/DeadCode.h"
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
  if (auto region = dyn_cast<DataflowOp>(call->getParentOp())) {
    copy->walk([&](DataflowOp inner) { dissolve(rewriter, inner); });
    if (llvm::any_of(copy->getOps(), [](Operation &op) {
          return op.getNumRegions() > 0 || !isValueOnly(&op) || isa<tir::CallOp>(op);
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
  call.getResult().setType(withDevicesOf(call.getType(), copy->getResultType()));
  replaceKeepingDevices(rewriter, call, exit->getOperand(0));
  rewriter.eraseOp(exit);
  rewriter.eraseOp(call);
  return success();
}

struct InlinePrivateFunctions : impl::InlinePrivateFunctionsBase<InlinePrivateFunctions> {
  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    SymbolTable symbols(getOperation());
    RelaxCallGraph graph(getOperation());
    DenseMap<Operation *, size_t> sizes;
    for (FuncOp caller : graph.calleesFirst()) {
      SmallVector<CallOp> calls;
      caller.walk([&](CallOp call) { calls.push_back(call); });
      sym::SymbolSet taken = allSymbols(caller);
      size_t size = countOps(caller);
      for (CallOp call : calls) {
        auto callee = symbols.lookup<FuncOp>(call.getCallee());
        if (!callee.isPrivate() || graph.isRecursive(callee) ||
            callee->hasAttr(RelaxDialect::atLoadAttrName) ||
            size + sizes[callee] > maxOpsInFunction)
          continue;
        if (failed(inlineCall(rewriter, call, callee, taken)))
          return signalPassFailure();
        size += sizes[callee];
      }
      sizes[caller] = size;
    }
    eraseUnreachableFunctions(getOperation(), llvm::IsaPred<FuncOp>);
    if (failed(refineTypes(getOperation())))
      signalPassFailure();
  }
};

} // namespace
} // namespace rx
