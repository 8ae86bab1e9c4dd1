// A block that reads along one axis and writes along another, in squares that are transposed in
// registers.
#include "lib/Schedule/Loops/Split.h"
#include "lib/Schedule/Loops/Widener.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

SmallVector<Slice> findTransposedLoads(const LaneAnalysis &analysis, BlockArgument other) {
  auto block = cast<tir::BlockOp>(other.getOwner()->getParentOp());
  LaneAnalysis alongOther(other, analysis.lanes);
  SmallVector<Slice> slices;
  for (auto load : block.getOps<tir::LoadOp>()) {
    if (other == analysis.axis || !analysis.needsGather(load) || !alongOther.isWide(load) ||
        !onlyReadsUpTo(load))
      continue;
    if (Slice slice = Slice::of(load, block); slice.isDense(alongOther))
      slices.push_back(std::move(slice));
  }
  return slices;
}

tir::BlockOp transpose(const LaneAnalysis &analysis, BlockArgument other) {
  auto block = cast<tir::BlockOp>(other.getOwner()->getParentOp());
  int64_t lanes = analysis.lanes;
  LaneAnalysis alongOther(other, lanes);
  SmallVector<Slice> loads = findTransposedLoads(analysis, other);
  LoopBuilder b(block);
  SplitBlock result =
      splitBlock(b, block, {{analysis.axis, longestPiece / 8}, {other, lanes}}, lanes);
  Piece columns = result.pieces[0], rows = result.pieces[1];
  llvm::SmallDenseMap<Operation *, Value> squares;
  for (const Slice &load : loads)
    squares[load.ops.back()] = b.create<tir::AllocOp>(
        tir::BufferType::get({b.expr(lanes), b.expr(lanes)}, load.value.getType()));
  Value rowMask = rows.hasTail ? b.firstLanes(rows.count, lanes) : Value();

  b.foldVectors(
      columns.count, lanes, columns.hasTail, {}, [&](Value first, Value mask, ValueRange) {
        IRMapping axes = result.axes;
        for (const Slice &load : loads) {
          Values vectors;
          for (int64_t lane = 0; lane < lanes; ++lane) {
            Value column = b.add(first, lane);
            axes.map(analysis.axis,
                     b.add(columns.start, mask ? b.min(column, b.add(columns.count, -1)) : column));
            vectors.push_back(Widener(b, alongOther, axes, rows.start, rowMask).widen(load));
          }
          for (auto [row, vector] : llvm::enumerate(b.transpose(vectors)))
            b.create<tir::StoreOp>(vector, squares[load.ops.back()],
                                   ValueRange{b.index(row), b.index(0)});
        }
        b.forEach(rows.count, [&](Value row) {
          axes.map(other, b.add(rows.start, row));
          Widener widener(b, analysis, axes, b.add(columns.start, first), mask);
          for (Operation &op : block.getBody()->without_terminator()) {
            if (Value square = squares.lookup(&op))
              widener.setVector(op.getResult(0), b.loadVector(square, {row, b.index(0)}, lanes));
            else
              widener.widen(&op);
          }
        });
        return Values();
      });
  block.erase();
  return result.outer;
}

} // namespace rx::schedule
