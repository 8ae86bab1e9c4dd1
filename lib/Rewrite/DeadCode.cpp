#include "lib/Rewrite/DeadCode.h"

namespace rx {

/// Returns the op that takes the place of `op`, a dataflow region or a branch.
static Operation *dropUnusedResults(Operation *op, RewriterBase &rewriter) {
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
    return op;

  auto kept = llvm::to_vector_of<Value>(llvm::make_filter_range(
      op->getResults(), [&](OpResult result) { return !unused[result.getResultNumber()]; }));
  OperationState state(op->getLoc(), op->getName(), op->getOperands(), ValueRange(kept).getTypes(),
                       op->getAttrs());
  for (Region &region : op->getRegions()) {
    region.front().getTerminator()->eraseOperands(unused);
    state.addRegion()->takeBody(region);
  }
  rewriter.setInsertionPoint(op);
  Operation *narrower = rewriter.create(state);
  rewriter.replaceAllUsesWith(kept, narrower->getResults());
  rewriter.eraseOp(op);
  return narrower;
}

void eraseDeadOps(Operation *root) {
  IRRewriter rewriter(root->getContext());
  for (Region &region : root->getRegions()) {
    for (Block &block : region) {
      for (Operation &visited : llvm::make_early_inc_range(llvm::reverse(block))) {
        Operation *op = &visited;
        if (isa<relax::DataflowOp, relax::IfOp>(op))
          op = dropUnusedResults(op, rewriter);
        if (op->getNumRegions() > 0)
          eraseDeadOps(op);
        if (isOpTriviallyDead(op))
          rewriter.eraseOp(op);
      }
    }
  }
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
  for (Operation &op : llvm::make_early_inc_range(module.getOps()))
    if (!live.contains(&op))
      op.erase();
}

} // namespace rx
