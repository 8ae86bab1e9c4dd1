#include "lib/Dialect/TIR/Marks.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Schedule/Loops/BlockedSum.h"
#include "lib/Schedule/Sums/Passes.h"

namespace rx::schedule {

#define GEN_PASS_DEF_BLOCKSUMS
#include "lib/Schedule/Sums/Passes.h.inc"

namespace {

struct SumInBlocks : OpRewritePattern<tir::ReduceOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(tir::ReduceOp reduce, PatternRewriter &rewriter) const override {
    llvm::SmallBitVector sums = findRunningSums(reduce);
    if (sums.none())
      return rewriter.notifyMatchFailure(reduce, "it carries no sum of floats");
    if (!mayNeedBlocks(reduce.getDomain()))
      return rewriter.notifyMatchFailure(reduce, "it is short");
    LoopBuilder b(reduce);
    b.setListener(rewriter.getListener());
    auto step = [&](ValueRange point, ValueRange carried) {
      b.markLoopsWithin(reduce->getBlock(), reduce->getDiscardableAttrDictionary());
      Values arguments(point);
      llvm::append_range(arguments, carried);
      Operation *yield = reduce.getBody()->getTerminator();
      rewriter.inlineBlockBefore(reduce.getBody(), b.getInsertionBlock(), b.getInsertionPoint(),
                                 arguments);
      Values next(yield->getOperands());
      rewriter.eraseOp(yield);
      return next;
    };
    rewriter.replaceOp(reduce, foldSums(b, reduce.getDomain(), reduce.getInits(), sums, step));
    return success();
  }
};

struct BlockSums : impl::BlockSumsBase<BlockSums> {
  void runOnOperation() override {
    auto rewriter = InOrderRewriter::with<SumInBlocks>(&getContext());
    bool changed = false;
    // A shader divides its sums among invocations first.
    for (auto kernel : getOperation().getOps<tir::PrimFuncOp>())
      if (!kernel->hasAttr(deviceAttrName))
        changed |= rewriter.rewriteOutermostFirst<tir::ReduceOp>(kernel);
    // That spares the verifier, which is slow on scheduled kernels.
    if (!changed)
      markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace rx::schedule
