// The primitives that change loops, and leave the stages where they are.
#include "lib/Analysis/Combiner.h"
#include "lib/Dialect/TIR/Marks.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "lib/Schedule/Trace/Steps.h"

namespace rx::schedule {

constexpr size_t mostNestedLoops = 48;
constexpr int64_t largestFactor = int64_t{1} << 31;

static LogicalResult requirePlain(const Step &step, Node *loop) {
  if (loop->kind != LoopKind::Plain)
    return step.refuse()
           << "the loop is already parallel, bound, vectorized, unrolled or tensorized";
  return success();
}

static void substitute(Nest &nest, Node *loop, const sym::Substitution &indices) {
  for (auto &entry : nest.demanded)
    for (Range &range : entry.second)
      range.start = sym::substitute(range.start, indices);
  for (Node *node : loop->descendants()) {
    if (node->isLoop())
      node->extent = sym::substitute(node->extent, indices);
    for (auto &entry : node->bindings)
      entry.second = sym::substitute(entry.second, indices);
    for (Expr &guard : node->guards)
      guard = sym::substitute(guard, indices);
  }
}

/// Puts `chain` in place of the loops from `outer` down to `inner`.
static void replace(Nest &nest, Node *outer, Node *inner, ArrayRef<Node *> chain) {
  Node *parent = outer->parent;
  size_t position = outer->position();
  SmallVector<Node *, 2> body = inner->children;
  for (Node *loop = inner; loop != parent; loop = loop->parent)
    loop->children.clear(), loop->isErased = true;
  parent->children.erase(parent->children.begin() + position);
  for (Node *loop : chain) {
    loop->isErased = false;
    nest.insert(loop, parent, position);
    parent = loop, position = 0;
  }
  for (Node *child : body)
    nest.insert(child, parent, position++);
}

static Node *newLoopLike(Nest &nest, Node *loop, Expr extent) {
  Node *result = nest.newLoop(extent, loop->dependence);
  result->reduces = loop->reduces;
  return result;
}

FailureOr<Nodes> split(const Step &step) {
  Node *loop = step.operands.front();
  auto given = step.attributes.getAs<DenseI64ArrayAttr>("factors");
  if (!given || given.empty() || llvm::count(given.asArrayRef(), 0) > 1)
    return step.refuse() << "give some factors, of which at most one is left open";
  if (failed(requirePlain(step, loop)))
    return failure();
  for (Node *node : loop->descendants())
    if (node->loopsAround().size() + given.size() > mostNestedLoops + 1)
      return step.refuse() << "loops would be nested deeper than the limit of " << mostNestedLoops;
  int64_t product = 1;
  for (int64_t factor : given.asArrayRef())
    if (factor < 0 || factor > largestFactor ||
        (product *= std::max<int64_t>(factor, 1)) > largestFactor)
      return step.refuse() << "the factors must be positive, with a product of at most "
                           << largestFactor;
  if (!llvm::is_contained(given.asArrayRef(), 0) &&
      !sym::provesAtMost(loop->extent, step.nest.constant(product)))
    return step.refuse() << "the factors make " << product << " iterations, but the loop has "
                         << (namesLoop(loop->extent) ? "a varying number" : toString(loop->extent))
                         << "; leave one factor open";

  Nodes chain;
  Expr index = step.nest.constant(0), total = step.nest.constant(1);
  for (int64_t factor : given.asArrayRef()) {
    Expr extent = factor ? step.nest.constant(factor) : sym::ceilDiv(loop->extent, product);
    chain.push_back(newLoopLike(step.nest, loop, extent));
    index = index * extent + chain.back()->index;
    total = total * extent;
  }
  chain.front()->annotations = loop->annotations;
  if (!sym::provesEqual(total, loop->extent))
    for (Node *stage : loop->stages())
      stage->guards.push_back(loop->extent - 1 - loop->index);
  sym::Substitution indices;
  indices[loop->index] = index;
  substitute(step.nest, loop, indices);
  replace(step.nest, loop, loop, chain);
  return chain;
}

FailureOr<Nodes> fuse(const Step &step) {
  ArrayRef<Node *> loops = step.operands;
  Node *fused = newLoopLike(step.nest, loops.front(), step.nest.constant(1));
  for (auto [position, loop] : llvm::enumerate(loops)) {
    if (failed(requirePlain(step, loop)))
      return failure();
    if (position && (loop->parent != loops[position - 1] || loop->parent->children.size() > 1))
      return step.refuse() << "each loop must be all that the one before it holds";
    if (loop->reduces != fused->reduces)
      return step.refuse() << "a reduction loop cannot be fused with a spatial one";
    if (position && namesLoop(loop->extent))
      return step.refuse() << "the extent of an inner loop depends on another loop";
    fused->dependence = std::max(fused->dependence, loop->dependence);
    fused->extent = fused->extent * sym::max(loop->extent, 0);
    for (NamedAttribute named : loop->annotations)
      fused->annotations.set(named.getName(), named.getValue());
  }
  sym::Substitution indices;
  Expr rest = fused->index;
  for (Node *loop : llvm::reverse(loops.drop_front())) {
    indices[loop->index] = sym::floorMod(rest, loop->extent);
    rest = sym::floorDiv(rest, loop->extent);
  }
  indices[loops.front()->index] = rest;
  substitute(step.nest, loops.front(), indices);
  replace(step.nest, loops.front(), loops.back(), fused);
  return Nodes{fused};
}

static LogicalResult requireExchangeable(const Step &step, Node *outer, Node *inner) {
  if (sym::contains(inner->extent, outer->index))
    return step.refuse() << "the extent of a loop depends on one that would move inside it";
  if (outer->dependence == Dependence::Unknown)
    return step.refuse() << "the iterations of a loop that would move inwards may depend on each "
                            "other";
  if (inner->reduces && outer->reduces && !isMergeable(inner->reduces->reduce))
    return step.refuse() << "'" << inner->reduces->name << "' does not combine its terms by one "
                         << "associative operation, so their order matters";
  return success();
}

FailureOr<Nodes> reorder(const Step &step) {
  Nodes sorted = step.operands;
  llvm::stable_sort(
      sorted, [](Node *a, Node *b) { return a->loopsAround().size() < b->loopsAround().size(); });
  for (auto [outer, inner] : llvm::zip(sorted, llvm::drop_begin(sorted)))
    if (outer == inner || !outer->contains(inner))
      return step.refuse() << "the loops must be different ones, nested in each other";
  Nodes before = sorted.back()->loopsAround(sorted.front()->parent);
  for (Node *loop : before)
    if (loop->children.size() > 1)
      return step.refuse() << "a block is computed between the loops; reorder them before it is "
                              "placed there";
  before.push_back(sorted.back());

  Nodes after = before;
  const auto *next = step.operands.begin();
  for (Node *&loop : after)
    if (llvm::is_contained(sorted, loop))
      loop = *next++;
  for (auto [position, outer] : llvm::enumerate(before))
    for (Node *inner : ArrayRef(before).drop_front(position + 1))
      if (llvm::find(after, inner) < llvm::find(after, outer) &&
          failed(requireExchangeable(step, outer, inner)))
        return failure();
  replace(step.nest, before.front(), before.back(), after);
  return Nodes();
}

static FailureOr<Nodes> markIndependent(const Step &step, LoopKind kind) {
  Node *loop = step.operands.front();
  if (loop->kind != kind && failed(requirePlain(step, loop)))
    return failure();
  if (loop->reduces)
    return step.refuse() << "this is a reduction loop of '" << loop->reduces->name
                         << "'; rfactor makes it a spatial one";
  if (loop->dependence != Dependence::None)
    return step.refuse() << "the iterations of the loop may depend on each other";
  loop->kind = kind;
  return Nodes();
}

FailureOr<Nodes> parallel(const Step &step) { return markIndependent(step, LoopKind::Parallel); }

FailureOr<Nodes> bindLoop(const Step &step) {
  static const StringRef axes[] = {"blockIdx.x",  "blockIdx.y",  "blockIdx.z",
                                   "threadIdx.x", "threadIdx.y", "threadIdx.z"};
  Node *loop = step.operands.front();
  auto axis = step.attributes.getAs<StringAttr>("axis");
  if (!axis || !llvm::is_contained(axes, axis.getValue()))
    return step.refuse() << "the axis must be one of " << llvm::join(ArrayRef(axes), ", ");
  if (failed(requirePlain(step, loop)))
    return failure();
  if (namesLoop(loop->extent))
    return step.refuse() << "the extent of the loop depends on another loop";
  for (Node *stage : loop->stages())
    if (bindsThreads(axis) && stage->isOnDemand && llvm::any_of(stage->writes(), isShared) &&
        llvm::any_of(step.nest.readersOf(stage->writes().front()),
                     [&](Node *reader) { return loop->contains(reader); }))
      return step.refuse() << "'" << stage->name << "' would hold only one thread's part; bind the "
                           << "loop before that is placed in it";
  loop->annotations.set(bindingAttrName, axis);
  return markIndependent(step, LoopKind::Parallel);
}

FailureOr<Nodes> vectorizeLoop(const Step &step) {
  return markIndependent(step, LoopKind::Vectorized);
}

FailureOr<Nodes> unrollLoop(const Step &step) {
  Node *loop = step.operands.front();
  if (loop->kind != LoopKind::Unrolled && failed(requirePlain(step, loop)))
    return failure();
  if (!loop->extent.getConstant())
    return step.refuse() << "the extent of the loop is not a constant; split it first";
  loop->kind = LoopKind::Unrolled;
  return Nodes();
}

FailureOr<Nodes> tensorizeLoop(const Step &step) {
  Node *loop = step.operands.front();
  if (loop->isStage()) {
    while (loop->parent->isLoop() && loop->parent->children.size() == 1 &&
           loop->parent->kind == LoopKind::Plain)
      loop = loop->parent;
  }
  if (step.attributes.contains("description"))
    return callIntrinsic({step.nest,
                          step.primitive,
                          {loop},
                          step.attributes,
                          step.location,
                          step.position,
                          step.module});
  Nodes stages = loop->stages();
  if (!loop->isLoop() || loop->reduces || stages.size() != 1 || !stages.front()->reduce)
    return step.refuse() << "it needs a spatial loop around one block, with a reduction";
  if (failed(requirePlain(step, loop)))
    return failure();
  Attribute tile = step.attributes.get("tile");
  if (auto sizes = dyn_cast_or_null<DenseI64ArrayAttr>(tile); tile && !(sizes && isTile(sizes)))
    return step.refuse() << "a tile is 1 to 16 rows by 1 to 8 vectors";
  loop->kind = LoopKind::Tensorized;
  loop->annotations.set(tensorizeAttrName, tile ? tile : UnitAttr::get(loop->index.getContext()));
  return Nodes();
}

} // namespace rx::schedule
