#include "lib/Schedule/Tiles/TileEpilogue.h"

#include "lib/Schedule/Loops/Widener.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

TileEpilogue::TileEpilogue(LoopBuilder &builder, const Contraction &contraction, tir::ReduceOp sum,
                           Tile tile)
    : alongColumns(contraction.column, tile.lanes), b(builder), c(contraction), sum(sum),
      tile(tile) {
  for (Operation &op : *c.block.getBody()) {
    auto [buffer, indices] = accessOf(&op);
    if (!buffer || !alongColumns.isWide(&op) || !alongColumns.isContiguous(&op) ||
        !isa<tir::PrimFuncOp>(buffer.getParentBlock()->getParentOp()))
      continue;
    bool variesByRow = false, isPlain = true;
    for (Value index : indices) {
      Slice slice = Slice::of(index, c.block);
      isPlain &= llvm::all_of(slice.ops, [](Operation *part) { return isPure(part); });
      variesByRow |= llvm::any_of(c.rowAxes, [&](Value axis) { return slice.dependsOn(axis); });
    }
    if (variesByRow && isPlain)
      distantAccesses.push_back(&op);
  }
}

IRMapping TileEpilogue::axesOfRow(const Place &place, Value row) {
  IRMapping mapping = place.axes;
  mapping.map(c.rowAxes,
              b.unflatten(b.add(place.firstRow, row), llvm::map_to_vector(c.rowAxes, extentOf)));
  return mapping;
}

void TileEpilogue::prefetch(const Place &place) {
  if (distantAccesses.empty())
    return;
  b.forEach(place.rowCount, [&](Value row) {
    IRMapping mapping = axesOfRow(place, row);
    mapping.map(c.column, place.firstColumn);
    for (Operation *access : distantAccesses) {
      auto [buffer, indices] = accessOf(access);
      Values start(llvm::map_range(
          indices, [&](Value index) { return Slice::of(index, c.block).clone(b, mapping); }));
      Value offset = b.offsetOf(buffer, start);
      int64_t perLine = cacheLineBytes / tir::elementBytes(buffer.getType().getElementType());
      for (int64_t column = 0; column < tile.columns(); column += perLine)
        b.create<tir::PrefetchOp>(buffer, b.add(offset, column), /*locality=*/3);
    }
  });
}

void TileEpilogue::emit(const Place &place, Value sums, Value firstSum) {
  sym::Expr columns = extentOf(c.column);
  // A row as one long vector has its registers take turns, so that none waits for its last step.
  bool isWhole = isMultipleOf(columns, tile.columns());
  LaneAnalysis wholeRow(c.column, tile.columns());
  bool takesTurns = isWhole && llvm::isPowerOf2_64(tile.columns()) &&
                    llvm::all_of(c.block.getBody()->without_terminator(), [&](Operation &op) {
                      return &op == sum || (wholeRow.canWiden(&op) && !wholeRow.needsGather(&op));
                    });
  const LaneAnalysis &along = takesTurns ? wholeRow : alongColumns;
  // Two registers are too few for a long chain, so two rows take turns. An odd last one is
  // repeated.
  int64_t together =
      takesTurns && tile.vectors <= 2 && roundsToBytes(c.block) && canJam(c.column) ? 2 : 1;
  b.forEach(b.ceilDiv(place.rowCount, b.index(together)), [&](Value index) {
    Values rows{b.mul(index, together)};
    if (together > 1)
      rows.push_back(b.min(b.add(rows.front(), 1), b.add(place.rowCount, -1)));
    auto mappings = llvm::map_to_vector(rows, [&](Value row) { return axesOfRow(place, row); });
    auto finish = [&](Value column, Value mask, ValueRange) {
      std::vector<Widener> wideners;
      for (const IRMapping &mapping : mappings)
        wideners.emplace_back(b, along, mapping, b.add(place.firstColumn, column), mask);
      for (Operation &op : c.block.getBody()->without_terminator()) {
        for (auto [row, widener] : llvm::zip(rows, wideners)) {
          if (&op != sum) {
            widener.widen(&op);
            continue;
          }
          Value total = b.loadVector(sums, {b.add(firstSum, row), column}, along.lanes);
          if (Value init = sum.getInits().front(); !matchPattern(init, m_AnyZeroFloat()))
            total = b.addNumbers(widener.vectorOf(init), total);
          widener.setVector(sum.getResult(0), total);
        }
      }
      return Values();
    };
    auto whole = [&] {
      for (int64_t column = 0; column < tile.columns(); column += along.lanes)
        finish(b.index(column), {}, {});
    };
    auto part = [&] {
      b.foldVectors(place.columnCount, tile.lanes, !isMultipleOf(columns, tile.lanes), {}, finish);
    };
    // Of a loop that only copies, LLVM makes a call of `memcpy`, which is slow for so few bytes.
    bool onlyCopies = llvm::all_of(sum->getUsers(), llvm::IsaPred<tir::StoreOp>);
    if (isWhole)
      whole();
    else if (onlyCopies)
      b.when(b.less(place.columnCount, b.index(tile.columns())), part, whole);
    else
      part();
  });
}

} // namespace rx::schedule
