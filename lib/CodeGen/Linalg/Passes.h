#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace rx::upstream {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "lib/CodeGen/Linalg/Passes.h.inc"

/// The dialects that only this lowering needs. They are slow to load, so a context waits for it.
void registerDialects(mlir::DialectRegistry &registry);

} // namespace rx::upstream
