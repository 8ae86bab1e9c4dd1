#include "lib/Rewrite/InOrderRewriter.h"

namespace rx {
namespace {

struct RefusalPrinter : RewriterBase::Listener {
  void notifyMatchFailure(Location location, function_ref<void(Diagnostic &)> describe) override {
    Diagnostic reason(location, DiagnosticSeverity::Remark);
    describe(reason);
    emitRemark(relax::originOf(location)) << "not rewritten: " << reason.str();
  }
};

} // namespace

InOrderRewriter::InOrderRewriter(RewritePatternSet patterns)
    : PatternRewriter(patterns.getContext()), frozen(std::move(patterns)), applicator(frozen) {
  applicator.applyDefaultCostModel();
  static RefusalPrinter printer;
  if (printsRefusals)
    setListener(&printer);
}

bool InOrderRewriter::rewrite(Operation *op) {
  return succeeded(applicator.matchAndRewrite(op, *this));
}

void InOrderRewriter::rewriteBody(relax::FuncOp function) {
  function.getBody().walk([&](Operation *op) { rewrite(op); });
  relax::attachSymbolOperands(function);
}

void replaceKeepingDevices(RewriterBase &rewriter, Value from, Value to) {
  Type placed = relax::withDevicesOf(to.getType(), from.getType());
  if (placed != to.getType())
    to = rewriter.create<relax::MatchCastOp>(from.getLoc(), to, placed).getValue();
  rewriter.replaceAllUsesWith(from, to);
}

static void inlineBody(RewriterBase &rewriter, Operation *op) {
  Block &body = op->getRegion(0).front();
  Operation *yield = body.getTerminator();
  rewriter.inlineBlockBefore(&body, op);
  rewriter.setInsertionPoint(yield);
  for (auto [result, value] : llvm::zip(op->getResults(), yield->getOperands()))
    replaceKeepingDevices(rewriter, result, value);
  rewriter.eraseOp(yield);
  rewriter.eraseOp(op);
}

void dissolve(RewriterBase &rewriter, relax::DataflowOp dataflow) {
  inlineBody(rewriter, dataflow);
}

void dissolve(RewriterBase &rewriter, relax::CompositeOp composite) {
  // The part that gives the result takes over its name.
  Operation *yield = composite.getBody().front().getTerminator();
  Operation *last = yield->getNumOperands() ? yield->getOperand(0).getDefiningOp() : nullptr;
  if (StringAttr name = relax::valueNameOf(composite.getLoc());
      name && last && last->getParentOp() == composite)
    last->setLoc(NameLoc::get(name, relax::originOf(last->getLoc())));
  inlineBody(rewriter, composite);
}

} // namespace rx
