// The primitives that put a copy between a stage and one of its buffers.
#include "lib/Analysis/LaneAnalysis.h"
#include "lib/Schedule/Trace/Steps.h"

#include <numeric>

namespace rx::schedule {
namespace {

template <typename Range>
auto permuted(Range &&items, ArrayRef<unsigned> order) {
  return llvm::map_to_vector(order, [&](unsigned axis) { return items[axis]; });
}

SmallVector<unsigned> inOrder(Value buffer) {
  SmallVector<unsigned> order(cast<tir::BufferType>(buffer.getType()).getShape().size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// Makes the first operand use a new buffer, whose axes are those of `buffer` in some order, and
/// adds the stage that copies into or out of it.
FailureOr<Nodes> addCache(const Step &step, Value buffer, ArrayRef<unsigned> order,
                          StringRef suffix, bool isWritten) {
  Nest &nest = step.nest;
  Node *stage = step.operands.front();
  if (failed(step.requirePlainAccesses(stage, buffer)))
    return failure();

  auto type = cast<tir::BufferType>(buffer.getType());
  std::string name = nest.nameOf(buffer) + "_" + suffix.str();
  auto shape = permuted(type.getShape(), order);
  Value cache = nest.newBuffer(shape, type.getElementType(), name, step.location);
  if (!isWritten && suffix.starts_with("shared"))
    cache.getDefiningOp()->setAttr(sharedAttrName, UnitAttr::get(cache.getContext()));
  for (Operation *access : stage->accesses(buffer)) {
    mutableIndices(access).assign(permuted(accessOf(access).second, order));
    access->replaceUsesOfWith(buffer, cache);
  }

  tir::BlockOp block = nest.newBlock(shape, step.location);
  LoopBuilder b(block.getBody()->getTerminator());
  Values point(order.size());
  for (auto [axis, value] : llvm::zip(order, block.getAxes()))
    point[axis] = value;
  if (isWritten)
    b.create<tir::StoreOp>(b.create<tir::LoadOp>(cache, block.getAxes()), buffer, point);
  else
    b.create<tir::StoreOp>(b.create<tir::LoadOp>(buffer, point), cache, block.getAxes());
  Node *copy = nest.newStage(block, name);
  nest.insert(nest.surround(copy), nest.root(), stage->top()->position() + isWritten);
  return Nodes{copy};
}

StringRef scopeOf(const Step &step) {
  auto scope = step.attributes.getAs<StringAttr>("scope");
  return scope ? scope.getValue() : "global";
}

FailureOr<Value> bufferToRead(const Step &step) {
  Node *stage = step.operands.front();
  FailureOr<Value> buffer = step.buffer(stage->reads(), "reads");
  if (failed(buffer) || failed(step.requireSettled(*buffer)))
    return failure();
  return buffer;
}

} // namespace

FailureOr<Nodes> cacheRead(const Step &step) {
  FailureOr<Value> buffer = bufferToRead(step);
  if (failed(buffer))
    return failure();
  return addCache(step, *buffer, inOrder(*buffer), scopeOf(step), /*isWritten=*/false);
}

FailureOr<Nodes> cacheWrite(const Step &step) {
  Node *stage = step.operands.front();
  FailureOr<Value> buffer = step.buffer(stage->writes(), "writes");
  if (failed(buffer) || failed(step.fillingStore(stage)) ||
      failed(step.requireOutputsUntouched(stage, stage, stage)))
    return failure();
  return addCache(step, *buffer, inOrder(*buffer), scopeOf(step), /*isWritten=*/true);
}

FailureOr<Nodes> pack(const Step &step) {
  Node *stage = step.operands[0], *loop = step.operands[1];
  if (!loop->contains(stage))
    return step.refuse() << "'" << stage->name << "' is not in the loop";
  FailureOr<Value> buffer = bufferToRead(step);
  if (failed(buffer))
    return failure();

  // The axis that the innermost loop moves comes last.
  SmallVector<unsigned> order = inOrder(*buffer), depths(order.size());
  for (Operation *access : stage->accesses(*buffer))
    for (auto [depth, index] : llvm::zip(depths, step.nest.indicesOf(stage, access)))
      for (auto [position, around] : llvm::enumerate(stage->loopsAround()))
        if (sym::contains(index, around->index))
          depth = std::max<unsigned>(depth, position + 1);
  llvm::stable_sort(order, [&](unsigned a, unsigned b) { return depths[a] < depths[b]; });

  FailureOr<Nodes> copy = addCache(step, *buffer, order, "packed", /*isWritten=*/false);
  if (failed(copy) ||
      failed(computeAt(
          {step.nest, step.primitive, {copy->front(), loop}, {}, step.location, step.position})))
    return failure();
  if (!order.empty())
    copy->front()->parent->kind = LoopKind::Vectorized;
  return copy;
}

} // namespace rx::schedule
