#ifndef RX_CODEGEN_PASSES_TD
#define RX_CODEGEN_PASSES_TD

include "mlir/Pass/PassBase.td"

def CheckLowerable : Pass<"relax-check-lowerable", "::mlir::ModuleOp"> {
  let summary = "Refuses, by name, whatever the CPU back end cannot generate code for";
  let description = [{
    The contract of `relax-lower-to-llvm`. It names each operator, `call_tir` or device hint that an
    earlier pass should have removed, each device with no back end, each external kernel that C cannot
    define, each function-typed value and each op or type that a kernel may not hold. It changes
    nothing.
  }];
}

def LowerToLLVM : Pass<"relax-lower-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Turns functions and kernels into the LLVM dialect";
  let description = [{
    A Relax function becomes calls of the runtime on reference-counted values, and a kernel becomes
    plain loops over pointers. Every check returns a status. The module gains a `llvm.relax_interface`
    attribute, which describes its entry points, weights and foreign calls in JSON.

    A module that is lowered already, or that `relax-check-lowerable` would refuse, is left as it is.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::arith::ArithDialect",
                           "::mlir::vector::VectorDialect"];
}

#endif
