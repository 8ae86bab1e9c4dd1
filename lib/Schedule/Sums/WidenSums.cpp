#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Schedule/Loops/BlockedSum.h"
#include "lib/Schedule/Sums/Passes.h"

namespace rx::schedule {

#define GEN_PASS_DEF_WIDENSUMS
#include "lib/Schedule/Sums/Passes.h.inc"

namespace {

struct SumInFloat32 : OpRewritePattern<tir::ReduceOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(tir::ReduceOp reduce, PatternRewriter &rewriter) const override {
    if (reduce.getMergeBody())
      return rewriter.notifyMatchFailure(reduce, "its merge region fixes its types");
    bool changed = false;
    for (OpResult result : reduce.getResults()) {
      if (!result.getType().isF16() && !result.getType().isBF16())
        continue;
      SetVector<Value> totals = findRunningTotals(reduce, result.getResultNumber());
      if (totals.empty())
        continue;
      rewriter.modifyOpInPlace(reduce, [&] { widen(result, totals, rewriter); });
      changed = true;
    }
    return changed ? success() : rewriter.notifyMatchFailure(reduce, "it carries no sum of halves");
  }

  static void widen(OpResult result, const SetVector<Value> &totals, PatternRewriter &rewriter) {
    Type narrow = result.getType(), wide = rewriter.getF32Type();
    auto extend = [&](OpOperand &use) {
      rewriter.setInsertionPoint(use.getOwner());
      use.set(rewriter.create<arith::ExtFOp>(use.getOwner()->getLoc(), wide, use.get()));
    };
    extend(result.getOwner()->getOpOperand(result.getResultNumber()));
    for (Value total : totals) {
      total.setType(wide);
      if (Operation *op = total.getDefiningOp(); isa_and_nonnull<arith::AddFOp, arith::SubFOp>(op))
        extend(op->getOpOperand(totals.contains(op->getOperand(0))));
    }
    result.setType(wide);
    rewriter.setInsertionPointAfter(result.getOwner());
    auto rounded = rewriter.create<arith::TruncFOp>(result.getLoc(), narrow, result);
    rewriter.replaceAllUsesExcept(result, rounded, rounded);
  }
};

struct WidenSums : impl::WidenSumsBase<WidenSums> {
  void runOnOperation() override {
    if (!InOrderRewriter::with<SumInFloat32>(&getContext())
             .rewriteOutermostFirst<tir::ReduceOp>(getOperation()))
      markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace rx::schedule
