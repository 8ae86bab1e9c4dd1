#include "lib/Optimize/GraphRewriter.h"

#include "lib/Rewrite/Composites.h"
#include "lib/Rewrite/DeadCode.h"
#include "lib/Rewrite/InOrderRewriter.h"

namespace rx {

using namespace relax;

bool GraphRewriter::apply(RewritePatternSet patterns, Order order) {
  InOrderRewriter rewriter(std::move(patterns));
  printer = dyn_cast_if_present<RewriterBase::Listener>(rewriter.getListener());
  rewriter.setListener(this);
  bool isBackward = order == Order::BackwardOverWholes, changedAny = false;
  for (FuncOp each : llvm::to_vector(module.getOps<FuncOp>())) {
    function = each;
    constness.reset(), erased.clear();
    if (!beginFunction(function))
      continue;
    SmallVector<Operation *> ops;
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
      ops.push_back(op);
      return WalkResult(isa<CompositeOp>(op) && (isBackward || isLoweredByName(op))
                            ? WalkResult::skip()
                            : WalkResult::advance());
    });
    if (isBackward)
      std::reverse(ops.begin(), ops.end());

    bool changed = false;
    for (Operation *op : ops) {
      if (erased.contains(op))
        continue;
      if (isBackward && changed && isOpTriviallyDead(op)) {
        rewriter.eraseOp(op);
        continue;
      }
      Operation *parent = op->getParentOp();
      made.clear();
      if (rewriter.rewrite(op))
        changed = true, openComposites(rewriter, parent);
    }
    if (changed) {
      attachSymbolOperands(function);
      eraseDeadOps(function);
    }
    changedAny |= changed;
  }
  return changedAny;
}

Constness &GraphRewriter::getConstness() {
  if (!constness)
    constness.emplace(function, symbols);
  return *constness;
}

void GraphRewriter::notifyOperationInserted(Operation *op, OpBuilder::InsertPoint previous) {
  if (!previous.isSet())
    made.push_back(op);
}

void GraphRewriter::notifyOperationErased(Operation *op) {
  erased.insert(op);
  llvm::erase(made, op);
  if (constness)
    constness->forget(op);
}

void GraphRewriter::notifyMatchFailure(Location location,
                                       function_ref<void(Diagnostic &)> describe) {
  if (printer)
    printer->notifyMatchFailure(location, describe);
}

void GraphRewriter::openComposites(RewriterBase &rewriter, Operation *parent) {
  while (auto composite = dyn_cast<CompositeOp>(parent)) {
    parent = parent->getParentOp();
    dissolve(rewriter, composite);
  }
  for (Operation *op : SmallVector<Operation *>(made))
    for (OpOperand &use : op->getOpOperands())
      expose(rewriter, use.get(), op);
}

void replaceResult(RewriterBase &rewriter, Operation *op, Value result, StringRef path) {
  Operation *producer = result.getDefiningOp();
  if (producer && result.use_empty()) {
    result.setType(op->getResult(0).getType());
    producer->setLoc(path.empty() ? op->getLoc() : taking(op->getLoc(), path));
  }
  expose(rewriter, result, op);
  rewriter.replaceOp(op, result);
}

LogicalResult keepChecks(RewriterBase &rewriter, Operation *op, SymbolTableCollection &symbols) {
  FailureOr<Derivation> derivation = derive(op, symbols);
  if (succeeded(derivation))
    derivation->emitChecks(rewriter);
  return derivation;
}

} // namespace rx
