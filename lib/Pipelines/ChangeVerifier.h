// Most passes change few functions, or none, and verifying all after each takes longer than they
// do.
#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace rx {

/// Verifies what has changed in a module since it was last seen to be valid.
class ChangeVerifier {
public:
  /// The first time, all counts as changed.
  mlir::LogicalResult verify(mlir::ModuleOp module);

private:
  /// Of each op in the module, with all that it holds.
  llvm::DenseMap<mlir::Operation *, llvm::hash_code> contents;
  /// Of the module and the ops in it, without their bodies.
  llvm::hash_code signatures{0};
};

} // namespace rx
