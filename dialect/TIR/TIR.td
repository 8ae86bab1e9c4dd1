#ifndef RX_TIR_TD
#define RX_TIR_TD

include "dialect/Sym/Sym.td"
include "mlir/IR/EnumAttr.td"

def TIR_Dialect : Dialect {
  let name = "tir";
  let cppNamespace = "::rx::tir";
  let summary = "Kernels: loops over buffers";
  let description = [{
    Arithmetic is left to `arith`, `math` and `vector`, and branches to `scf.if`. Element types are
    `i1` (bool, stored as a byte), `i8` to `i64` (signed), `ui8` to `ui64`, `f16`, `bf16`, `f32` and
    `f64`. Values in a kernel are signless, as `arith` wants them.
  }];
  let dependentDialects = ["::rx::sym::SymDialect", "::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let usePropertiesForAttributes = 0;
}

def TIR_Access : I32EnumAttr<"Access", "what a function does to a parameter", [
    I32EnumAttrCase<"Read", 0, "read">,
    I32EnumAttrCase<"Out", 1, "out">,
    I32EnumAttrCase<"InOut", 2, "inout">]> {
  let cppNamespace = "::rx::tir";
  let genSpecializedAttr = 0;
}
def TIR_AccessAttr : EnumAttr<TIR_Dialect, TIR_Access, "access"> {
  let assemblyFormat = "`<` $value `>`";
}
// One mode for each parameter. What is not a buffer is `read`.
def TIR_AccessArray : TypedArrayAttrBase<TIR_AccessAttr, "array of access modes">;

def TIR_ScheduleAttr : AttrDef<TIR_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "How a block or a reduction is to be scheduled";
  let description = [{
    A policy such as `tir-choose-schedule` writes it under the name `tir.schedule`, and the primitives
    read it. It changes no result beyond rounding. An entry that is left out is zero, which means no.

    ```mlir
    tir.block [%i < m, %j < 384] attributes {tir.schedule = #tir.schedule<lanes = 8, rows = 6, vectors = 2>} { ... }
    ```
  }];
  let parameters = (ins "::rx::tir::Hint":$hint);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def TIR_Buffer : TypeDef<TIR_Dialect, "Buffer", [
    DeclareTypeInterfaceMethods<Sym_SymbolicType>, DeclareTypeInterfaceMethods<Sym_ArrayType>]> {
  let mnemonic = "buffer";
  let summary = "buffer";
  let description = [{
    Mutable, dense, row-major memory of a known shape: `!tir.buffer<[n, 4], f32>`. A device may follow
    the element type. A buffer is never returned, yielded or put in a tuple, so each one can be traced
    to a parameter or an allocation.
  }];
  let parameters = (ins ArrayRefParameter<"::rx::sym::Expr">:$shape, "::mlir::Type":$elementType,
                        "::mlir::Attribute":$device);
  let builders = [TypeBuilderWithInferredContext<
    (ins "::llvm::ArrayRef<::rx::sym::Expr>":$shape, "::mlir::Type":$elementType,
         CArg<"::mlir::Attribute", "{}">:$device), [{
    return $_get(elementType.getContext(), shape, elementType, device);
  }]>];
  let skipDefaultBuilders = 1;
  let hasCustomAssemblyFormat = 1;
}

#endif
