#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_DECOMPOSEOPSFORINFERENCE
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

LogicalResult inlineBody(CompositeOp composite, PatternRewriter &rewriter) {
  if (!llvm::is_contained(std::array<StringRef, 2>{"relax.nn.batch_norm", "relax.nn.dropout"},
                          composite.getName()))
    return rewriter.notifyMatchFailure(composite, "it is the same in training and at inference");
  dissolve(rewriter, composite);
  return success();
}

struct DecomposeOpsForInference : impl::DecomposeOpsForInferenceBase<DecomposeOpsForInference> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(inlineBody);
    InOrderRewriter rewriter(std::move(patterns));
    for (auto function : getOperation().getOps<FuncOp>())
      rewriter.rewriteBody(function);
  }
};

} // namespace
} // namespace rx
