#ifndef RX_VULKAN_PASSES_TD
#define RX_VULKAN_PASSES_TD

include "mlir/Pass/PassBase.td"

def AssignKernels : Pass<"relax-assign-kernels", "::mlir::ModuleOp"> {
  let summary = "Chooses the kernels that become Vulkan shaders";
  let description = [{
    A call whose arrays are on a Vulkan device gets a copy of its kernel marked `tir.vulkan`, and is an
    error if the device cannot run it. With `device`, so does each call that names no device; one that
    the device cannot run stays on the CPU, with a remark. So does, silently, what runs at load time.
  }];
  let dependentDialects = ["::mlir::vector::VectorDialect"];
  let options = [
    Option<"device", "device", "int", "-1", "The index of the device for what is unplaced, if any">,
    Option<"features", "features", "unsigned", "7", "A sum of 1 for 8-bit types, 2 for 16-bit, 4 for float64 and 8 for rounding to float16">,
    Option<"buffers", "buffers", "unsigned", "64", "The device's maxPerStageDescriptorStorageBuffers">,
    Option<"invocations", "invocations", "unsigned", "128", "Its maxComputeWorkGroupInvocations">,
    Option<"sharedBytes", "shared-bytes", "unsigned", "16384", "Its maxComputeSharedMemorySize">,
    Option<"cores", "cores", "unsigned", "32", "Its number of multiprocessors or compute units">,
    Option<"subgroup", "subgroup", "unsigned", "0", "The size of its subgroups, if they are to be used">,
    Option<"matrix", "matrix", "unsigned", "0", "The side of its cooperative matrices, if they are to be used">,
    Option<"schedule", "schedule", "bool", "true", "Use tiles and workgroup reductions">];
}

#endif
