#include "dialect/Relax/Composites.h"
#include "lib/Legalize/Passes.h"
#include "lib/Rewrite/InOrderRewriter.h"

namespace rx {
#define GEN_PASS_DEF_DECOMPOSE
#include "lib/Legalize/Passes.h.inc"

namespace {

struct InlineBody : OpRewritePattern<relax::CompositeOp> {
  InlineBody(MLIRContext *context, bool all) : OpRewritePattern(context), all(all) {}

  LogicalResult matchAndRewrite(relax::CompositeOp composite,
                                PatternRewriter &rewriter) const override {
    if (!all && relax::isLoweredByName(composite))
      return rewriter.notifyMatchFailure(composite, "it has a kernel of its own");
    dissolve(rewriter, composite);
    return success();
  }

  bool all;
};

struct Decompose : impl::DecomposeBase<Decompose> {
  using Base::Base;

  void runOnOperation() override {
    auto rewriter = InOrderRewriter::with<InlineBody>(&getContext(), all);
    for (auto function : getOperation().getOps<relax::FuncOp>())
      rewriter.rewriteBody(function);
  }
};

} // namespace
} // namespace rx
