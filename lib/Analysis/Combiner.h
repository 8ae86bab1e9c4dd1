// Which reductions may be folded in parts, and how the parts then come together.
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx {

/// The associative op that folds a term into the `index`th carried value, which has no other use.
Operation *findCombiner(tir::ReduceOp reduce, size_t index);

/// Whether it has a merge region, or a combiner for each carried value.
bool isMergeable(tir::ReduceOp reduce);

} // namespace rx
