#include "lib/Analysis/CallGraph.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_INFERPURITY
#include "lib/Transforms/Passes.h.inc"

namespace {

struct InferPurity : impl::InferPurityBase<InferPurity> {
  void runOnOperation() override {
    RelaxCallGraph graph(getOperation());
    IRRewriter rewriter(&getContext());
    auto mark = [&](relax::FuncOp function, bool impure) {
      rewriter.modifyOpInPlace(function, [&] { function.setImpure(impure); });
      for (relax::CallOp call : graph.callsOf(function))
        rewriter.modifyOpInPlace(call, [&] { call.setImpure(impure); });
    };
    // Starting from "all pure" lets a recursive function be pure.
    for (relax::FuncOp function : graph.calleesFirst())
      mark(function, false);
    llvm::SetVector<relax::FuncOp> impure;
    for (relax::FuncOp function : graph.calleesFirst())
      if (relax::findVisibleEffect(function))
        impure.insert(function);
    for (size_t next = 0; next < impure.size(); ++next) {
      mark(impure[next], true);
      for (relax::CallOp call : graph.callsOf(impure[next]))
        impure.insert(call->getParentOfType<relax::FuncOp>());
    }
  }
};

} // namespace
} // namespace rx
