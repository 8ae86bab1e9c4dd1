#include "lib/Schedule/Tiles/RowDots.h"

#include "lib/Schedule/Loops/BlockedSum.h"
#include "lib/Schedule/Loops/Widener.h"
#include "lib/Schedule/Tiles/Tiling.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rx::schedule {
namespace {

/// A core reads memory faster from several places at once.
constexpr int64_t dotColumns = 4;
constexpr int64_t fewestStreamed = 1 << 16, fewestDotVectors = 16;

Value addLanes(LoopBuilder &b, Value vector) {
  for (int64_t half = cast<VectorType>(vector.getType()).getNumElements() / 2; half; half /= 2) {
    auto part = [&](int64_t first) -> Value {
      return b.create<vector::ShuffleOp>(vector, vector,
                                         llvm::to_vector(llvm::seq(first, first + half)));
    };
    Value low = part(0), high = part(half);
    vector = b.create<arith::AddFOp>(low, high);
  }
  return b.create<vector::ExtractOp>(vector, 0);
}

struct RowDots {
  /// Places past the last row or column repeat that.
  void emit(Value firstRow, int64_t height, Value firstColumn) {
    auto rowExtents = llvm::map_to_vector(c.rowAxes, extentOf);
    SmallVector<IRMapping> rows(height, place.axes), columns(dotColumns, place.axes);
    for (auto [index, axes] : llvm::enumerate(rows)) {
      Value row = b.min(b.add(firstRow, index), b.add(place.rowCount, -1));
      axes.map(c.rowAxes, b.unflatten(b.add(place.firstRow, row), rowExtents));
    }
    for (auto [index, axes] : llvm::enumerate(columns)) {
      Value column = b.min(b.add(firstColumn, index), b.add(place.columnCount, -1));
      axes.map(c.column, b.add(place.firstColumn, column));
    }
    auto takeVector = [&](ValueRange round, ValueRange carried) {
      Value step = b.mul(round.front(), alongSteps.lanes);
      auto read = [&](const Slice &factor, const IRMapping &axes) {
        return Widener(b, alongSteps, axes, step, {}).widen(factor);
      };
      Values lhs(llvm::map_range(rows, [&](IRMapping &axes) { return read(c.a, axes); })), next;
      for (IRMapping &axes : columns) {
        prefetchNextColumns(axes, step);
        Value rhs = read(c.b, axes);
        for (Value row : lhs)
          next.push_back(b.create<vector::FMAOp>(row, rhs, carried[next.size()]));
      }
      return next;
    };
    Values zeros(height * dotColumns, b.zero(VectorType::get(alongSteps.lanes, c.elementType())));
    Values totals =
        foldSums(b, sym::floorDiv(steps, alongSteps.lanes), zeros,
                 llvm::SmallBitVector(zeros.size(), true), takeVector, mostStepsInBlock);
    for (auto [index, total] : llvm::enumerate(totals))
      b.create<tir::StoreOp>(
          addLanes(b, total), sums,
          Values{b.add(firstRow, index % height), b.add(firstColumn, index / height)});
  }

  void prefetchNextColumns(IRMapping axes, Value step) {
    tir::LoadOp load = c.b.getLoads().front();
    axes.map(alongSteps.axis, step);
    Values start(llvm::map_range(
        load.getIndices(), [&](Value index) { return Slice::of(index, c.block).clone(b, axes); }));
    Value offset = b.add(b.offsetOf(load.getBuffer(), start), b.index(steps * dotColumns));
    b.create<tir::PrefetchOp>(load.getBuffer(), offset, /*locality=*/2);
  }

  LoopBuilder &b;
  const TiledContraction &c;
  const TileEpilogue::Place &place;
  Value sums;
  LaneAnalysis alongSteps;
  sym::Expr steps = extentOf(c.reduce.getAxes().front());
};

} // namespace

bool streamsFactor(const TiledContraction &c) {
  if (c.reduce.getAxes().size() != 1 || c.isBatched() || !isa<FloatType>(c.elementType()))
    return false;
  std::optional<int64_t> steps = extentOf(c.reduce.getAxes().front()).getConstant(),
                         columns = extentOf(c.column).getConstant();
  auto load = c.storedFactor().getDefiningOp<tir::LoadOp>();
  return steps > 0 && columns >= fewestStreamed / *steps && load && c.b.getLoads().size() == 1 &&
         isa<BlockArgument>(load.getBuffer());
}

bool suitsRowDots(const TiledContraction &c, Tile tile) {
  if (!streamsFactor(c) || c.readsPanels(tile.columns()) || tile.columns() % dotColumns ||
      c.groupOf(tile) > 1)
    return false;
  LaneAnalysis alongSteps(c.reduce.getAxes().front(), tile.lanes);
  int64_t steps = extentOf(c.reduce.getAxes().front()).getValue();
  return steps % tile.lanes == 0 && steps >= fewestDotVectors * tile.lanes &&
         llvm::isPowerOf2_64(tile.lanes) && c.a.isDense(alongSteps) && c.b.isDense(alongSteps);
}

void takeRowDots(LoopBuilder &b, const TiledContraction &c, Tile tile,
                 const TileEpilogue::Place &place, Value sums) {
  RowDots dots{b, c, place, sums, LaneAnalysis(c.reduce.getAxes().front(), tile.lanes)};
  sym::Expr rows = volume(b.getContext(), llvm::map_to_vector(c.rowAxes, extentOf));
  // As many sums as a tile has.
  int64_t height = std::max<int64_t>(tile.rows * tile.vectors / dotColumns, 1);
  height = std::clamp<int64_t>(rows.getConstant().value_or(height), 1, height);
  // A last row by itself is spared the work of those that would repeat it.
  Value tiles = b.div(b.add(place.rowCount, height - 1 - (height > 1)), b.index(height));
  Value done = b.mul(tiles, height);
  b.forEach(b.ceilDiv(place.columnCount, b.index(dotColumns)), [&](Value group) {
    Value column = b.mul(group, dotColumns);
    b.forEach(tiles, [&](Value index) { dots.emit(b.mul(index, height), height, column); });
    if (height > 1)
      b.when(b.less(done, place.rowCount), [&] { dots.emit(done, 1, column); });
  });
}

} // namespace rx::schedule
