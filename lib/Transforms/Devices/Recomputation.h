#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

/// Finds the pure ops that no tensor ties to a device, since they start from constants, sizes or
/// foreign results. If one value of theirs is needed on two devices, as happens once equal ops have
/// been merged, each user gets a computation of its own. Returns whether anything was repeated.
bool recomputeForEachDevice(ModuleOp module);

} // namespace rx
