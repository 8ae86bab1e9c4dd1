// What a contraction's block does with its sums, such as a bias and an activation, for one tile.
#pragma once

#include "lib/Schedule/Loops/LoopBuilder.h"
#include "lib/Schedule/Tiles/TiledContraction.h"

namespace rx::schedule {

class TileEpilogue {
public:
  struct Place {
    /// Has the batch axes.
    const IRMapping &axes;
    /// The row axes count as one.
    Value firstRow, rowCount, firstColumn, columnCount;
  };

  /// `sum` is the reduction that stands in the block itself.
  TileEpilogue(LoopBuilder &builder, const Contraction &contraction, tir::ReduceOp sum, Tile tile);

  /// A tile's rows lie far apart in the result and in a residual, where no hardware foresees them.
  void prefetch(const Place &place);
  /// The sums lie in rows of `sums`, from `firstSum` on.
  void emit(const Place &place, Value sums, Value firstSum);

  const LaneAnalysis alongColumns;

private:
  void forEachRow(const Place &place, function_ref<void(Value, IRMapping &)> body);

  LoopBuilder &b;
  const Contraction &c;
  tir::ReduceOp sum;
  const Tile tile;
  /// The loads and stores that run along a row, at an address that follows from the axes. What is
  /// allocated inside a loop is in the cache already.
  SmallVector<Operation *> distantAccesses;
};

} // namespace rx::schedule
