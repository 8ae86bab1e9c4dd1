// The one registry of dialects, passes and pipelines, for the tools and for Python.
#pragma once

#include "mlir/IR/DialectRegistry.h"

namespace rx {

/// Adds every dialect that a module may hold at any stage.
void registerDialects(mlir::DialectRegistry &registry);

/// Registers our passes and pipelines, and the upstream passes that we support. Idempotent.
void registerPasses();

} // namespace rx
