// What a module in the LLVM dialect says about itself.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace rx::codegen {

/// Its entry points, weights and foreign calls, in JSON.
constexpr llvm::StringLiteral interfaceAttrName = "llvm.relax_interface";
/// Its weights by name, each as a digest with the weight's type.
constexpr llvm::StringLiteral weightsAttrName = "llvm.relax_weights";

} // namespace rx::codegen
