#include "lib/Rewrite/DeadCode.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_DEADCODEELIMINATION
#include "lib/Transforms/Passes.h.inc"

namespace {

struct DeadCodeElimination : impl::DeadCodeEliminationBase<DeadCodeElimination> {
  using Base::Base;

  void runOnOperation() override {
    for (const std::string &name : entryFunctions)
      if (!getOperation().lookupSymbol(name)) {
        emitError(getOperation().getLoc()) << "there is no entry function named '" << name << "'";
        return signalPassFailure();
      }
    for (auto function : getOperation().getOps<FunctionOpInterface>())
      eraseDeadOps(function);
    eraseUnreachableFunctions(getOperation(), [&](Operation *function) {
      return !llvm::is_contained(entryFunctions, SymbolTable::getSymbolName(function).str());
    });
  }
};

} // namespace
} // namespace rx
