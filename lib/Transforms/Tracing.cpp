#include "lib/Transforms/Tracing.h"

#include "lib/Analysis/CallGraph.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "mlir/IR/AsmState.h"

namespace rx {

using namespace relax;

static bool isComputed(OpResult value) {
  Operation *op = value.getOwner();
  if (isa<ConstantOp, WeightOp, ScalarOp, ShapeOp, DataflowOp, sym::ValueOp>(op) ||
      (isa<MatchCastOp>(op) && value.getResultNumber() > 0))
    return false;
  return !value.getType()
              .walk([](Type type) {
                return isa<tir::BufferType, FuncType>(type) ? WalkResult::interrupt()
                                                            : WalkResult::advance();
              })
              .wasInterrupted() &&
         value.getType() != TupleType::get(op->getContext());
}

void printEveryValue(ModuleOp module, StringRef entry, StringRef prefix) {
  IRRewriter rewriter(module.getContext());
  // What a closure may run has to stay pure, and so prints nothing.
  RelaxCallGraph graph(module);
  SymbolTable symbols(module);
  SetVector<Operation *> silent;
  for (FuncOp function : graph.calleesFirst())
    if (graph.escapes(function))
      silent.insert(function);
  for (size_t next = 0; next < silent.size(); ++next)
    silent[next]->walk([&](CallOp call) { silent.insert(symbols.lookup(call.getCallee())); });

  for (auto function : module.getOps<FuncOp>()) {
    if (silent.contains(function))
      continue;
    AsmState printed(function, OpPrintingFlags().assumeVerified().useLocalScope());
    std::string scope = function.getName() == entry ? "" : function.getName().str() + "/";
    function.walk([&](Operation *op) {
      if (isa<CompositeOp>(op->getParentOp()))
        return;
      rewriter.setInsertionPointAfter(op);
      for (OpResult value : llvm::make_filter_range(op->getResults(), isComputed)) {
        std::string label = prefix.str() + scope;
        llvm::raw_string_ostream stream(label);
        if (StringAttr name = valueNameOf(op->getLoc()); !name)
          value.printAsOperand(stream, printed);
        else if (op->getNumResults() == 1 || isa<MatchCastOp>(op))
          stream << name.getValue();
        else
          stream << name.getValue() << '#' << value.getResultNumber();
        rewriter.create<PrintOp>(originOf(op->getLoc()), label, value);
      }
    });
    rewriter.modifyOpInPlace(function, [&] {
      function.setImpure(true);
      function->removeAttr(RelaxDialect::atLoadAttrName);
    });
    function.walk([&](CallOp call) {
      if (!silent.contains(symbols.lookup(call.getCallee())))
        rewriter.modifyOpInPlace(call, [&] { call.setImpure(true); });
    });
    function.walk([&](DataflowOp dataflow) { dissolve(rewriter, dataflow); });
    attachSymbolOperands(function);
  }
}

} // namespace rx
