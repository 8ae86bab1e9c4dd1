// The primitives that make two stages of one reduction.
#include "lib/Schedule/Loops/Merge.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "lib/Schedule/Trace/Steps.h"

namespace rx::schedule {
namespace {

LogicalResult requireOwnReduction(const Step &step, Node *stage) {
  if (!stage->reduce || stage->reduce.getNumResults() != 1)
    return step.refuse() << "'" << stage->name << "' is not one reduction of one value";
  if (stage->isPinned)
    return step.refuse() << "'" << stage->name << "' depends on the plain loops around it";
  return success();
}

/// Refuses if `made` would read, outside `scope`, what is computed in there.
LogicalResult requireInputsOutside(const Step &step, Node *made, Node *scope, Node *stage) {
  for (Node *other : scope->stages())
    for (Value buffer : other->writes())
      if (other != stage && made->reads().contains(buffer))
        return step.refuse() << "the start or the end of '" << stage->name << "' reads '"
                             << step.nest.nameOf(buffer) << "', which is computed in the loops";
  return success();
}

/// Which `Node::reads` would otherwise count.
void eraseUnused(tir::BlockOp block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block.getBody())))
    if (op.getNumResults() && isOpTriviallyDead(&op))
      op.erase();
}

/// The reduction of one share of the terms, for each index of `loop`. It is the block's first axis.
tir::BlockOp makePartialBlock(const Step &step, Node *stage, Node *loop, ArrayRef<Node *> others,
                              Value partials, size_t factorAxis) {
  sym::Dims extents{loop->extent};
  extents.append(stage->block.getDomain());
  tir::BlockOp block = step.nest.newBlock(extents, stage->block.getLoc());
  LoopBuilder b(block.getBody()->getTerminator());
  IRMapping mapping;
  mapping.map(stage->block.getAxes(), block.getAxes().drop_front());
  Value carried = stage->reduce.getCarried().front();
  Value start = Slice::of(stage->reduce.getInits().front(), stage->block).clone(b, mapping);
  Value identity = startOfPart(b, stage->reduce, start).front();

  DenseMap<Expr, Value> indices{{loop->index, block.getAxes().front()}};
  auto term = [&] {
    Value inside = b.create<arith::ConstantIntOp>(1, 1);
    for (Expr guard : stage->guards)
      if (stage->limitsReduction(guard))
        inside = b.createOrFold<arith::AndIOp>(inside,
                                               b.less(b.index(-1), materialize(b, guard, indices)));
    auto compute = [&] {
      for (Value axis : stage->reduce.getAxes())
        mapping.map(axis, materialize(b, stage->bindings[axis], indices));
      Operation *combiner = findCombiner(stage->reduce, 0);
      Value source = combiner->getOperand(combiner->getOperand(0) == carried);
      return Values{Slice::of(source, stage->block).clone(b, mapping)};
    };
    return b.choose(inside, identity.getType(), compute, [&] { return Values{identity}; }).front();
  };

  Value result;
  if (others.empty()) {
    result = term();
  } else {
    auto reduce = b.create<tir::ReduceOp>(
        sym::Dims(llvm::map_range(others, [](Node *other) { return other->extent; })), identity);
    for (auto [other, axis] : llvm::zip(others, reduce.getAxes()))
      indices[other->index] = axis;
    b.setInsertionPointToStart(reduce.getBody());
    b.create<tir::YieldOp>(merge(b, stage->reduce, reduce.getCarried(), term()));
    b.setInsertionPointAfter(reduce);
    result = reduce.getResult(0);
  }
  Values point(block.getAxes().drop_front());
  point.insert(point.begin() + factorAxis, block.getAxes().front());
  b.create<tir::StoreOp>(result, partials, point);
  eraseUnused(block);
  return block;
}

/// Makes the stage's own block fold the partial results.
void foldPartials(Node *stage, Expr count, Value partials, size_t factorAxis) {
  LoopBuilder b(stage->reduce);
  auto reduce = b.create<tir::ReduceOp>(count, stage->reduce.getInits());
  b.setInsertionPointToStart(reduce.getBody());
  Values point(stage->block.getAxes().begin(), stage->block.getAxes().end());
  point.insert(point.begin() + factorAxis, reduce.getAxes().front());
  Value partial = b.create<tir::LoadOp>(partials, point);
  b.create<tir::YieldOp>(merge(b, stage->reduce, reduce.getCarried(), partial));
  stage->reduce.replaceAllUsesWith(reduce);
  std::exchange(stage->reduce, reduce).erase();
  eraseUnused(stage->block);
}

} // namespace

