// A contraction whose sum nests: integers within a block, and floats across blocks.
//
//   sum over block of f(block, row, column,
//                       sum over round, step < 4 of a[row, block, 4 * round + step] * code)
//
// `code` is a byte that is computed from buffers `[n / columns, block, ..., 4 * (n % columns) +
// step]`. So one vector of them holds a round of several columns, as a `tir.dot` takes it.
#pragma once

#include "lib/Analysis/Interval.h"
#include "lib/Schedule/Tiles/TiledContraction.h"

namespace rx::schedule {

constexpr int64_t stepsInRound = 4;

/// Its `reduce` is the inner sum.
struct BlockContraction : Contraction {
  /// With `pairs`, two products at a time are summed in 16 bits, for want of a better instruction.
  static Tile chooseTile(const Cpu &cpu);
  /// Missing unless the block has this form, with panels as wide as the tile.
  static std::optional<BlockContraction> match(tir::BlockOp block, Tile tile);

  bool hasUnsignedCodes() const { return isa<arith::ExtUIOp>(b.value.getDefiningOp()); }
  /// How many rounds may be summed in 16 bits. Zero if they are not.
  int64_t countNarrowRounds() const;
  const DotInstruction *findInstruction(const Cpu &cpu) const;

  Tile tile;
  mutable tir::ReduceOp blocks;
  /// The bytes that `a` and `b` widen.
  Slice activation, code;
  /// The floats that depend on the column and the block alone.
  SmallVector<Slice, 2> scales;
  /// The sum after a block, from those, the sum before it and the result of `reduce`.
  Slice update;
  /// The buffers that are read by row. The row axes come first in each, but for axes of one point.
  SmallVector<std::pair<Value, size_t>> rowBuffers;
};

/// Computes it in register tiles. Returns a block over its independent pieces.
tir::BlockOp tensorize(const BlockContraction &contraction, int64_t threads);

} // namespace rx::schedule
