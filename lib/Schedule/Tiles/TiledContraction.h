// A contraction as the CPU's register tiles see it.
#pragma once

#include "dialect/TIR/Hint.h"
#include "lib/Analysis/Contraction.h"
#include "lib/Target/DotInstructions.h"

namespace rx::schedule {

/// On a block with a hint for tiles: its sums are to be taken in the processor's unit for matrices.
constexpr StringLiteral matricesAttrName = "tir.schedule.matrices";

/// The accumulators that stay in registers: `rows` by `vectors` vectors of `lanes`.
struct Tile {
  static Tile of(const tir::Hint &hint);
  /// Asks for its rows, vectors, lanes and pairs.
  void requestIn(tir::Hint &hint) const;

  int64_t rows, vectors, lanes;
  /// Whether a `b` of 16 bits that is packed at run time gets two steps side by side, and whether
  /// products of bytes are added two at a time, in 16 bits.
  bool pairs = false;
  /// The steps in a block of the reduction, the rows in a chunk and the panels in an N block. Zero
  /// leaves each to `Tiling`.
  int64_t steps = 0, chunk = 0, panels = 0;

  int64_t columns() const { return vectors * lanes; }
};

/// A block that computes an epilogue of one contraction.
struct TiledContraction : Contraction {
  static std::optional<TiledContraction> match(tir::BlockOp block);
  /// Why a contraction cannot be tiled at all; empty if it can.
  static StringRef findObstacle(const Contraction &contraction);

  Tile chooseTile(const Cpu &cpu) const;
  /// Whether the epilogue and `b` have vector forms.
  bool canTile(Tile tile) const;

  /// `b`, or the narrower value that it is converted from.
  Value storedFactor() const;
  /// Converts a scalar or a vector of the stored factor's type as `b` does.
  Value widen(OpBuilder &builder, Value stored) const;

  /// The kinds of `a` and `b`, if a `tir.dot` could take several steps of them at once. Then `a`
  /// widens a load that runs along the last reduction axis.
  std::optional<std::pair<Lane, Lane>> findDotLanes() const;
  /// Null if the processor has none for these factors.
  const DotInstruction *findInstruction(const Cpu &cpu) const;
  /// Why factors with such lanes do not go to the unit for matrices; empty if they do.
  StringRef findMatrixObstacle(const Cpu &cpu) const;
  int64_t stepsAtOnce() const { return findDotLanes() ? stepsIn(findDotLanes()->first) : 1; }
  int64_t stepsAtOnce(const Cpu &cpu) const { return findInstruction(cpu) ? stepsAtOnce() : 1; }
  /// How many steps lie side by side where `b` is packed at run time.
  int64_t groupOf(Tile tile) const { return tile.pairs && stepsAtOnce() == 2 ? 2 : 1; }

  /// The load that the stored factor is, if that reads `[..., n / columns, k..., n % columns]`, or
  /// with `g` steps at once `[..., n / columns, ..., k / g, g * (n % columns) + k % g]`.
  tir::LoadOp packedFactor(int64_t columns) const;
  /// Whether `b` is instead computed from buffers that each end in `n % columns`, and so can be
  /// read in whole vectors.
  bool decodesPackedFields(int64_t columns) const;
  /// Whether `b` lies in panels already, in either way.
  bool readsPanels(int64_t columns) const;
};

/// Whether a load is the same in all columns, or ends in `n % columns`. Past the last column, a
/// vector of it then reads padding.
bool readsWithinPanels(tir::LoadOp load, BlockArgument column, int64_t columns);

/// Computes a contraction in register tiles. Returns a block over its independent pieces.
tir::BlockOp tensorize(const TiledContraction &contraction, Tile tile, int64_t threads);

} // namespace rx::schedule
