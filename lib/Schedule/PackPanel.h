#pragma once

#include "lib/Schedule/Contraction.h"
#include "lib/Schedule/LoopBuilder.h"

namespace rx::schedule {

/// A part of a contraction's `b`: some columns, and a range of the first reduction axis.
struct Panel {
  Value firstColumn, columnCount;
  Value firstStep;
  /// For each reduction axis.
  Values stepCounts;
};

/// Evaluates a panel into `scratch[k..., column]`, in whole vectors along both the last reduction
/// axis and the columns. `axes` maps the batch axes.
void packPanel(LoopBuilder &builder, const Contraction &contraction, int64_t lanes,
               const IRMapping &axes, const Panel &panel, Value scratch);

} // namespace rx::schedule
