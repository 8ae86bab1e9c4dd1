#pragma once

#include "lib/Schedule/Loops/LoopBuilder.h"
#include "lib/Schedule/Tiles/Contraction.h"

namespace rx::schedule {

/// A part of a contraction's `b`: some columns, and a range of the first reduction axis. The last
/// one is counted in groups of steps.
struct Panel {
  Value firstColumn, columnCount;
  Value firstStep;
  /// For each reduction axis.
  Values stepCounts;
};

/// Evaluates a panel into `scratch[prefix..., k..., column]`, in whole vectors along both the last
/// reduction axis and the columns. `axes` maps the batch axes.
void packPanel(LoopBuilder &builder, const Contraction &contraction, Tile tile,
               const IRMapping &axes, const Panel &panel, Value scratch, ValueRange prefix = {});

/// Makes the contraction read `b` from `buffer`, in the layout of `Contraction::packedFactor`, with
/// `group` steps side by side.
void readPackedFactor(const Contraction &contraction, Value buffer, int64_t columns, int64_t group);

/// Packs all of `b` where `builder` points, for a contraction without batch axes that then runs
/// more than once. Does nothing unless `b` can be evaluated there.
void packAhead(LoopBuilder &builder, const Contraction &contraction, Tile tile);

} // namespace rx::schedule
