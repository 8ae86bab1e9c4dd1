#ifndef RX_LEGALIZE_PASSES_TD
#define RX_LEGALIZE_PASSES_TD

include "mlir/Pass/PassBase.td"

def LegalizeOps : Pass<"relax-legalize-ops", "::mlir::ModuleOp"> {
  let summary = "Replaces each operator by a kernel and a `call_tir`";
  let description = [{
    What the operator needs of its sizes and could not be proved becomes a `sym.check` before the
    call. `expand_dims` and `squeeze` become `reshape`, which is a view and needs no kernel. An
    operator on a tensor of unknown rank is left alone.
  }];
  let dependentDialects = ["::rx::relax::RelaxDialect"];
}

#endif