FailureOr<Nodes> decomposeReduction(const Step &step) {
  Nest &nest = step.nest;
  Node *stage = step.operands[0], *loop = step.operands[1];
  if (failed(requireOwnReduction(step, stage)))
    return failure();
  FailureOr<tir::StoreOp> store = step.fillingStore(stage);
  if (failed(store))
    return failure();
  if (store->getValue() != stage->reduce.getResult(0))
    return step.refuse() << "'" << stage->name << "' changes its sum before it stores it";
  if (!loop->contains(stage) ||
      llvm::any_of(loop->loopsAround(), [&](Node *outer) { return outer->reduces == stage; }))
    return step.refuse() << "the loop must be around '" << stage->name
                         << "', and not inside one of its reduction loops";
  for (Node *reader : nest.readersOf(store->getBuffer()))
    if (stage->isOnDemand && loop->contains(reader))
      return step.refuse() << "'" << stage->name
                           << "' is computed anew in each iteration of the loop";

  tir::BlockOp block = nest.newBlock(stage->block.getDomain(), stage->block.getLoc());
  LoopBuilder b(block.getBody()->getTerminator());
  IRMapping mapping;
  mapping.map(stage->block.getAxes(), block.getAxes());
  Value start = Slice::of(stage->reduce.getInits().front(), stage->block).clone(b, mapping);
  Values point;
  for (Value index : store->getIndices())
    point.push_back(Slice::of(index, stage->block).clone(b, mapping));
  b.create<tir::StoreOp>(start, store->getBuffer(), point);
  Node *init = nest.newStage(block, stage->name + "_init");
  init->initializes = true, init->isOnDemand = stage->isOnDemand;
  if (init->reduce)
    return step.refuse() << "the initial value is a reduction itself";
  if (failed(requireInputsOutside(step, init, loop, stage)))
    return failure();

  Node *parent = loop->parent;
  size_t position = loop->position();
  sym::Substitution indices;
  for (Node *inner : stage->loopsAround(loop->parent)) {
    if (inner->reduces)
      continue;
    Node *copy = nest.newLoop(sym::substitute(inner->extent, indices), inner->dependence);
    copy->kind = inner->kind == LoopKind::Tensorized ? LoopKind::Plain : inner->kind;
    indices[inner->index] = copy->index;
    nest.insert(copy, parent, position);
    parent = copy, position = 0;
  }
  nest.insert(init, parent, position);
  for (auto [axis, copy] : llvm::zip(stage->block.getAxes(), block.getAxes()))
    init->bindings[copy] = sym::substitute(stage->bindings[axis], indices);
  for (Expr guard : stage->guards)
    if (!stage->limitsReduction(guard))
      init->guards.push_back(sym::substitute(guard, indices));

  b.setInsertionPoint(stage->reduce);
  point.clear();
  for (Value index : store->getIndices())
    point.push_back(isa<BlockArgument>(index) ? index : b.index(0));
  stage->reduce.getInitsMutable().assign(b.create<tir::LoadOp>(store->getBuffer(), point));
  eraseUnused(stage->block);
  stage->name += "_update";
  return Nodes{init};
}

FailureOr<Nodes> rfactor(const Step &step) {
  Nest &nest = step.nest;
  Node *loop = step.operands.front(), *stage = loop->reduces;
  if (!stage)
    return step.refuse() << "the loop is not a reduction loop";
  if (failed(requireOwnReduction(step, stage)) || failed(step.fillingStore(stage)) ||
      failed(step.requireOutputsUntouched(stage, stage, stage)))
    return failure();
  if (!findCombiner(stage->reduce, 0))
    return step.refuse() << "'" << stage->name << "' does not combine its terms by one associative "
                         << "operation";
  for (Node *outer : stage->loopsAround())
    if (stage->isOnDemand || llvm::any_of(outer->stages(), [&](Node *other) {
          return other != stage && !other->isOnDemand;
        }))
      return step.refuse() << "'" << stage->name << "' is computed in loops that are not its own";
  auto given = step.attributes.getAs<IntegerAttr>("axis");
  int64_t rank = stage->block.getAxes().size() + 1;
  int64_t axis = given ? given.getValue().trySExtValue().value_or(rank) : 0;
  if (axis < -rank || axis >= rank)
    return step.refuse() << "factor_axis must be from " << -rank << " to " << rank - 1;
  size_t factorAxis = (axis + rank) % rank;

  Nodes others = stage->loopsAround();
  llvm::erase_if(others, [&](Node *other) { return other->reduces != stage || other == loop; });
  sym::Dims shape = stage->block.getDomain();
  shape.insert(shape.begin() + factorAxis, loop->extent = sym::max(loop->extent, 0));
  Value partials = nest.newBuffer(shape, stage->reduce.getResult(0).getType(), stage->name + "_rf",
                                  step.location);
  Node *partial = nest.newStage(makePartialBlock(step, stage, loop, others, partials, factorAxis),
                                stage->name + "_rf");
  if (static_cast<bool>(partial->reduce) == others.empty())
    return step.refuse() << "'" << stage->name << "' holds another reduction";

  partial->bindings[partial->block.getAxes().front()] = loop->index;
  for (auto [old, own] : llvm::zip(stage->block.getAxes(), partial->block.getAxes().drop_front()))
    partial->bindings[own] = stage->bindings[old];
  for (Expr guard : stage->guards)
    if (!stage->limitsReduction(guard))
      partial->guards.push_back(guard);
  for (auto [position, other] : llvm::enumerate(others)) {
    partial->bindings[partial->reduce.getAxes()[position]] = other->index;
    other->reduces = partial;
  }
  loop->reduces = nullptr, loop->dependence = Dependence::None;

  nest.insert(partial, stage->parent, stage->position());
  nest.detach(stage);
  foldPartials(stage, loop->extent, partials, factorAxis);
  nest.insert(nest.surround(stage), nest.root(), partial->top()->position() + 1);
  if (failed(requireInputsOutside(step, stage, partial->top(), partial)))
    return failure();
  return Nodes{partial};
}

} // namespace rx::schedule
