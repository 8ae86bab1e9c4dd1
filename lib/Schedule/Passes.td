#ifndef RX_SCHEDULE_PASSES_TD
#define RX_SCHEDULE_PASSES_TD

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
  let summary = "Moves kernel calls on weights and constants into functions that run once, at load";
  let description = [{
    Each such value that the rest of the program uses becomes the result of a private function marked
    `relax.at_load`. Calls that can fail, or whose result is far larger than their operands, stay.
  }];
}

def ChooseSchedule : Pass<"tir-choose-schedule", "::mlir::ModuleOp"> {
  let summary = "Records a schedule for each block and reduction, as a `tir.schedule` hint";
  let description = [{
    The hints change no result and may be stripped or edited. One that is already there is kept.

    ```mlir
    tir.block [%i < m, %j < 384] attributes {tir.schedule = {lanes = 16, rows = 6, vectors = 4, threads = 2}} { ... }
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

def WidenSums : Pass<"tir-widen-sums", "::mlir::ModuleOp"> {
  let summary = "Takes each sum of `float16` or `bfloat16` in `float32`, and rounds it once";
  let description = [{
    In its own type such a sum stops growing at 2,048 or 256 times its terms. Before:
    `tir.reduce ... carry(%acc = %zero : f16)`. After: the same over `f32`, with `arith.extf` on each
    term and `arith.truncf` on the result.
  }];
}

def BlockSums : Pass<"tir-block-sums", "::mlir::ModuleOp"> {
  let summary = "Takes each long sum of floats in blocks, so that its error does not grow with its length";
  let description = [{
    A `tir.reduce` that may add more than 64 terms becomes a loop over blocks of 32. Each block is
    summed by itself and joins the total as in Kahan's summation. `tir-apply-schedule` does the same
    to the reductions that it turns into vectors, and this pass takes those that are left.
  }];
}

def ReplayTrace : Pass<"tir-replay-trace", "::mlir::ModuleOp"> {
  let summary = "Applies the trace of a `tir.Schedule`, which is a script of the transform dialect";
  let description = [{
    ```mlir
    module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%module: !transform.any_op {transform.readonly}) {
        %block = transform.tir.get_block(%module) {kernel = "main", name = "B"}
        %i = transform.tir.get_loops(%block)
        %outer, %inner = transform.tir.split(%i) {factors = array<i64: 0, 16>}
        transform.tir.vectorize(%inner)
        transform.yield
      }
    }
    ```
  }];
  let options = [Option<"trace", "trace", "std::string", "\"\"", "The file that holds the script">];
}

#endif
