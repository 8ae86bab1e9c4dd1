#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_CONVERTTODATAFLOW
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

bool fitsInDataflow(Operation &op) {
  return (!op.getNumRegions() || isa<CompositeOp>(op)) && isValueOnly(&op) &&
         !op.hasTrait<OpTrait::IsTerminator>() && !isa<tir::CallOp, tir::ViewOp>(op);
}

bool isBinding(Operation &op) {
  return !isa<ConstantOp, WeightOp, ScalarOp, ShapeOp, sym::ValueOp>(op);
}

/// Takes the whole run that ends with the op that it is offered.
struct WrapRun : RewritePattern {
  WrapRun(MLIRContext *context, int64_t minSize)
      : RewritePattern(MatchAnyOpTypeTag(), 1, context), minSize(minSize) {}

  LogicalResult matchAndRewrite(Operation *last, PatternRewriter &rewriter) const override {
    if (isa<DataflowOp, CompositeOp>(last->getParentOp()) || !fitsInDataflow(*last) ||
        fitsInDataflow(*last->getNextNode()))
      return failure();
    Operation *first = last;
    while (first->getPrevNode() && fitsInDataflow(*first->getPrevNode()))
      first = first->getPrevNode();
    auto run = llvm::make_range(first->getIterator(), std::next(last->getIterator()));
    if (llvm::count_if(run, isBinding) < std::max<int64_t>(minSize, 1))
      return rewriter.notifyMatchFailure(last, "the run of ops is too short");

    SmallVector<Operation *> ops(llvm::make_pointer_range(run));
    auto comesLater = [&](Operation *user) {
      return last->isBeforeInBlock(last->getBlock()->findAncestorOpInBlock(*user));
    };
    // A later type may name a symbol without using its value.
    SmallVector<Value> outputs;
    for (Operation *op : ops)
      for (OpResult result : op->getResults())
        if ((isa<MatchCastOp>(op) && result.getResultNumber()) ||
            llvm::any_of(result.getUsers(), comesLater))
          outputs.push_back(result);
    rewriter.setInsertionPointAfter(last);
    auto region = rewriter.create<DataflowOp>(originOf(first->getLoc()), TypeRange(outputs));
    Block *body = rewriter.createBlock(&region.getBody());
    for (Operation *op : ops)
      rewriter.moveOpBefore(op, body, body->end());
    for (auto [inner, outer] : llvm::zip(outputs, region.getResults()))
      rewriter.replaceUsesWithIf(
          inner, outer, [&](OpOperand &use) { return !region->isAncestor(use.getOwner()); });
    rewriter.create<YieldOp>(region.getLoc(), outputs);
    return success();
  }

  int64_t minSize;
};

struct ConvertToDataflow : impl::ConvertToDataflowBase<ConvertToDataflow> {
  using Base::Base;

  void runOnOperation() override {
    auto rewriter = InOrderRewriter::with<WrapRun>(&getContext(), minSize.getValue());
    for (auto function : getOperation().getOps<FuncOp>())
      rewriter.rewriteBody(function);
  }
};

} // namespace
} // namespace rx
