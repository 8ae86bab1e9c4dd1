// The code of each kind of function.
#pragma once

#include "lib/CodeGen/LLVM/Library.h"

namespace rx::codegen {

void emitKernel(Library &library, tir::PrimFuncOp kernel);
void emitDispatches(Library &library, tir::PrimFuncOp kernel);
void emitExternal(Library &library, tir::PrimFuncOp kernel);
void emitGraph(Library &library, relax::FuncOp function);
/// The function through which the loader calls a public kernel or Relax function.
void emitEntryPoint(Library &library, FunctionOpInterface function);
/// The function that computes the load-time values.
void emitInitializer(Library &library);

} // namespace rx::codegen
