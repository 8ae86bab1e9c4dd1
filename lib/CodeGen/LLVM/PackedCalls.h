// Packed calls that name a public kernel of their own module, as TVM lets them.
#pragma once

#include "dialect/Relax/Relax.h"

namespace rx::codegen {

/// Whether a value is a buffer that its function may write.
bool isWritable(Value value);
/// The kernel that `op` calls, if it is a packed call. Null if it calls a registered function.
tir::PrimFuncOp findPackedKernel(Operation *op, const SymbolTable &symbols);
/// Why that call cannot be made; empty if it can. Types and sizes are checked when it runs.
std::string findPackedProblem(Operation *op, tir::PrimFuncOp kernel);

} // namespace rx::codegen
