#include "lib/Analysis/StructuralEqual.h"
#include "lib/Dialect/SilencedDiagnostics.h"
#include "lib/Legalize/OperatorTag.h"
#include "lib/Legalize/Passes.h"
#include "lib/Optimize/GraphRewriter.h"
#include "lib/Optimize/Passes.h"
#include "lib/Rewrite/DeadCode.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

namespace rx {
#define GEN_PASS_DEF_RAISEKERNELS
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

/// Whether legalising the operator that a kernel is tagged with gives that kernel again.
bool isAsLegalized(tir::PrimFuncOp kernel) {
  SilencedDiagnostics quiet(kernel.getContext());
  SmallVector<tir::Parameter> parameters = tir::getParameters(kernel);
  for (tir::Parameter &parameter : parameters)
    if (auto buffer = dyn_cast<tir::BufferType>(parameter.type))
      parameter.type = relax::TensorType::get(buffer.getShape(), buffer.getElementType());
  if (parameters.empty() || !isa<relax::TensorType>(parameters.back().type))
    return false;
  auto result = cast<relax::TensorType>(parameters.pop_back_val().type);

  OwningOpRef<ModuleOp> scratch = ModuleOp::create(kernel.getLoc());
  auto builder = ImplicitLocOpBuilder::atBlockEnd(kernel.getLoc(), scratch->getBody());
  auto function = builder.create<FuncOp>("operator", parameters, result);
  builder.setInsertionPointToEnd(&function.getBody().front());
  Operation *op = buildTaggedOperator(builder, kernel, function.getArguments(), result);
  if (!op)
    return false;
  builder.create<ReturnOp>(op->getResult(0));
  PassManager manager(kernel.getContext());
  manager.enableVerifier(false);
  manager.addPass(createLegalizeOps());
  if (failed(verify(*scratch)) || failed(manager.run(*scratch)))
    return false;

  auto call = function.getReturnedValue().getDefiningOp<CallTIROp>();
  auto isPassedOn = [](Value given, Value parameter) {
    return isa<sym::DimType>(given.getType()) ? given.getType() == parameter.getType()
                                              : given == parameter;
  };
  if (!call || !llvm::all_of_zip(call.getArgs(), function.getArguments(), isPassedOn))
    return false;
  // Legalisation leaves some unused values, which may be gone since.
  OwningOpRef<tir::PrimFuncOp> given = kernel.clone();
  Operation *again = scratch->lookupSymbol(call.getCallee());
  eraseDeadOps(*given), eraseDeadOps(again);
  return !findDifference(*given, again);
}

using Verdicts = DenseMap<Operation *, bool>;

struct RaiseKernelCall : GraphPattern<CallTIROp> {
  RaiseKernelCall(GraphRewriter &graph, Verdicts &verdicts)
      : GraphPattern(graph), verdicts(verdicts) {}

  LogicalResult matchAndRewrite(CallTIROp call, PatternRewriter &rewriter) const override {
    auto kernel =
        graph.symbols.lookupNearestSymbolFrom<tir::PrimFuncOp>(call, call.getCalleeAttr());
    if (!kernel->hasAttr(operatorTagName))
      return rewriter.notifyMatchFailure(call, "its kernel does not come from an operator");
    if (call.getNumResults() != 1 || !hasKnownShapes(call))
      return rewriter.notifyMatchFailure(call, "its shapes are not known");
    auto [verdict, isNew] = verdicts.try_emplace(kernel);
    if (isNew)
      verdict->second = isAsLegalized(kernel);
    if (!verdict->second)
      return miss(rewriter, call, "faster forms of its operator",
                  "the kernel was scheduled or edited after it was legalised");

    SilencedDiagnostics quiet(getContext());
    sym::Requirements unused(call.getLoc());
    FailureOr<KernelCall> match = matchKernelCall(call, graph.symbols, unused);
    if (failed(match))
      return rewriter.notifyMatchFailure(call, "its operands do not fit");
    GraphBuilder b(rewriter, call, graph.symbols);
    Operation *op = buildTaggedOperator(b, kernel, call.getArgs(), tensorType(call.getResult(0)),
                                        match->symbols);
    if (!op)
      return rewriter.notifyMatchFailure(call, "its tag is malformed");
    if (failed(verify(op))) {
      rewriter.eraseOp(op);
      return rewriter.notifyMatchFailure(call, "only the run can tell that its sizes fit");
    }
    if (failed(keepChecks(rewriter, call, graph.symbols)))
      return failure();
    replaceResult(rewriter, call, op->getResult(0));
    return success();
  }

  Verdicts &verdicts;
};

struct RaiseKernels : impl::RaiseKernelsBase<RaiseKernels> {
  void runOnOperation() override {
    Verdicts verdicts;
    if (GraphRewriter(getOperation()).apply<RaiseKernelCall>(verdicts))
      eraseUnreachableFunctions(getOperation(), [&](Operation *op) { return verdicts.lookup(op); });
  }
};

} // namespace
} // namespace rx
