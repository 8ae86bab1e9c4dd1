#ifndef RX_RELAX_INTERFACES_TD
#define RX_RELAX_INTERFACES_TD

include "mlir/IR/OpBase.td"

def Relax_InFunction : NativeOpTrait<"InFunction"> { let cppNamespace = "::rx::relax"; }

def Relax_DerivesTypes : OpInterface<"DerivesTypes"> {
  let cppNamespace = "::rx::relax";
  let description = [{
    One function for each op gives its result types and the conditions on sizes that it needs. It
    serves to build the op, to verify it, to refine it and to check it at run time.
  }];
  let methods = [
    InterfaceMethod<"Fills in the derivation, or emits an error.", "::mlir::LogicalResult",
                    "deriveTypes", (ins "::rx::relax::Derivation &":$derivation)>,
    InterfaceMethod<"Checks the kinds of operands and attributes.", "::mlir::LogicalResult",
                    "verifyOperandKinds", (ins), "return $_op.verifyInvariantsImpl();">,
  ];
  let verifyWithRegions = 1;
  let verify = "return ::rx::relax::verifyDerivedTypes($_op);";
}

#endif
