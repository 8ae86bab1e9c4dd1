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
      return failure();
    source = item.getTuple();
  }
  if (!source || source.getType() != op.getType())
    return failure();
  rewriter.replaceOp(op, source);
  return success();
}

/// Puts the ops from `begin` up to `end` in a region that yields what is used after it.
void wrapInDataflow(Block::iterator begin, Block::iterator end, Location location,
                    const NamedAttrList &attributes) {
  Block *block = begin->getBlock();
  auto body = std::make_unique<Block>();
  body->getOperations().splice(body->end(), block->getOperations(), begin, end);
  auto isOutside = [&](OpOperand &use) { return !body->findAncestorOpInBlock(*use.getOwner()); };
  SmallVector<Value> outputs, symbols;
  for (Operation &op : *body) {
    for (OpResult result : op.getResults()) {
      // A later type may name a symbol without any use of its value.
      if (isa<MatchCastOp>(op) && result.getResultNumber() > 0)
        symbols.push_back(result);
      else if (llvm::any_of(result.getUses(), isOutside))
        outputs.push_back(result);
    }
  }
  llvm::append_range(outputs, symbols);

  OpBuilder builder(block, end);
  auto dataflow = builder.create<DataflowOp>(location, ValueRange(outputs).getTypes(), ValueRange(),
                                             attributes.getAttrs());
  for (auto [output, result] : llvm::zip(outputs, dataflow.getResults()))
    output.replaceUsesWithIf(result, isOutside);
  dataflow.getBody().push_back(body.release());
  OpBuilder::atBlockEnd(&dataflow.getBody().front()).create<YieldOp>(location, outputs);
}

/// Makes one region of each run of dataflow regions in `block`, and none of an empty run.
void regroupDataflow(Block &block) {
  IRRewriter rewriter(block.getParentOp()->getContext());
  for (Operation *op = &block.front(); op;) {
    if (!isa<DataflowOp>(op)) {
      op = op->getNextNode();
      continue;
    }
    Operation *before = op->getPrevNode();
    Location location = op->getLoc();
    NamedAttrList attributes;
    while (auto dataflow = dyn_cast<DataflowOp>(op)) {
      op = op->getNextNode();
      for (NamedAttribute attribute : dataflow->getAttrs())
        attributes.set(attribute.getName(), attribute.getValue());
      dissolve(rewriter, dataflow);
    }
    Block::iterator begin = before ? std::next(before->getIterator()) : block.begin();
    if (begin != op->getIterator())
      wrapInDataflow(begin, op->getIterator(), location, attributes);
  }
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
    for (auto function : getOperation().getOps<FuncOp>()) {
      function.walk([](Block *block) { regroupDataflow(*block); });
      attachSymbolOperands(function);
    }
  }
};

} // namespace
} // namespace rx
