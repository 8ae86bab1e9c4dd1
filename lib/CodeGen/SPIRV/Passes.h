#pragma once

#include "dialect/Relax/Relax.h"
#include "mlir/Pass/Pass.h"

namespace rx::vulkan {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "lib/CodeGen/SPIRV/Passes.h.inc"

/// The device of an array; null for any other type, and for an array that is unplaced.
relax::VDeviceAttr deviceOf(Type type);
inline bool isVulkan(relax::VDeviceAttr device) { return device && device.getKind() == "vulkan"; }
/// The indices of the devices that the module's kernels run on or its transfers go to.
SetVector<int64_t> devicesUsedBy(ModuleOp module);

} // namespace rx::vulkan
