// Shaders for loops that the user has bound to workgroups and their invocations.
#pragma once

#include "lib/CodeGen/SPIRV/ShaderEmitter.h"

namespace rx::vulkan {

/// `root` is directly in its kernel.
void emitBoundLoops(ShaderEmitter &b, tir::ForOp root);

} // namespace rx::vulkan
