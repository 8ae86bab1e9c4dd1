// Recognising a sum of products by its structure, whatever operator or TE it came from.
#pragma once

#include "lib/Analysis/Slice.h"

namespace rx {
class Cpu;
}

namespace rx::schedule {

/// The accumulators that stay in registers: `rows` by `vectors` vectors of `lanes`.
struct Tile {
  int64_t rows, vectors, lanes;
  /// Whether a `b` of 16 bits that is packed at run time gets two steps side by side.
  bool pairs = false;
  int64_t columns() const { return vectors * lanes; }
};

/// A block that computes `epilogue(sum over k of a[batch, m, k] * b[batch, k, n])`.
struct Contraction {
  static std::optional<Contraction> match(tir::BlockOp block);

  sym::Expr extentOf(BlockArgument axis) const;
  Type elementType() const { return b.value.getType(); }
  Tile chooseTile(const Cpu &cpu) const;
  /// Whether the epilogue and `b` have vector forms.
  bool canTile(Tile tile) const;
  /// `b`, or the narrower value that it is converted from.
  Value storedFactor() const;
  /// Converts a scalar or a vector of the stored factor's type as `b` does.
  Value widen(OpBuilder &builder, Value stored) const;
  /// How many steps one instruction could take: two if both factors have 16 bits, and four if `a`
  /// has unsigned bytes and `b` signed ones. Then `a` widens a load that runs along the last
  /// reduction axis.
  int64_t stepsAtOnce() const;
  /// The same, or one if the processor has no such instruction.
  int64_t stepsAtOnce(const Cpu &cpu) const;
  /// How many steps lie side by side where `b` is packed at run time.
  int64_t groupOf(Tile tile) const { return tile.pairs && stepsAtOnce() == 2 ? 2 : 1; }
  /// The load that the stored factor is, if that reads `[..., n / columns, k..., n % columns]`, or
  /// with `g` steps at once `[..., n / columns, ..., k / g, g * (n % columns) + k % g]`.
  tir::LoadOp packedFactor(int64_t columns) const;

  mutable tir::BlockOp block;
  mutable tir::ReduceOp reduce;
  /// Only `b` depends on the column axis.
  Slice a, b;
  /// The axis along which the result is stored consecutively.
  BlockArgument column;
  /// The other axes: those that `b` does not depend on, and those that it does.
  SmallVector<BlockArgument> rowAxes, batchAxes;
};

/// Computes a contraction in register tiles. Returns a block over its independent pieces.
tir::BlockOp tensorize(const Contraction &contraction, Tile tile, int64_t threads);

} // namespace rx::schedule
