#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

/// A hash of a module or a function that is the same in every context and process, and for any two
/// between which `findDifference` finds none.
uint64_t stableHash(Operation *root);

} // namespace rx
