#include "lib/Analysis/StructuralEqual.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_STRIPHINTS
#include "lib/Transforms/Passes.h.inc"

namespace {

bool isHint(StringRef name) {
  return name == relax::RelaxDialect::atLoadAttrName || name == operatorTagName ||
         name.starts_with("tir.schedule") || name.starts_with("meta_schedule.") ||
         name.starts_with("software_pipeline_") || name.starts_with("pragma_");
}

struct RemoveHints : RewritePattern {
  explicit RemoveHints(MLIRContext *context) : RewritePattern(MatchAnyOpTypeTag(), 1, context) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    SmallVector<StringAttr> hints;
    for (NamedAttribute attribute : op->getDiscardableAttrs())
      if (isHint(attribute.getName()))
        hints.push_back(attribute.getName());
    if (hints.empty())
      return rewriter.notifyMatchFailure(op, "it has no hint");
    rewriter.modifyOpInPlace(op, [&] {
      for (StringAttr hint : hints)
        op->removeAttr(hint);
    });
    return success();
  }
};

struct StripHints : impl::StripHintsBase<StripHints> {
  void runOnOperation() override {
    auto rewriter = InOrderRewriter::with<RemoveHints>(&getContext());
    getOperation()->walk([&](Operation *op) { rewriter.rewrite(op); });
  }
};

} // namespace
} // namespace rx
