#pragma once

#include "dialect/Relax/Relax.h"
#include "llvm/Support/JSON.h"

namespace rx::codegen {

/// For each kernel that has a body, in the order of their first calls: the notes on it and on them.
llvm::json::Array explainKernels(ModuleOp module);

} // namespace rx::codegen
