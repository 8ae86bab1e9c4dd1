// The conditions that several primitives share.
#include "lib/Schedule/Trace/Steps.h"

#include "lib/Analysis/LaneAnalysis.h"
#include "lib/Analysis/StructuralEqual.h"

namespace rx::schedule {

std::optional<size_t> Step::recordedPosition(size_t count) const {
  auto number = attributes.getAs<IntegerAttr>("position");
  if (!number || number.getValue().uge(count))
    return std::nullopt;
  return number.getValue().getZExtValue();
}

FailureOr<Value> Step::buffer(const SetVector<Value> &candidates, StringRef verb) const {
  auto number = attributes.getAs<IntegerAttr>("buffer");
  auto name = attributes.getAs<StringAttr>("buffer");
  std::string known;
  for (auto [index, candidate] : llvm::enumerate(candidates)) {
    if (number && number.getValue() == index)
      return candidate;
    if (name && name == nest.nameOf(candidate))
      return position = index, Value(candidate);
    known += (index ? ", '" : "'") + nest.nameOf(candidate) + "'";
  }
  if (std::optional<size_t> index = recordedPosition(candidates.size()))
    return candidates[*index];
  return refuse() << "'" << operands.front()->name << "' " << verb << " no such buffer; it " << verb
                  << " " << (known.empty() ? "none" : known);
}

LogicalResult Step::requirePlainAccesses(Node *stage, Value buffer) const {
  WalkResult indirect = stage->block.walk([&](Operation *op) {
    bool usesBuffer = llvm::any_of(op->getOperands(), [&](Value operand) {
      return isa<tir::BufferType>(operand.getType()) && tir::rootBuffer(operand) == buffer;
    });
    bool isVector = llvm::any_of(op->getResultTypes(), llvm::IsaPred<VectorType>) ||
                    llvm::any_of(op->getOperandTypes(), llvm::IsaPred<VectorType>);
    return WalkResult(failure(usesBuffer && (accessOf(op).first != buffer || isVector)));
  });
  if (indirect.wasInterrupted())
    return refuse() << "'" << stage->name << "' uses '" << nest.nameOf(buffer)
                    << "' through a view, a call or a vector";
  return success();
}

LogicalResult Step::requireSettled(Value buffer) const {
  for (Node *writer : nest.writersOf(buffer))
    if (writer->top() == operands.front()->top())
      return refuse() << "'" << writer->name << "' writes '" << nest.nameOf(buffer)
                      << "' in the same loops, so a copy would go stale";
  return success();
}

static Nodes stagesBetween(Node *first, Node *last) {
  Nodes stages;
  Node *root = first->top()->parent;
  for (size_t position = first->top()->position(); position <= last->top()->position(); ++position)
    stages.append(root->children[position]->stages());
  return stages;
}

LogicalResult Step::requireInputsUnchanged(Node *stage, Node *first, Node *last,
                                           ArrayRef<Node *> known) const {
  SetVector<Value> inputs = stage->reads();
  for (Node *other : stagesBetween(first, last))
    for (Value buffer : other->writes())
      if (other != stage && !llvm::is_contained(known, other) && inputs.contains(buffer))
        return refuse() << "'" << stage->name << "' reads '" << nest.nameOf(buffer) << "', which '"
                        << other->name << "' writes in the same loops or in between";
  return success();
}

LogicalResult Step::requireOutputsUntouched(Node *stage, Node *first, Node *last) const {
  for (Node *other : stagesBetween(first, last))
    for (Value buffer : stage->writes())
      if (other != stage && (other->reads().contains(buffer) || other->writes().contains(buffer)))
        return refuse() << "'" << stage->name << "' writes '" << nest.nameOf(buffer) << "', which '"
                        << other->name << "' uses in the same loops or in between";
  return success();
}

std::optional<SmallVector<int>> axesIndexing(Operation *access, tir::BlockOp block,
                                             ArrayRef<size_t> ignored) {
  auto [buffer, indices] = accessOf(access);
  SmallVector<int> positions;
  for (auto [index, size] : llvm::zip(indices, buffer.getType().getShape())) {
    if (llvm::is_contained(ignored, positions.size())) {
      positions.push_back(-1);
      continue;
    }
    auto axis = dyn_cast<BlockArgument>(index);
    int position = axis && axis.getOwner() == block.getBody() ? axis.getArgNumber() : -1;
    if (position < 0
            ? !size.isConstant(1) || !matchPattern(index, m_Zero())
            : llvm::is_contained(positions, position) || block.getDomain()[position] != size)
      return std::nullopt;
    positions.push_back(position);
  }
  return positions;
}

FailureOr<tir::StoreOp> Step::fillingStore(Node *stage) const {
  if (stage->isPinned)
    return refuse() << "'" << stage->name << "' depends on the plain loops around it";
  SmallVector<Operation *> effects;
  for (Operation &op : stage->block.getBody()->without_terminator())
    if (mayWrite(&op))
      effects.push_back(&op);
  auto store = effects.size() == 1 ? dyn_cast<tir::StoreOp>(effects.front()) : nullptr;
  if (!store || isa<VectorType>(store.getValue().getType()))
    return refuse() << "'" << stage->name << "' must make exactly one store, under no condition";
  Value buffer = store.getBuffer();
  std::optional<SmallVector<int>> positions = axesIndexing(store, stage->block);
  bool fills = positions && tir::rootBuffer(buffer) == buffer;
  for (auto [position, extent] : llvm::enumerate(stage->block.getDomain()))
    fills = fills && (extent.isConstant(1) || llvm::is_contained(*positions, position));
  if (!fills)
    return refuse() << "'" << stage->name << "' must fill '" << nest.nameOf(buffer)
                    << "', indexing it by its own axes";
  if (stage->reads().contains(buffer) || nest.writersOf(buffer).size() > 1)
    return refuse() << "'" << stage->name << "' does not compute '" << nest.nameOf(buffer)
                    << "' alone: it reads that too, or another block writes it";
  return store;
}

} // namespace rx::schedule
