#pragma once

#include "lib/CodeGen/Cpu.h"
#include "mlir/IR/BuiltinOps.h"

namespace rx::codegen {

/// Optimises what `relax-lower-to-llvm` made, and returns it as a position-independent ELF object.
mlir::FailureOr<std::string> emitObjectFile(mlir::ModuleOp module, const Cpu &cpu);

} // namespace rx::codegen
