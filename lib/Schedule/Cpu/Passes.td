#ifndef RX_SCHEDULE_CPU_PASSES_TD
#define RX_SCHEDULE_CPU_PASSES_TD

include "mlir/Pass/PassBase.td"

defvar CpuOption = Option<"cpu", "cpu", "std::string", "\"native\"",
                          "The processor: native, or a name of LLVM's such as x86-64-v3">;

def PackWeights : Pass<"relax-pack-weights", "::mlir::ModuleOp"> {
  let summary = "Lays out the constant factor of each contraction in the order that its tiles read";
  let description = [{
    Where a `call_tir` multiplies by something that depends on weights and constants alone, a new
    kernel computes that factor as panels of one tile's width, and the contraction reads them.

    ```mlir
    %y = relax.call_tir @matmul(%x, %w)       // reads w[k, n]
    ```

    becomes

    ```mlir
    %p = relax.call_tir @pack(%w)
    %y = relax.call_tir @matmul_packed(%x, %p) // reads p[n / 64, k, n % 64]
    ```
  }];
  let options = [CpuOption];
}

def LiftToLoadTime : Pass<"relax-lift-to-load-time", "::mlir::ModuleOp"> {
  let summary = "Moves kernel calls on weights and constants to where they run only once";
  let description = [{
    Each such value that the rest of the program uses becomes the result of a private function marked
    `relax.at_load`. One that needs lifted parameters is computed by `f_transform_params` and handed
    to `f`, and one that no iteration changes moves out of its loop. Calls that can fail, whose result
    is far larger than their operands, or that decode packed integers, stay.
  }];
}

def ChooseSchedule : Pass<"tir-choose-schedule", "::mlir::ModuleOp"> {
  let summary = "Records a schedule for each block and reduction, as a `tir.schedule` hint";
  let description = [{
    The hints change no result and may be stripped or edited. One that is already there is kept.

    ```mlir
    tir.block [%i < m, %j < 384] attributes {tir.schedule = #tir.schedule<lanes = 16, rows = 6, vectors = 4, threads = 2>} { ... }
    ```
  }];
  let options = [
    CpuOption,
    Option<"threads", "threads", "unsigned", "1", "The number of threads to make enough tasks for">,
  ];
}

def ApplySchedule : Pass<"tir-apply-schedule", "::mlir::ModuleOp"> {
  let summary = "Turns blocks into tiled, vectorised and parallel loops, as their hints say";
  let description = [{
    Each primitive checks for itself that it is legal, and a hint that is not is dropped with a
    remark.
  }];
  let dependentDialects = ["::mlir::vector::VectorDialect"];
}

#endif
