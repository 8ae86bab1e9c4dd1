// What a contraction's block does with its sums, such as a bias and an activation, for one tile.
#pragma once

#include "lib/Schedule/Loops/LoopBuilder.h"
#include "lib/Schedule/Tiles/TiledContraction.h"

namespace rx::schedule {

/// Whether a block converts floats to bytes, as a quantised layer does at the end of a long chain.
inline bool roundsToBytes(tir::BlockOp block) {
  return llvm::any_of(*block.getBody(), [](Operation &op) {
    return isa<arith::FPToSIOp, arith::FPToUIOp>(op) && op.getResult(0).getType().isInteger(8);
  });
}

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
  IRMapping axesOfRow(const Place &place, Value row);

  LoopBuilder &b;
  const Contraction &c;
  tir::ReduceOp sum;
  const Tile tile;
  /// The loads and stores that run along a row, at an address that follows from the axes. What is
  /// allocated inside a loop is in the cache already.
  SmallVector<Operation *> distantAccesses;
};

} // namespace rx::schedule
