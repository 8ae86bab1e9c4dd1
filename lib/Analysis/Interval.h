// Bounds on integers that come from data, as masks and shifts give them.
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx {

struct Interval {
  int64_t least, greatest;
};

/// Of a scalar integer or index, taken as signed.
Interval boundsOf(Value value);

/// Whether those bounds keep an index below a constant `size`. With `usesExtents`, the axes of
/// blocks and reductions count as bounded by their constant extents.
bool isBoundedBy(Value index, sym::Expr size, bool usesExtents = false);

} // namespace rx
