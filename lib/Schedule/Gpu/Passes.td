#ifndef RX_SCHEDULE_GPU_PASSES_TD
#define RX_SCHEDULE_GPU_PASSES_TD

include "mlir/Pass/PassBase.td"

def OrderWeights : Pass<"relax-order-weights", "::mlir::ModuleOp"> {
  let summary = "Permutes each weight that a Vulkan kernel would read across memory";
  let description = [{
    A convolution's filters then lie side by side, as the invocations that read them do. The
    permutation is a kernel of its own, which `relax-lift-to-load-time` makes run once.
  }];
}

def ChooseGpuSchedule : Pass<"tir-choose-gpu-schedule", "::mlir::ModuleOp"> {
  let summary = "Records how workgroups share the blocks of each Vulkan kernel, as a `tir.schedule` hint";
  let description = [{
    A contraction gets tiles: `invocations` that each keep `rows` by `vectors` sums, `lanes` of them
    side by side, and stage so many `steps` in shared memory. With `split`, so many sets of them share
    the steps, and with `pairs` the counts are of subgroups and cooperative matrices. Attention gets
    the same, with `jam` features in each invocation. Where the sizes make fewer than `tasks` tiles, or
    have fewer than `chunk` rows, the hints in `tir.schedule.smaller` are tried in turn.

    A long reduction gets `invocations`, for `lanes` points or one. If that makes fewer than `tasks`
    workgroups, it goes in parts of `split` terms. Blocks with `merge` share a workgroup for each row.
    With `lanes` alone, an invocation has so many points, and without a hint one. A hint that is there
    is kept. The kernel's attribute `tir.vulkan_device` describes the device.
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
  let dependentDialects = ["::mlir::vector::VectorDialect"];
}

#endif
