#include "lib/Rewrite/DeadCode.h"

#include "lib/Rewrite/InOrderRewriter.h"

namespace rx {
namespace {

LogicalResult dropUnusedResults(Operation *op, PatternRewriter &rewriter) {
  // A dataflow region has to yield each symbol that it binds and that its other results name.
  sym::SymbolSet named;
  for (Value result : op->getResults())
    if (!result.use_empty())
      sym::collectSymbols(result.getType(), named);
  llvm::BitVector unused;
  for (Value result : op->getResults()) {
    auto dim = dyn_cast<sym::DimType>(result.getType());
    unused.push_back(result.use_empty() && !(dim && named.contains(dim.getExpr())));
  }
  if (unused.none())
    return rewriter.notifyMatchFailure(op, "all the results of the region are needed");

  auto kept = llvm::to_vector_of<Value>(llvm::make_filter_range(
      op->getResults(), [&](OpResult result) { return !unused[result.getResultNumber()]; }));
  OperationState state(op->getLoc(), op->getName(), op->getOperands(), ValueRange(kept).getTypes(),
                       op->getAttrs());
  for (size_t index = 0; index < op->getNumRegions(); ++index)
    state.addRegion();
  Operation *narrower = rewriter.create(state);
  for (auto [from, to] : llvm::zip(op->getRegions(), narrower->getRegions())) {
    Operation *yield = from.front().getTerminator();
    rewriter.modifyOpInPlace(yield, [&] { yield->eraseOperands(unused); });
    rewriter.inlineRegionBefore(from, to, to.end());
  }
  rewriter.replaceAllUsesWith(kept, narrower->getResults());
  rewriter.eraseOp(op);
  return success();
}

template <typename Op>
LogicalResult narrowRegionOp(Op op, PatternRewriter &rewriter) {
  return dropUnusedResults(op, rewriter);
}

struct EraseDeadOp : RewritePattern {
  explicit EraseDeadOp(MLIRContext *context) : RewritePattern(MatchAnyOpTypeTag(), 1, context) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    if (!isOpTriviallyDead(op))
      return rewriter.notifyMatchFailure(op, "it is used, or has an effect");
    rewriter.eraseOp(op);
    return success();
  }
};

/// Users come before what they use, so one sweep erases whole chains.
void sweepBackwards(Operation *root, InOrderRewriter &rewriter) {
  for (Region &region : root->getRegions()) {
    for (Block &block : region) {
      for (Block::iterator done = block.end(); done != block.begin();) {
        Operation *op = &*std::prev(done);
        // After a rewrite another op is in this place.
        if (llvm::any_of(op->getResults(), [](Value result) { return result.use_empty(); }) &&
            rewriter.rewrite(op))
          continue;
        sweepBackwards(op, rewriter);
        bool mayBeDead = op->use_empty() && !op->hasTrait<OpTrait::IsTerminator>();
        if (!mayBeDead || !rewriter.rewrite(op))
          --done;
      }
    }
  }
}

} // namespace

void eraseDeadOps(Operation *root) {
  RewritePatternSet patterns(root->getContext());
  patterns.add(narrowRegionOp<relax::DataflowOp>).add(narrowRegionOp<relax::IfOp>);
  patterns.add<EraseDeadOp>(root->getContext());
  InOrderRewriter rewriter(std::move(patterns));
  sweepBackwards(root, rewriter);
}

void eraseUnreachableFunctions(ModuleOp module, function_ref<bool(Operation *)> mayErase) {
  SymbolTable symbols(module);
  llvm::SetVector<Operation *> live;
  for (Operation &op : module.getOps()) {
    auto function = dyn_cast<FunctionOpInterface>(op);
    if (!function || !function.isPrivate() || !mayErase(&op))
      live.insert(&op);
  }
  auto markCallees = [&](Operation *op) {
    for (NamedAttribute attribute : op->getAttrs())
      if (auto name = dyn_cast<FlatSymbolRefAttr>(attribute.getValue()))
        if (Operation *callee = symbols.lookup(name.getAttr()))
          live.insert(callee);
  };
  markCallees(module);
  for (size_t next = 0; next < live.size(); ++next)
    live[next]->walk(markCallees);
  IRRewriter rewriter(module.getContext());
  for (Operation &op : llvm::make_early_inc_range(module.getOps()))
    if (!live.contains(&op))
      rewriter.eraseOp(&op);
}

} // namespace rx
