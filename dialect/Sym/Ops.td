#ifndef RX_SYM_OPS_TD
#define RX_SYM_OPS_TD

include "dialect/Sym/Sym.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Sym_Status : Resource<"::rx::sym::StatusResource">;

def Sym_ValueOp : Op<Sym_Dialect, "value", [Pure, Sym_NamesSymbols]> {
  let summary = "The value of the expression in its result type";
  let description = [{
    It makes a size into a scalar, such as the argument of a kernel.

    ```mlir
    // %x = f32 [1, 2]
    !v = !relax.tensor<[n], f32>
    relax.func @main(%x: !v) -> !sym.dim<2*n + 1> {
      %y = sym.value : !sym.dim<2*n + 1>
      relax.return %y : !sym.dim<2*n + 1>
    }
    // %y = i64 5
    ```
  }];
  let arguments = (ins Sym_SymbolOperands:$symbols);
  let results = (outs Sym_Dim:$result);
  let assemblyFormat = !strconcat(
    Sym_UsingClause,
    " attr-dict `:` qualified(type($result))");
  let hasVerifier = 1;
}

def Sym_CheckOp : Op<Sym_Dialect, "check", [Sym_NamesSymbols, MemoryEffects<[MemWrite<Sym_Status>]>]> {
  let summary = "Fails the call unless two expressions are equal, or ordered";
  let description = [{
    The message alternates pieces of text with values.

    ```mlir
    !v = !relax.tensor<[n], f32>
    relax.func @main(%x: !v) -> !v {
      sym.check n <= 512 else "" [n] " tokens are too many"
      relax.return %x : !v
    }
    ```
  }];
  let arguments = (ins Sym_Expr:$lhs, UnitAttr:$at_most, Sym_Expr:$rhs, StrArrayAttr:$text,
                       Sym_ExprArray:$values, Sym_SymbolOperands:$symbols);
  let builders = [OpBuilder<(ins "const ::rx::sym::Condition &":$condition)>];
  let assemblyFormat = !strconcat(
    "custom<Relation>($lhs, $at_most, $rhs) `else` custom<Message>($text, $values) ",
    Sym_UsingClause,
    " attr-dict");
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
  let extraClassDeclaration = "::rx::sym::Condition getCondition();";
}

#endif
