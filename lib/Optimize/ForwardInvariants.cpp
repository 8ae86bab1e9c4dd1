#include "lib/Optimize/Passes.h"
#include "lib/Rewrite/InOrderRewriter.h"

namespace rx {
#define GEN_PASS_DEF_FORWARDINVARIANTS
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

LogicalResult forwardUnchanged(LoopOp loop, PatternRewriter &rewriter) {
  Operation *yield = loop.getBody().front().getTerminator();
  bool changed = false;
  for (auto [init, carried, next] : llvm::zip(loop.getInits(), loop.getBody().getArguments(),
                                              yield->getOperands().drop_front())) {
    if (next != carried || init.getType() != carried.getType())
      continue;
    rewriter.replaceAllUsesWith(carried, init);
    changed = true;
  }
  return changed ? success() : rewriter.notifyMatchFailure(loop, "each carried value may change");
}

struct ForwardInvariants : impl::ForwardInvariantsBase<ForwardInvariants> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(forwardUnchanged);
    InOrderRewriter rewriter(std::move(patterns));
    for (auto function : getOperation().getOps<FuncOp>())
      function.walk([&](LoopOp loop) { rewriter.rewrite(loop); });
  }
};

} // namespace
} // namespace rx
