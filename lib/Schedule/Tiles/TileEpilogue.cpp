#include "lib/Schedule/Tiles/TileEpilogue.h"

#include "lib/Schedule/Loops/Widener.h"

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

void TileEpilogue::forEachRow(const Place &place, function_ref<void(Value, IRMapping &)> body) {
  auto extents = llvm::map_to_vector(c.rowAxes, extentOf);
  b.forEach(place.rowCount, [&](Value row) {
    IRMapping mapping = place.axes;
    mapping.map(c.rowAxes, b.unflatten(b.add(place.firstRow, row), extents));
    body(row, mapping);
  });
}

void TileEpilogue::prefetch(const Place &place) {
  if (distantAccesses.empty())
    return;
  forEachRow(place, [&](Value, IRMapping &mapping) {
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
  forEachRow(place, [&](Value row, IRMapping &mapping) {
    auto finish = [&](Value column, Value mask, ValueRange) {
      Widener widener(b, along, mapping, b.add(place.firstColumn, column), mask);
      for (Operation &op : c.block.getBody()->without_terminator()) {
        if (&op != sum) {
          widener.widen(&op);
          continue;
        }
        Value total = b.loadVector(sums, {b.add(firstSum, row), column}, along.lanes);
        if (Value init = sum.getInits().front(); !matchPattern(init, m_AnyZeroFloat()))
          total = b.addNumbers(widener.vectorOf(init), total);
        widener.setVector(sum.getResult(0), total);
      }
      return Values();
    };
    if (!isWhole)
      b.foldVectors(place.columnCount, tile.lanes, !isMultipleOf(columns, tile.lanes), {}, finish);
    else
      for (int64_t column = 0; column < tile.columns(); column += along.lanes)
        finish(b.index(column), {}, {});
  });
}

} // namespace rx::schedule
