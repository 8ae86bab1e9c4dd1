#ifndef RX_VULKAN_PASSES_TD
#define RX_VULKAN_PASSES_TD

include "mlir/Pass/PassBase.td"

def AssignKernels : Pass<"relax-assign-kernels", "::mlir::ModuleOp"> {
  let summary = "Chooses the kernels that become Vulkan shaders";
  let description = [{
    A call whose arrays are on a Vulkan device gets a copy of its kernel marked `tir.vulkan`, and is an
    error if the device cannot run it. With `device`, so does each call that names no device; one that
    the device cannot run stays on the CPU, with a remark.
  }];
  let options = [
    Option<"device", "device", "int", "-1", "The index of the device for what is unplaced, if any">,
    Option<"features", "features", "unsigned", "7", "A sum of 1 for 8-bit types, 2 for 16-bit and 4 for float64">,
    Option<"buffers", "buffers", "unsigned", "64", "The device's maxPerStageDescriptorStorageBuffers">,
    Option<"schedule", "schedule", "bool", "true", "Use tiles and workgroup reductions">];
}

#endif
