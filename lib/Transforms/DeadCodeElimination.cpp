#include "lib/Rewrite/DeadCode.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_DEADCODEELIMINATION
#include "lib/Transforms/Passes.h.inc"

namespace {

struct DeadCodeElimination : impl::DeadCodeEliminationBase<DeadCodeElimination> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<FunctionOpInterface>())
      eraseDeadOps(function);
    eraseUnreachableFunctions(getOperation(), [](Operation *) { return true; });
  }
};

} // namespace
} // namespace rx
