#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace rx {

/// Like `module.clone()`, but stays linear once a function outgrows the processor's cache.
mlir::OwningOpRef<mlir::ModuleOp> cloneModule(mlir::ModuleOp module);

} // namespace rx
