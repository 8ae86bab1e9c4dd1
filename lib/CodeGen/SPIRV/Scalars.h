// `arith` and `math` in a shader, with the CPU's results where SPIR-V leaves them undefined.
// Values have the types that `codegen::lowerType` gives.
#pragma once

#include "lib/CodeGen/SPIRV/Spirv.h"

namespace rx::vulkan {

/// Null if Vulkan has no accurate form of the op.
Id emitScalar(Spirv &spirv, Operation *op, ArrayRef<Id> operands);

} // namespace rx::vulkan
