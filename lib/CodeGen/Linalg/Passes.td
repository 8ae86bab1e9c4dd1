#ifndef RX_CODEGEN_LINALG_PASSES_TD
#define RX_CODEGEN_LINALG_PASSES_TD

include "mlir/Pass/PassBase.td"

def LowerToLinalg : Pass<"relax-lower-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Rewrites legalised functions in func, tensor, linalg, scf, arith and math";
  let description = [{
    It is the last step of `relax-to-linalg`. Kernels are inlined. A block that fills a buffer becomes
    a `linalg.generic`, with one more for each plain reduction in it, and other loops become `scf` on
    tensors. Tuples and shapes are flattened, and integers lose their sign. A weight is the result of
    a function without a body, whose attribute `relax.weight` names it. Run-time checks are dropped.

    Whatever else the module holds is an error that names it.
  }];
}

#endif
