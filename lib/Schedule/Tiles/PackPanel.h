#pragma once

#include "lib/Schedule/Loops/LoopBuilder.h"
#include "lib/Schedule/Tiles/TiledContraction.h"

namespace rx::schedule {

/// A part of a contraction's `b`: some columns, and a range of the first reduction axis. The last
/// one is counted in groups of steps.
struct Panel {
  Value firstColumn, columnCount;
  Value firstStep;
  /// For each reduction axis.
  Values stepCounts;
  /// Whether the first step is a multiple of `decodedSteps`.
  bool startsAtRound = false;
};

/// What a panel holds: a value for each of some steps and columns.
struct PanelSource {
  Slice factor;
  SmallVector<BlockArgument> steps;
  BlockArgument column;
  /// With a `group` of two, neighbouring steps lie side by side.
  int64_t lanes, group = 1;

  static PanelSource of(const TiledContraction &contraction, Tile tile);
};

/// Evaluates a panel into `scratch[prefix..., k..., column]`, in whole vectors along both the last
/// step and the columns. `axes` maps the other axes. Bools may be stored as wider integers.
void packPanel(LoopBuilder &builder, const PanelSource &source, const IRMapping &axes,
               const Panel &panel, Value scratch, ValueRange prefix = {});

/// Makes the contraction read `b` from `buffer`, in the layout of `TiledContraction::packedFactor`,
/// with `group` steps side by side.
void readPackedFactor(const TiledContraction &contraction, Value buffer, int64_t columns,
                      int64_t group);

/// Makes the contraction multiply by another `b`, and erases what computed the old one.
void replaceFactor(const Contraction &contraction, Value factor);

/// Packs all of `b` where `builder` points, for a contraction without batch axes that then runs
/// more than once. Does nothing unless `b` can be evaluated there.
void packAhead(LoopBuilder &builder, const TiledContraction &contraction, Tile tile);

} // namespace rx::schedule
