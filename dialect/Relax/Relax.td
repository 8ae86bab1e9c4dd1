#ifndef RX_RELAX_TD
#define RX_RELAX_TD

include "dialect/Relax/Interfaces.td"
include "dialect/TIR/TIR.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Relax_Dialect : Dialect {
  let name = "relax";
  let cppNamespace = "::rx::relax";
  let summary = "Graphs of tensor operators";
  let description = [{
    A value is a tensor, a shape, a scalar (an element type, or `!sym.dim`), a builtin `tuple` of
    values, a function, an object or a `!tir.buffer`. All but buffers are immutable. A module lists
    its devices in its `relax.vdevices` attribute.
  }];
  let dependentDialects = ["::rx::sym::SymDialect", "::rx::tir::TIRDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let usePropertiesForAttributes = 0;
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral devicesAttrName = "relax.vdevices";
    /// A hint on a private, pure function without parameters: compute it once, at load time.
    static constexpr ::llvm::StringLiteral atLoadAttrName = "relax.at_load";

  private:
    void registerTypesAndAttributes();
    void registerOperators();

  public:
  }];
}

def Relax_VDevice : AttrDef<Relax_Dialect, "VDevice"> {
  let mnemonic = "vdevice";
  let summary = "device";
  let description = [{
    A target kind, an index among the devices of that kind, a memory scope (`global` unless given)
    and the target's options: `#relax.vdevice<cuda:0>`,
    `#relax.vdevice<cuda:1, "shared", {arch = "sm_90"}>`.
  }];
  let parameters = (ins "::mlir::StringAttr":$kind, "int64_t":$index, "::mlir::StringAttr":$scope,
                        "::mlir::DictionaryAttr":$options);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    /// `cuda:0`, or `cuda:0:shared` outside the global scope.
    std::string getShortName() const;
  }];
}

def Relax_Tensor : TypeDef<Relax_Dialect, "Tensor", [
    DeclareTypeInterfaceMethods<Sym_SymbolicType>, DeclareTypeInterfaceMethods<Sym_ArrayType>]> {
  let mnemonic = "tensor";
  let summary = "tensor";
  let description = [{
    `!relax.tensor<[n, 4*n + 1], f32>`; `[?, ?]` if only the rank is known, and `*` if not even that.
    A `#relax.vdevice` may follow the element type.
  }];
  let parameters = (ins "bool":$ranked, ArrayRefParameter<"::rx::sym::Expr">:$shape,
                        "::mlir::Type":$elementType, "::rx::relax::VDeviceAttr":$device);
  let builders = [TypeBuilderWithInferredContext<
    (ins "::llvm::ArrayRef<::rx::sym::Expr>":$shape, "::mlir::Type":$elementType,
         CArg<"::rx::relax::VDeviceAttr", "{}">:$device), [{
    return $_get(elementType.getContext(), true, shape, elementType, device);
  }]>];
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    static TensorType getUnranked(::mlir::Type elementType, VDeviceAttr device = {});
    int64_t getRank() const { return static_cast<int64_t>(getShape().size()); }
  }];
}

def Relax_Shape : TypeDef<Relax_Dialect, "Shape", [DeclareTypeInterfaceMethods<Sym_SymbolicType>]> {
  let mnemonic = "shape";
  let summary = "shape";
  let description = [{
    A list of 64-bit integers on the host: `!relax.shape<[n, ?, 4]>`, or `!relax.shape<*>`. They may be
    negative, as the bounds of a slice are.
  }];
  let parameters = (ins "bool":$ranked, ArrayRefParameter<"::rx::sym::Expr">:$values);
  let builders = [TypeBuilder<(ins "::llvm::ArrayRef<::rx::sym::Expr>":$values), [{
    return $_get($_ctxt, true, values);
  }]>];
  let hasCustomAssemblyFormat = 1;
}

def Relax_AnyTensor : TypeDef<Relax_Dialect, "AnyTensor", [
    DeclareTypeInterfaceMethods<Sym_SymbolicType>]> {
  let mnemonic = "any_tensor";
  let summary = "tensor of unknown dtype";
  let description = [{
    `!relax.any_tensor<[n, ?]>`, or `!relax.any_tensor<*>`. No operator takes one, until a
    `relax.dynamic_cast` has given it a dtype.
  }];
  let parameters = (ins "bool":$ranked, ArrayRefParameter<"::rx::sym::Expr">:$shape);
  let hasCustomAssemblyFormat = 1;
}

def Relax_Object : TypeDef<Relax_Dialect, "Object"> {
  let mnemonic = "object";
  let summary = "object";
  let description = [{
    Any value but a buffer, or something of the host's that only registered functions understand.
    Values become objects, and objects values, by `relax.dynamic_cast` alone.
  }];
}

def Relax_OwnSymbolScope : NativeTypeTrait<"OwnSymbolScope"> { let cppNamespace = "::rx::sym"; }

def Relax_Func : TypeDef<Relax_Dialect, "Func", [Relax_OwnSymbolScope]> {
  let mnemonic = "func";
  let summary = "function";
  let description = [{
    `!relax.func<impure (inout !tir.buffer<[n], f32>) -> tuple<>>`. Its symbols are its own.
  }];
  let parameters = (ins ArrayRefParameter<"::mlir::Type">:$parameters, "::mlir::ArrayAttr":$access,
                        "::mlir::Type":$result, "bool":$pure);
  let hasCustomAssemblyFormat = 1;
}

// An op's results are printed under the name in its location, which parsing puts back there.
class Relax_Op<string mnemonic, list<Trait> traits = []>
    : Op<Relax_Dialect, mnemonic, traits # [OpAsmOpInterface, Relax_InFunction]> {
  code members = "";
  let extraClassDeclaration = members # [{
    void getAsmResultNames(::mlir::OpAsmSetValueNameFn setName) { nameResults(*this, setName); }
  }];
}

// An op whose result types follow from its operands. They may be written less precisely.
class Relax_DerivedOp<string mnemonic, list<Trait> traits = []>
    : Relax_Op<mnemonic, traits # [DeclareOpInterfaceMethods<Relax_DerivesTypes>]>;

// `relax.add %a, %b {attributes} : A, B -> R`, or just `: R` where all the types are equal.
defvar Relax_ValueOpSyntax = [{
  ::mlir::ParseResult $cppClass::parse(::mlir::OpAsmParser &parser, ::mlir::OperationState &state) {
    return parseValueOp(parser, state);
  }
  void $cppClass::print(::mlir::OpAsmPrinter &printer) { printValueOp(printer, *this); }
}];

// A pure function of its operands, with one result.
class Relax_ValueOp<string mnemonic, list<Trait> traits = []>
    : Relax_DerivedOp<mnemonic, traits # [NoMemoryEffect]> {
  let results = (outs AnyType:$result);
  let hasCustomAssemblyFormat = 1;
  let extraClassDefinition = Relax_ValueOpSyntax;
}

#endif
