#ifndef RX_SCHEDULE_SUMS_PASSES_TD
#define RX_SCHEDULE_SUMS_PASSES_TD

include "mlir/Pass/PassBase.td"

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

#endif
