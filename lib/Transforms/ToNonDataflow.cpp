#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_TONONDATAFLOW
#include "lib/Transforms/Passes.h.inc"

namespace {

struct ToNonDataflow : impl::ToNonDataflowBase<ToNonDataflow> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(+[](relax::DataflowOp dataflow, PatternRewriter &rewriter) {
      dissolve(rewriter, dataflow);
      return success();
    });
    InOrderRewriter rewriter(std::move(patterns));
    for (auto function : getOperation().getOps<relax::FuncOp>())
      rewriter.rewriteBody(function);
  }
};

} // namespace
} // namespace rx
