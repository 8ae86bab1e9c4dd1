#include "lib/Schedule/LoopBuilder.h"
#include "lib/Schedule/Primitives.h"
#include "llvm/ADT/MapVector.h"

namespace rx::schedule {
namespace {

struct Access {
  tir::BlockOp block;
  Operation *op;
};
/// By parameter or allocation.
using Accesses = llvm::MapVector<Value, SmallVector<Access>>;

Accesses collectAccesses(ArrayRef<tir::BlockOp> blocks) {
  Accesses accesses;
  for (tir::BlockOp block : blocks)
    block.walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        if (isa<tir::BufferType>(operand.getType()))
          accesses[tir::rootBuffer(operand)].push_back({block, op});
    });
  return accesses;
}

/// The axes of a buffer that every access indexes by the shared axes, one for each. Fails unless
/// that keeps the points of the shared axes apart.
FailureOr<llvm::BitVector> findRowAxes(Value buffer, ArrayRef<Access> accesses, size_t depth) {
  if (llvm::any_of(accesses, [&](Access access) { return accessOf(access.op).first != buffer; }))
    return failure();
  llvm::BitVector rowAxes(cast<tir::BufferType>(buffer.getType()).getShape().size());
  for (size_t axis = 0; axis < depth; ++axis) {
    bool found = false;
    for (size_t position = 0; position < rowAxes.size(); ++position)
      if (llvm::all_of(accesses, [&](Access access) {
            return accessOf(access.op).second[position] == access.block.getAxes()[axis];
          }))
        rowAxes.set(position), found = true;
    if (!found && !tir::BlockOp(accesses.front().block).getDomain()[axis].isConstant(1))
      return failure();
  }
  return rowAxes;
}

void shrink(tir::AllocOp alloc, const llvm::BitVector &rowAxes, LoopBuilder &b) {
  sym::Dims shape;
  for (auto [position, size] : llvm::enumerate(alloc.getType().getShape()))
    if (!rowAxes[position])
      shape.push_back(size);
  Value row = b.create<tir::AllocOp>(cast<tir::BufferType>(alloc.getType().withDims(shape)));
  for (Operation *user : alloc->getUsers()) {
    MutableOperandRange indices = mutableIndices(user);
    for (int position = rowAxes.find_last(); position >= 0; position = rowAxes.find_prev(position))
      indices.erase(position);
  }
  alloc.replaceAllUsesWith(row);
  alloc.erase();
}

} // namespace

bool canMergeRows(ArrayRef<tir::BlockOp> blocks, size_t depth) {
  tir::BlockOp first = blocks.front();
  for (tir::BlockOp block : blocks)
    if (block.getAxes().size() < depth || block.getExtents().getValue().take_front(depth) !=
                                              first.getExtents().getValue().take_front(depth))
      return false;
  // The blocks all move down to the last.
  for (Operation *op = first; op != blocks.back(); op = op->getNextNode())
    if (!llvm::is_contained(blocks, op) && !isa<tir::AllocOp>(op) && !isMemoryEffectFree(op))
      return false;
  for (auto &[buffer, accesses] : collectAccesses(blocks)) {
    bool shared = accesses.front().block != accesses.back().block;
    bool written =
        llvm::any_of(accesses, [](Access access) { return !isa<tir::LoadOp>(access.op); });
    if (shared && written && failed(findRowAxes(buffer, accesses, depth)))
      return false;
  }
  return true;
}

tir::BlockOp mergeRows(ArrayRef<tir::BlockOp> blocks, size_t depth) {
  tir::BlockOp last = blocks.back();
  LoopBuilder b(last);
  auto rows = b.create<tir::BlockOp>(ArrayRef<sym::Expr>(last.getDomain()).take_front(depth));
  b.setInsertionPointToStart(rows.getBody());

  for (auto &[buffer, accesses] : collectAccesses(blocks)) {
    auto alloc = buffer.getDefiningOp<tir::AllocOp>();
    if (!alloc || alloc.getZeroed() || alloc->getBlock() != last->getBlock() ||
        !llvm::hasNItems(alloc->getUses(), accesses.size()))
      continue;
    // A vector may reach into the next row.
    bool isScalar = llvm::all_of(accesses, [](Access access) {
      return llvm::none_of(access.op->getOperandTypes(), llvm::IsaPred<VectorType>) &&
             llvm::none_of(access.op->getResultTypes(), llvm::IsaPred<VectorType>);
    });
    if (FailureOr<llvm::BitVector> rowAxes = findRowAxes(buffer, accesses, depth);
        isScalar && succeeded(rowAxes))
      shrink(alloc, *rowAxes, b);
  }

  for (tir::BlockOp block : blocks) {
    for (auto [axis, shared] : llvm::zip(block.getAxes(), rows.getAxes()))
      axis.replaceAllUsesWith(shared);
    block.getBody()->eraseArguments(0, depth);
    block.setExtentsAttr(b.getArrayAttr(block.getExtents().getValue().drop_front(depth)));
    block->moveBefore(rows.getBody()->getTerminator());
  }
  return rows;
}

} // namespace rx::schedule
