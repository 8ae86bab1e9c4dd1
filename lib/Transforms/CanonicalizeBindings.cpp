#include "lib/Rewrite/TypeRefiner.h"
#include "lib/Transforms/Passes.h"
#include "lib/Transforms/ShapeFolding.h"

namespace rx {
#define GEN_PASS_DEF_CANONICALIZEBINDINGS
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

LogicalResult foldRepackedTuple(TupleOp op, PatternRewriter &rewriter) {
  Value source;
  for (auto [index, value] : llvm::enumerate(op.getItems())) {
    auto item = value.getDefiningOp<TupleItemOp>();
    if (!item || item.getIndex() != index || (source && item.getTuple() != source))
      return rewriter.notifyMatchFailure(op, "the items are not those of one tuple, in order");
    source = item.getTuple();
  }
  if (!source || source.getType() != op.getType())
    return rewriter.notifyMatchFailure(op, "no tuple of the same type has these items");
  rewriter.replaceOp(op, source);
  return success();
}

/// Puts `ops`, which follow each other, in a region that yields what is used after it.
void wrapInDataflow(RewriterBase &rewriter, ArrayRef<Operation *> ops, Location location,
                    const NamedAttrList &attributes) {
  DenseSet<Operation *> inside;
  for (Operation *op : ops)
    op->walk([&](Operation *inner) { inside.insert(inner); });
  auto isOutside = [&](OpOperand &use) { return !inside.contains(use.getOwner()); };
  SmallVector<Value> outputs, symbols;
  for (Operation *op : ops) {
    for (OpResult result : op->getResults()) {
      // A later type may name a symbol without any use of its value.
      if (isa<MatchCastOp>(op) && result.getResultNumber() > 0)
        symbols.push_back(result);
      else if (llvm::any_of(result.getUses(), isOutside))
        outputs.push_back(result);
    }
  }
  llvm::append_range(outputs, symbols);

  rewriter.setInsertionPointAfter(ops.back());
  auto dataflow = rewriter.create<DataflowOp>(location, ValueRange(outputs).getTypes(),
                                              ValueRange(), attributes.getAttrs());
  for (auto [output, result] : llvm::zip(outputs, dataflow.getResults()))
    rewriter.replaceUsesWithIf(output, result, isOutside);
  rewriter.createBlock(&dataflow.getBody());
  auto yield = rewriter.create<YieldOp>(location, outputs);
  for (Operation *op : ops)
    rewriter.moveOpBefore(op, yield);
}

/// Makes one region of a run of dataflow regions, and none of an empty run.
LogicalResult mergeDataflowRegions(DataflowOp last, PatternRewriter &rewriter) {
  Operation *after = last->getNextNode(), *first = last;
  if (isa<DataflowOp>(after))
    return rewriter.notifyMatchFailure(last, "it is merged with the region that follows");
  while (isa_and_nonnull<DataflowOp>(first->getPrevNode()))
    first = first->getPrevNode();
  Operation *before = first->getPrevNode();
  Location location = first->getLoc();
  NamedAttrList attributes;
  for (Operation *op = first; op != after;) {
    auto dataflow = cast<DataflowOp>(std::exchange(op, op->getNextNode()));
    for (NamedAttribute attribute : dataflow->getAttrs())
      attributes.set(attribute.getName(), attribute.getValue());
    dissolve(rewriter, dataflow);
  }
  SmallVector<Operation *> ops;
  for (Operation *op = before ? before->getNextNode() : &after->getBlock()->front(); op != after;
       op = op->getNextNode())
    ops.push_back(op);
  if (!ops.empty())
    wrapInDataflow(rewriter, ops, location, attributes);
  return success();
}

struct CanonicalizeBindings : impl::CanonicalizeBindingsBase<CanonicalizeBindings> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(foldRepackedTuple).add(foldTupleItem);
    InOrderRewriter rewriter(std::move(patterns));
    // First, so that the patterns see across regions; again, for the uses that they change.
    regroup();
    if (failed(refineTypes(getOperation(), {nullptr, &rewriter})))
      return signalPassFailure();
    regroup();
  }

  void regroup() {
    RewritePatternSet patterns(&getContext());
    InOrderRewriter rewriter(std::move(patterns.add(mergeDataflowRegions)));
    for (auto function : getOperation().getOps<FuncOp>())
      rewriter.rewriteBody(function);
  }
};

} // namespace
} // namespace rx
