// The primitives that move a stage into another's loops, or into its body.
#include "lib/Analysis/LaneAnalysis.h"
#include "lib/Dialect/TIR/Footprint.h"
#include "lib/Schedule/Trace/Steps.h"

namespace rx::schedule {
namespace {

/// A stage whose one result only other stages of the kernel read.
struct Producer {
  tir::StoreOp store;
  Value buffer;
  Nodes consumers;
};

FailureOr<Producer> asProducer(const Step &step, Node *stage) {
  FailureOr<tir::StoreOp> store = step.fillingStore(stage);
  if (failed(store))
    return failure();
  Value buffer = store->getBuffer();
  if (!step.nest.isIntermediate(buffer))
    return step.refuse() << "'" << step.nest.nameOf(buffer) << "' is a parameter, or is used "
                         << "through a view or a call, so all of it must be stored";
  Nodes consumers = step.nest.readersOf(buffer), stages = step.nest.root()->stages();
  if (consumers.empty() || llvm::find(stages, consumers.front()) < llvm::find(stages, stage))
    return step.refuse() << "'" << step.nest.nameOf(buffer) << "' is not read, or is read before '"
                         << stage->name << "' writes it";
  return Producer{*store, buffer, consumers};
}

/// Which axes of `consumer` index `buffer`, if all its uses of that are loads at one such point.
/// It may read the buffer's `whole` axes anywhere.
FailureOr<SmallVector<int>> pointRead(const Step &step, Node *consumer, Value buffer,
                                      ArrayRef<size_t> whole = {}) {
  std::optional<SmallVector<int>> positions;
  bool isPointwise = step.nest.isIntermediate(buffer) || isa<BlockArgument>(buffer);
  consumer->block.walk([&](Operation *op) {
    for (Value operand : op->getOperands()) {
      if (!isa<tir::BufferType>(operand.getType()) || tir::rootBuffer(operand) != buffer)
        continue;
      auto load = dyn_cast<tir::LoadOp>(op);
      auto own = load && operand == buffer && !isa<VectorType>(load.getType())
                     ? axesIndexing(op, consumer->block, whole)
                     : std::nullopt;
      isPointwise &= own && (!positions || positions == own);
      positions = own;
    }
  });
  if (!isPointwise || !positions)
    return step.refuse() << "'" << consumer->name << "' must read '" << step.nest.nameOf(buffer)
                         << "' at one point, given by its own spatial axes";
  return *positions;
}

LogicalResult requireWhole(const Step &step, Node *stage) {
  if (stage->isPinned || stage->isOnDemand)
    return step.refuse() << "'" << stage->name << "' is computed in loops that are not its own";
  return success();
}

/// Exactly what `producer` finishes of a buffer in one iteration of `loop`, up to the buffer's
/// ends. `guards` gets those that hold for the whole iteration.
FailureOr<tir::Box> finishedIn(const Step &step, Node *producer, Value buffer, Node *loop,
                               sym::Dims &guards) {
  SmallVector<Operation *> stores = producer->accesses(buffer);
  llvm::erase_if(stores, [](Operation *op) { return !isa<tir::StoreOp>(op); });
  std::optional<tir::Box> box;
  if (stores.size() == 1 && stores.front()->getParentOp() == producer->block &&
      axesIndexing(stores.front(), producer->block)) {
    sym::Dims point = step.nest.indicesOf(producer, stores.front()), ends;
    for (auto [index, size] : llvm::zip(point, cast<tir::BufferType>(buffer.getType()).getShape()))
      ends.append({index, size - 1 - index});
    Nodes inner = producer->loopsAround(loop);
    sym::Substitution units;
    for (Node *node : inner)
      if (node->extent.isConstant(1))
        units[node->index] = step.nest.constant(0);
    llvm::erase_if(inner, [&](Node *node) { return node->reduces || units.contains(node->index); });
    box = tir::sweep(tir::Box(llvm::map_range(point,
                                              [&](Expr index) {
                                                return tir::Span{sym::substitute(index, units),
                                                                 step.nest.constant(1)};
                                              })),
                     axesOf(inner), sym::Prover());
    for (Expr guard : producer->guards) {
      if (producer->limitsReduction(guard) || llvm::is_contained(ends, guard))
        continue;
      guards.push_back(guard = sym::substitute(guard, units));
      if (llvm::any_of(inner, [&](Node *node) { return sym::contains(guard, node->index); }))
        box.reset();
    }
  }
  if (!box)
    return step.refuse() << "what '" << producer->name << "' computes in one iteration of the loop "
                         << "is not evidently a box of '" << step.nest.nameOf(buffer) << "'";
  return *box;
}

/// Copies a stage's body but for its terminator and `omitted`.
void copyBody(OpBuilder &builder, tir::BlockOp block, IRMapping &mapping, Operation *omitted) {
  for (Operation &op : block.getBody()->without_terminator())
    if (&op != omitted)
      builder.clone(op, mapping);
}

void mapAxes(LoopBuilder &b, tir::BlockOp block, ArrayRef<int> positions, ValueRange point,
             IRMapping &mapping) {
  for (BlockArgument axis : block.getAxes()) {
    const int *found = llvm::find(positions, static_cast<int>(axis.getArgNumber()));
    mapping.map(axis, found == positions.end() ? b.index(0) : point[found - positions.begin()]);
  }
}

void erase(Nest &nest, Node *stage) {
  nest.detach(stage);
  stage->isErased = true;
  stage->block.erase();
}

} // namespace

FailureOr<Nodes> computeAt(const Step &step) {
  Node *stage = step.operands[0], *loop = step.operands[1];
  FailureOr<Producer> producer = asProducer(step, stage);
  if (failed(producer))
    return failure();
  for (Node *consumer : producer->consumers)
    if (!loop->contains(consumer))
      return step.refuse() << "'" << consumer->name << "' reads '"
                           << step.nest.nameOf(producer->buffer) << "' outside the loop";
  if (failed(step.requireInputsUnchanged(stage, stage, loop)))
    return failure();

  Region needed =
      step.nest.regionOf(producer->buffer, producer->consumers, loop, isShared(producer->buffer));
  Region region(stage->block.getAxes().size(), {step.nest.constant(0), step.nest.constant(1)});
  for (auto [position, range] : llvm::zip(*axesIndexing(producer->store, stage->block), needed))
    if (position >= 0)
      region[position] = range;
  step.nest.detach(stage);
  Node *first = producer->consumers.front();
  while (first->parent != loop)
    first = first->parent;
  step.nest.insert(step.nest.surround(stage, &region), loop, first->position());
  stage->isOnDemand = true;
  step.nest.demanded[producer->buffer] = needed;
  step.nest.localBuffers.insert(producer->buffer);
  return Nodes();
}

FailureOr<Nodes> reverseComputeAt(const Step &step) {
  Nest &nest = step.nest;
  Node *stage = step.operands[0], *loop = step.operands[1];
  Nodes around = loop->loopsAround(), known, order = nest.root()->stages();
  around.push_back(loop);
  if (failed(requireWhole(step, stage)))
    return failure();
  if (llvm::any_of(around, [](Node *node) { return node->dependence != Dependence::None; }))
    return step.refuse()
           << "the loop is, or is inside, a reduction loop or one that runs in order, "
              "so no result is finished there";

  Region region;
  for (Expr extent : stage->block.getDomain())
    region.push_back({nest.constant(0), extent});
  sym::Dims guards;
  SmallVector<Value> produced;
  for (Value buffer : stage->reads()) {
    Nodes writers = nest.writersOf(buffer);
    llvm::erase_if(writers, [&](Node *writer) {
      return writer == stage || (writer->initializes && (known.push_back(writer), true)) ||
             !loop->contains(writer);
    });
    if (writers.empty())
      continue;
    Node *producer = writers.back();
    if (writers.size() > 1 || llvm::find(order, producer) > llvm::find(order, stage))
      return step.refuse() << "'" << nest.nameOf(buffer) << "' has several writers in the loop, or "
                           << "one that follows '" << stage->name << "'";
    if (failed(requireWhole(step, producer)))
      return failure();
    FailureOr<tir::Box> box = finishedIn(step, producer, buffer, loop, guards);
    if (failed(box))
      return failure();
    SmallVector<size_t> whole;
    for (auto [axis, span, size] :
         llvm::enumerate(*box, cast<tir::BufferType>(buffer.getType()).getShape()))
      if (span.start.isConstant(0) && sym::provesAtMost(size, span.length))
        whole.push_back(axis);
    FailureOr<SmallVector<int>> positions = pointRead(step, stage, buffer, whole);
    if (failed(positions))
      return failure();
    for (auto [position, span] : llvm::zip(*positions, *box)) {
      if (position < 0)
        continue;
      Range &range = region[position];
      if (!produced.empty() && (range.start != span.start || range.extent != span.length))
        return step.refuse() << "the producers of '" << stage->name
                             << "' compute different boxes in one iteration of the loop";
      range = {span.start, span.length};
    }
    known.push_back(producer), produced.push_back(buffer);
  }
  if (produced.empty())
    return step.refuse() << "no producer of '" << stage->name << "' is in the loop";
  if (failed(step.requireInputsUnchanged(stage, loop, stage, known)) ||
      failed(step.requireOutputsUntouched(stage, loop, stage)))
    return failure();

  nest.detach(stage);
  nest.insert(nest.surround(stage, &region), loop, loop->children.size());
  stage->guards.append(guards);
  for (Value buffer : produced)
    if (nest.isIntermediate(buffer) && nest.readersOf(buffer).front()->top() == loop->top())
      nest.localBuffers.insert(buffer);
  return Nodes();
}

FailureOr<Nodes> computeInline(const Step &step) {
  Node *stage = step.operands.front();
  FailureOr<Producer> producer = asProducer(step, stage);
  if (failed(producer))
    return failure();
  if (!stage->block.getOps<tir::ReduceOp>().empty())
    return step.refuse() << "'" << stage->name
                         << "' is a reduction, which each reader would repeat";
  if (failed(step.requireInputsUnchanged(stage, stage, producer->consumers.back())))
    return failure();

  SmallVector<int> positions = *axesIndexing(producer->store, stage->block);
  for (Node *consumer : producer->consumers) {
    for (Operation *load : consumer->accesses(producer->buffer)) {
      LoopBuilder b(load);
      IRMapping mapping;
      mapAxes(b, stage->block, positions, accessOf(load).second, mapping);
      copyBody(b, stage->block, mapping, producer->store);
      load->getResult(0).replaceAllUsesWith(mapping.lookupOrDefault(producer->store.getValue()));
      load->erase();
    }
  }
  erase(step.nest, stage);
  return Nodes();
}

FailureOr<Nodes> reverseComputeInline(const Step &step) {
  Nest &nest = step.nest;
  Node *stage = step.operands.front(), *source = nullptr;
  for (Node *other : nest.root()->stages()) {
    if (other == stage)
      break;
    if (llvm::any_of(other->writes(),
                     [&](Value buffer) { return stage->reads().contains(buffer); }))
      source = other;
  }
  if (!source)
    return step.refuse() << "'" << stage->name << "' has no producer";
  FailureOr<Producer> producer = asProducer(step, source);
  if (failed(producer) || failed(step.fillingStore(stage)) || failed(requireWhole(step, stage)) ||
      failed(requireWhole(step, source)))
    return failure();
  if (producer->consumers.size() > 1)
    return step.refuse() << "other blocks read '" << nest.nameOf(producer->buffer) << "' too";
  FailureOr<SmallVector<int>> positions = pointRead(step, stage, producer->buffer);
  if (failed(positions))
    return failure();
  for (auto [position, extent] : llvm::enumerate(stage->block.getDomain()))
    if (!extent.isConstant(1) && !llvm::is_contained(*positions, position))
      return step.refuse() << "'" << stage->name << "' has more points than its producer";
  if (!stage->block.getOps<tir::ReduceOp>().empty())
    return step.refuse() << "'" << stage->name << "' is a reduction";
  if (failed(step.requireInputsUnchanged(stage, source, stage, source)) ||
      failed(step.requireOutputsUntouched(stage, source, stage)))
    return failure();

  LoopBuilder b(producer->store);
  IRMapping mapping;
  mapAxes(b, stage->block, *positions, producer->store.getIndices(), mapping);
  copyBody(b, stage->block, mapping, nullptr);
  for (Operation *load : stage->accesses(producer->buffer)) {
    mapping.lookup(load)->getResult(0).replaceAllUsesWith(producer->store.getValue());
    mapping.lookup(load)->erase();
  }
  producer->store.erase();
  erase(nest, stage);
  return Nodes();
}

} // namespace rx::schedule
