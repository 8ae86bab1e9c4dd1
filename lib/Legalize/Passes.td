#ifndef RX_LEGALIZE_PASSES_TD
#define RX_LEGALIZE_PASSES_TD

include "mlir/Pass/PassBase.td"

def Decompose : Pass<"relax-decompose", "::mlir::ModuleOp"> {
  let summary = "Replaces each composite by the ops that define it";
  let description = [{
    Before: `composite "relax.clip"(%x, %low, %high)`. After: `minimum(maximum(%x, %low), %high)`.
    One that `relax-legalize-ops` has a kernel for stays, unless `all` is given.
  }];
  let options = [Option<"all", "all", "bool", "false", "Leave no composite">];
}

def LegalizeOps : Pass<"relax-legalize-ops", "::mlir::ModuleOp"> {
  let summary = "Replaces each operator by a kernel and a `call_tir`";
  let description = [{
    What the operator needs of its sizes and could not be proved becomes a `sym.check` before the
    call. `expand_dims` and `squeeze` become `reshape`, which is a view and needs no kernel. An
    operator on a tensor of unknown rank is left alone. Composites are first decomposed. Each kernel
    names its operator in a `relax.operator` attribute, for `relax-raise-kernels`.
  }];
  let dependentDialects = ["::rx::relax::RelaxDialect"];
}

#endif
