#ifndef RX_SYM_TD
#define RX_SYM_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "dialect/Sym/Interfaces.td"

def Sym_Dialect : Dialect {
  let name = "sym";
  let cppNamespace = "::rx::sym";
  let summary = "Symbolic dimensions";
  let description = [{
    A symbol is a non-negative 64-bit integer, named within one function. An expression is a
    polynomial over symbols, `floordiv`, `min`, `max` and `broadcast`, kept in a canonical form.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let usePropertiesForAttributes = 0;
}

def Sym_Expr : AttrDef<Sym_Dialect, "Expr"> {
  let mnemonic = "expr";
  let summary = "integer expression over symbols";
  let description = [{
    Written as `2*n + floordiv(h - 3, 2) + 1`, or `?` for an unknown value. Division by zero gives
    zero. `broadcast(n, m)` is the size that two axes broadcast to: zero if either is not positive,
    else the larger. Equal attributes have equal values; the converse is left to the prover.
  }];
  let parameters = (ins
    "::rx::sym::ExprKind":$kind,
    "int64_t":$value,
    "::mlir::StringAttr":$name,
    ArrayRefParameter<"ExprAttr">:$operands,
    "int64_t":$nodeCount);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    static Expr constant(::mlir::MLIRContext *context, int64_t value);
    static Expr symbol(::mlir::StringAttr name);
    static Expr unknown(::mlir::MLIRContext *context);
    /// What arithmetic gives once a number overflows or an expression outgrows its limit.
    static Expr invalid(::mlir::MLIRContext *context);

    bool isKnown() const { return getKind() < ExprKind::Unknown; }
    bool isSymbol() const { return getKind() == ExprKind::Symbol; }
    bool isConstant(int64_t value) const { return getConstant() == value; }
    std::optional<int64_t> getConstant() const;
  }];
}

def Sym_ExprArray : TypedArrayAttrBase<Sym_Expr, "array of expressions">;

def Sym_Dim : TypeDef<Sym_Dialect, "Dim", [DeclareTypeInterfaceMethods<Sym_SymbolicType>]> {
  let mnemonic = "dim";
  let summary = "64-bit integer whose value is a known expression";
  let parameters = (ins "::rx::sym::Expr":$expr);
  let builders = [TypeBuilderWithInferredContext<(ins "::rx::sym::Expr":$expr), [{
    return $_get(expr.getContext(), expr);
  }]>];
  let hasCustomAssemblyFormat = 1;
}

// Values of the symbols that an op names and that neither the signature nor its other operands do.
defvar Sym_SymbolOperands = Variadic<Sym_Dim>;
defvar Sym_UsingClause = "(`using` `(` $symbols^ `:` qualified(type($symbols)) `)`)?";

#endif
