#include "lib/Schedule/Loops/LoopBuilder.h"
#include "lib/Schedule/Primitives/Primitives.h"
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

/// Whether the buffer exists only for these accesses, so that its shape is free to change.
bool isIntermediate(Value buffer, ArrayRef<Access> accesses) {
  auto alloc = buffer.getDefiningOp<tir::AllocOp>();
  // A vector may reach into the next row.
  auto isScalar = [](Access access) {
    return llvm::none_of(access.op->getOperandTypes(), llvm::IsaPred<VectorType>) &&
           llvm::none_of(access.op->getResultTypes(), llvm::IsaPred<VectorType>);
  };
  return alloc && !alloc.getZeroed() && alloc->getBlock() == accesses.front().block->getBlock() &&
         llvm::hasNItems(alloc->getUses(), accesses.size()) && llvm::all_of(accesses, isScalar);
}

bool isWritten(ArrayRef<Access> accesses) {
  return llvm::any_of(accesses, [](Access access) { return !isa<tir::LoadOp>(access.op); });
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
    if (shared && isWritten(accesses) && failed(findRowAxes(buffer, accesses, depth)))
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
    FailureOr<llvm::BitVector> rowAxes = findRowAxes(buffer, accesses, depth);
    if (succeeded(rowAxes) && isIntermediate(buffer, accesses))
      shrink(buffer.getDefiningOp<tir::AllocOp>(), *rowAxes, b);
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

bool canChunkRows(ArrayRef<tir::BlockOp> blocks, size_t axis) {
  if (!canMergeRows(blocks, axis + 1))
    return false;
  // A row that two chunks share is computed twice, so no block may see what the first time left.
  return llvm::all_of(collectAccesses(blocks), [&](auto &entry) {
    auto &[buffer, accesses] = entry;
    auto isStore = [](Access access) { return isa<tir::StoreOp>(access.op); };
    return !isWritten(accesses) || llvm::all_of(accesses, isStore) ||
           (isIntermediate(buffer, accesses) && succeeded(findRowAxes(buffer, accesses, axis + 1)));
  });
}

Block &chunkRows(ArrayRef<tir::BlockOp> blocks, int64_t mostRows) {
  tir::BlockOp last = blocks.back();
  LoopBuilder b(last);
  // The extents of blocks cannot vary, so the chunks are equal and the last one starts early.
  sym::Expr total = sym::max(last.getDomain().front(), 0), chunks = sym::ceilDiv(total, mostRows);
  sym::Expr rows = sym::min(sym::floorDiv(total + chunks - 1, sym::max(chunks, 1)), total);
  rows = sym::max(rows, 0);
  auto loop = b.create<tir::ForOp>(b.index(chunks));
  b.setInsertionPointToStart(loop.getBody());
  Value start = b.min(b.mul(loop.getIndex(), b.index(rows)), b.index(total - rows));

  DenseSet<OpOperand *> withinChunk;
  for (auto &[buffer, accesses] : collectAccesses(blocks)) {
    FailureOr<llvm::BitVector> rowAxes = findRowAxes(buffer, accesses, 1);
    if (failed(rowAxes) || !isIntermediate(buffer, accesses))
      continue;
    auto type = cast<tir::BufferType>(buffer.getType());
    sym::Dims shape(type.getShape());
    for (unsigned position : rowAxes->set_bits()) {
      shape[position] = rows;
      for (Access access : accesses)
        withinChunk.insert(&mutableIndices(access.op)[position]);
    }
    buffer.setType(type.withDims(shape));
  }
  for (tir::BlockOp block : blocks) {
    b.setInsertionPointToStart(block.getBody());
    Value axis = block.getAxes().front();
    auto row = b.create<arith::AddIOp>(start, axis);
    axis.replaceUsesWithIf(
        row, [&](OpOperand &use) { return use.getOwner() != row && !withinChunk.contains(&use); });
    sym::Dims extents = block.getDomain();
    extents.front() = rows;
    block.setExtentsAttr(sym::toArrayAttr(b.getContext(), extents));
    block->moveBefore(loop.getBody()->getTerminator());
  }
  return *loop.getBody();
}

} // namespace rx::schedule
