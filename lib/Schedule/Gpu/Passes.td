#ifndef RX_SCHEDULE_GPU_PASSES_TD
#define RX_SCHEDULE_GPU_PASSES_TD

include "mlir/Pass/PassBase.td"

def ChooseGpuSchedule : Pass<"tir-choose-gpu-schedule", "::mlir::ModuleOp"> {
  let summary = "Records how workgroups share the blocks of each Vulkan kernel, as a `tir.schedule` hint";
  let description = [{
    A contraction gets tiles: `invocations` that each keep `rows` by `vectors` sums, `lanes` of them
    side by side, and stage so many `steps` in shared memory. A long reduction gets `invocations`
    alone. A block without a hint has one invocation for each point. A hint that is there is kept.
  }];
}

def ApplyGpuSchedule : Pass<"tir-apply-gpu-schedule", "::mlir::ModuleOp"> {
  let summary = "Turns those hints into loops that are bound to workgroups and their invocations";
  let description = [{
    The result is what `bind` and `cache_read` of a `tir.Schedule` make, and means the same on a CPU.

    ```mlir
    tir.for parallel %group < %points attributes {pragma_thread_binding = "blockIdx.x"} {
      %partial = tir.alloc : !tir.buffer<[64], f32>
      tir.for parallel %own < %c64 attributes {pragma_thread_binding = "threadIdx.x"} { ... }
      ...
    }
    ```
  }];
}

#endif
