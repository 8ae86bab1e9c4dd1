#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

/// Erases the ops under `root` that are unused and have no effect, and the results of dataflow
/// regions and branches that are unused.
void eraseDeadOps(Operation *root);

/// Erases the private functions and kernels that no public one can reach, among those for which
/// `mayErase` holds.
void eraseUnreachableFunctions(ModuleOp module, function_ref<bool(Operation *)> mayErase);

} // namespace rx
