#pragma once

#include "lib/Schedule/Loops/LoopBuilder.h"
#include "mlir/IR/IRMapping.h"

namespace rx::schedule {

/// The piece of a long vector axis that one task takes.
constexpr int64_t longestPiece = 2048;

/// An axis to cut into pieces of `length`, or to leave whole if that is zero.
struct Cut {
  BlockArgument axis;
  int64_t length;
};

/// One piece of a cut axis.
struct Piece {
  Value start, count;
  /// Whether its count may not be a whole number of vectors.
  bool hasTail;
};

struct SplitBlock {
  /// Over the axes that were not cut, and then the pieces.
  tir::BlockOp outer;
  /// From the former to `outer`'s.
  IRMapping axes;
  SmallVector<Piece, 2> pieces;
};

/// Makes an empty block to replace `block`, and leaves `builder` in it.
SplitBlock splitBlock(LoopBuilder &builder, tir::BlockOp block, ArrayRef<Cut> cuts, int64_t lanes);

} // namespace rx::schedule
