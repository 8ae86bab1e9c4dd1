#ifndef RX_SYM_INTERFACES_TD
#define RX_SYM_INTERFACES_TD

include "mlir/IR/OpBase.td"

def Sym_SymbolicType : TypeInterface<"SymbolicType"> {
  let cppNamespace = "::rx::sym";
  let description = "A type that holds a list of expressions: a tensor, buffer, shape or dimension.";
  let methods = [
    InterfaceMethod<"Whether the length of the list is known.", "bool", "hasRank">,
    InterfaceMethod<"The list; empty without a rank.", "::llvm::ArrayRef<::rx::sym::Expr>", "getDims">,
    InterfaceMethod<"This type with another list.", "::mlir::Type", "withDims",
                    (ins "::llvm::ArrayRef<::rx::sym::Expr>":$dims)>,
  ];
}

def Sym_ArrayType : TypeInterface<"ArrayType", [Sym_SymbolicType]> {
  let cppNamespace = "::rx::sym";
  let description = "Dense row-major elements, on a device or not yet placed: a tensor or a buffer.";
  let methods = [
    InterfaceMethod<"The element type.", "::mlir::Type", "getDType">,
    InterfaceMethod<"The device; null if unplaced.", "::mlir::Attribute", "getPlacement">,
    InterfaceMethod<"This type on another device, or unplaced.", "::mlir::Type", "withPlacement",
                    (ins "::mlir::Attribute":$device)>,
  ];
}

def Sym_NamesSymbols : OpInterface<"NamesSymbols"> {
  let cppNamespace = "::rx::sym";
  let description = [{
    An op whose types or attributes may name symbols that its ordinary operands do not. It takes
    their values as extra operands, so that every pass sees the dependence.
  }];
  let methods = [
    InterfaceMethod<"The extra operands.", "::mlir::MutableOperandRange", "getSymbolsMutable">,
  ];
}

#endif
