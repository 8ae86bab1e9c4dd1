#pragma once

#include "dialect/Relax/Relax.h"

namespace rx::schedule {

/// The ops of `function` whose results depend on weights and constants alone, and that are safe and
/// cheap enough to compute when the model is loaded, whether or not the program would reach them.
DenseSet<Operation *> findLoadTimeOps(relax::FuncOp function, SymbolTable &symbols);

} // namespace rx::schedule
