#pragma once

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace rx::codegen {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "lib/CodeGen/LLVM/Passes.h.inc"

/// Calls `refuse` for each op that code generation cannot handle.
void findUnlowerable(mlir::ModuleOp module,
                     llvm::function_ref<void(mlir::Operation *, const llvm::Twine &)> refuse);

} // namespace rx::codegen
