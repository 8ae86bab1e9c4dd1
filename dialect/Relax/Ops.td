// Functions, control flow, calls, constants and views. Tensor operators are in Operators.td.
#ifndef RX_RELAX_OPS_TD
#define RX_RELAX_OPS_TD

include "dialect/Relax/Relax.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/FunctionInterfaces.td"

// Printing, and whatever a foreign function does.
def Relax_World : Resource<"::rx::relax::WorldResource">;

def Relax_FuncOp : Op<Relax_Dialect, "func", [
    FunctionOpInterface, IsolatedFromAbove,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>]> {
  let summary = "A function with one result";
  let description = [{
    Pure unless marked `impure`: its caller sees no effect but the result, or a failure. It may write
    buffers that it allocated itself. Several results are a tuple, and none is `tuple<>`.

    The parameter types bind their symbols, and must determine them. A buffer parameter is `read`,
    `out` or `inout`.

    ```mlir
    // %x = f32 [1, 2]
    !v = !relax.tensor<[n], f32>
    relax.func @main(%x: !v) -> !v {
      %y = relax.add %x, %x : !v
      relax.return %y : !v
    }
    // %y = f32 [2, 4]
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<FunctionType>:$function_type,
                       TIR_AccessArray:$access, StrArrayAttr:$arg_names, UnitAttr:$impure,
                       OptionalAttr<StrAttr>:$sym_visibility,
                       OptionalAttr<DictArrayAttr>:$arg_attrs, OptionalAttr<DictArrayAttr>:$res_attrs);
  let regions = (region SizedRegion<1>:$body);
  // A private, pure function with an empty entry block.
  let builders = [OpBuilder<(ins "::llvm::StringRef":$name,
                                 "::llvm::ArrayRef<::rx::tir::Parameter>":$parameters,
                                 "::mlir::Type":$result)>];
  let skipDefaultBuilders = 1;
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::llvm::ArrayRef<::mlir::Type> getArgumentTypes() { return getFunctionType().getInputs(); }
    ::llvm::ArrayRef<::mlir::Type> getResultTypes() { return getFunctionType().getResults(); }
    ::mlir::Region *getCallableRegion() { return &getBody(); }
    ::mlir::Type getResultType() { return getFunctionType().getResult(0); }
    ::mlir::Value getReturnedValue() { return getBody().front().getTerminator()->getOperand(0); }
  }];
}

def Relax_ReturnOp : Op<Relax_Dialect, "return", [Pure, Terminator, HasParent<"FuncOp">]> {
  let summary = "Ends a function. The value's type may be more precise than the declared result";
  let description = [{
    It is the last op of every function, and has one operand. That is never a buffer.

    ```mlir
    // %x = f32 [1, 2]
    relax.func @main(%x: !relax.tensor<[n], f32>) -> !relax.tensor<[?], f32> {
      relax.return %x : !relax.tensor<[n], f32>
    }
    // %x = f32 [1, 2]
    ```
  }];
  let arguments = (ins AnyType:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Relax_YieldOp : Op<Relax_Dialect, "yield", [
    Pure, Terminator, ParentOneOf<["DataflowOp", "CompositeOp", "IfOp", "LoopOp"]>]> {
  let summary = "Ends a region with its values";
  let description = [{
    The values become the results of the op around it. In a loop, the first says whether to go on.
    None is a buffer.

    ```mlir
    // %x = f32 [1, 2]
    %y = relax.dataflow -> !relax.tensor<[2], f32> {
      %0 = relax.add %x, %x : !relax.tensor<[2], f32>
      %1 = relax.negative %0 : !relax.tensor<[2], f32>
      relax.yield %1 : !relax.tensor<[2], f32>
    }
    // %y = f32 [-2, -4]
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

class Relax_RegionOp<string mnemonic, list<Trait> traits = []>
    : Relax_DerivedOp<mnemonic, traits # [RecursiveMemoryEffects]> {
  let results = (outs Variadic<AnyType>:$results);
}

def Relax_DataflowOp : Relax_RegionOp<"dataflow"> {
  let summary = "A region without effects or control flow";
  let description = [{
    A symbol bound inside is in scope afterwards if its `!sym.dim` value is yielded.

    ```mlir
    // %x = f32 [1, 2]
    %y = relax.dataflow -> !relax.tensor<[2], f32> {
      %0 = relax.add %x, %x : !relax.tensor<[2], f32>
      %1 = relax.negative %0 : !relax.tensor<[2], f32>
      relax.yield %1 : !relax.tensor<[2], f32>
    }
    // %y = f32 [-2, -4]
    ```
  }];
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "(`->` type($results)^)? attr-dict-with-keyword $body";
  let hasRegionVerifier = 1;
}

def Relax_CompositeOp : Relax_RegionOp<"composite", [AttrSizedOperandSegments, Sym_NamesSymbols]> {
  let summary = "A named operator, with the ops that define it";
  let description = [{
    The name, the operands and the options say which operator this is, and promise that the body
    computes it. A pass that knows the name may go by those alone. Any other goes by the body, which
    uses the operands directly, and has no effects and no control flow. Symbols bound in the body do
    not escape it. `relax-decompose` replaces a composite by its body.

    ```mlir
    !v = !relax.tensor<[n], f32>
    !s = !relax.tensor<[], f32>
    relax.func @main(%x: !v, %low: !s, %high: !s) -> !v {
      %y = relax.composite "relax.clip"(%x, %low, %high) {} : (!v, !s, !s) -> !v {
        %0 = relax.maximum %x, %low : !v, !s -> !v
        %1 = relax.minimum %0, %high : !v, !s -> !v
        relax.yield %1 : !v
      }
      relax.return %y : !v
    }
    ```
  }];
  let arguments = (ins StrAttr:$name, Variadic<AnyType>:$args, DictionaryAttr:$options,
                       Sym_SymbolOperands:$symbols);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = !strconcat(
    "$name `(` $args `)` $options ",
    Sym_UsingClause,
    " `:` functional-type($args, $results) attr-dict-with-keyword $body");
  let hasRegionVerifier = 1;
}

def Relax_IfOp : Relax_RegionOp<"if"> {
  let summary = "Runs one of two regions";
  let description = [{
    The condition is an `i1`, or a bool tensor of one element. Each result has what the two branches'
    types have in common. Symbols bound in a branch do not escape it.

    ```mlir
    // %x = f32 [1, 2]
    // %c = i1 0
    %y = relax.if %c : !relax.tensor<[], i1> -> !relax.tensor<[2], f32> {
      relax.yield %x : !relax.tensor<[2], f32>
    } else {
      %0 = relax.negative %x : !relax.tensor<[2], f32>
      relax.yield %0 : !relax.tensor<[2], f32>
    }
    // %y = f32 [-1, -2]
    ```
  }];
  let arguments = (ins AnyType:$condition);
  let regions = (region SizedRegion<1>:$then_region, SizedRegion<1>:$else_region);
  let assemblyFormat = [{
    $condition `:` type($condition) (`->` type($results)^)? attr-dict-with-keyword
    $then_region `else` $else_region
  }];
}

def Relax_LoopOp : Relax_RegionOp<"loop"> {
  let summary = "Repeats a region while a condition holds";
  let description = [{
    The operand says whether the first iteration runs. The body yields the same for the next one,
    then the carried values. The block arguments declare the carried types: a size that changes is
    `?` there. Symbols bound in the body do not escape it.

    ```mlir
    // %x = f32 3
    // %limit = f32 20
    !s = !relax.tensor<[], f32>
    !flag = !relax.tensor<[], i1>
    %go = relax.less %x, %limit : !s, !s -> !flag
    %y = relax.loop while %go : !flag carry(%now = %x : !s) {
      %next = relax.add %now, %now : !s
      %again = relax.less %next, %limit : !s, !s -> !flag
      relax.yield %again, %next : !flag, !s
    }
    // %y = f32 24
    ```
  }];
  let arguments = (ins AnyType:$condition, Variadic<AnyType>:$inits);
  let regions = (region SizedRegion<1>:$body);
  let hasCustomAssemblyFormat = 1;
  let members = [{
    void getAsmBlockArgumentNames(::mlir::Region &region, ::mlir::OpAsmSetValueNameFn setName);
  }];
}

def Relax_CallOp : Relax_DerivedOp<"call", [
    DeclareOpInterfaceMethods<SymbolUserOpInterface>,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Calls a Relax function";
  let description = [{
    It repeats the callee's purity and modes. The result type is the callee's, with all its symbols
    replaced at once. What cannot be proved of the arguments is checked at run time.

    ```mlir
    // %x = f32 [1, 2]
    !v = !relax.tensor<[n], f32>
    relax.func private @twice(%a: !v) -> !v {
      %0 = relax.add %a, %a : !v
      relax.return %0 : !v
    }
    relax.func @main(%x: !v) -> !v {
      %y = relax.call @twice(%x) : (!v) -> !v
      relax.return %y : !v
    }
    // %y = f32 [2, 4]
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$args, TIR_AccessArray:$access,
                       UnitAttr:$impure);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    (`impure` $impure^)? $callee `` custom<Arguments>($args, $access) attr-dict
    `:` functional-type($args, $result)
  }];
  let hasVerifier = 1;
}

def Relax_ClosureOp : Relax_Op<"closure", [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "A function of the module as a value, with its last parameters given";
  let description = [{
    The result's type lists the parameters that are left. The function takes no buffer, so a closure
    holds none. It is pure if the type says so.

    ```mlir
    // %x = f32 [1, 2]
    !v = !relax.tensor<[n], f32>
    !f = !relax.func<(!v) -> !v>
    relax.func private @sum(%a: !v, %b: !v) -> !v {
      %0 = relax.add %a, %b : !v
      relax.return %0 : !v
    }
    relax.func @main(%x: !v) -> !v {
      %plus_x = relax.closure @sum(%x) : (!v) -> !f
      %y = relax.invoke pure %plus_x(%x) : !f, (!v) -> !v
      relax.return %y : !v
    }
    // %y = f32 [2, 4]
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$captures);
  let results = (outs Relax_Func:$result);
  let assemblyFormat = "$callee `(` $captures `)` attr-dict `:` functional-type($captures, $result)";
  let hasVerifier = 1;
}

def Relax_InvokeOp : Relax_Op<"invoke", [
    AttrSizedOperandSegments, Sym_NamesSymbols, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Calls a closure";
  let description = [{
    The function checks its arguments when it runs, and what it returns is checked against the result
    type. A `pure` call fails if the function is impure.

    ```mlir
    !v = !relax.tensor<[n], f32>
    !f = !relax.func<(!v) -> !v>
    relax.func @main(%f: !f, %x: !v) -> !v {
      %y = relax.invoke pure %f(%x) : !f, (!v) -> !v
      relax.return %y : !v
    }
    ```
  }];
  let arguments = (ins AnyTypeOf<[Relax_Func, Relax_Object]>:$closure, Variadic<AnyType>:$args,
                       UnitAttr:$pure, Sym_SymbolOperands:$symbols);
  let results = (outs AnyType:$result);
  let assemblyFormat = !strconcat(
    "(`pure` $pure^)? $closure `(` $args `)` ",
    Sym_UsingClause,
    " attr-dict `:` type($closure) `,` functional-type($args, $result)");
  let hasVerifier = 1;
}

def Relax_CallTIROp : Relax_DerivedOp<"call_tir", [
    NoMemoryEffect, AttrSizedOperandSegments, Sym_NamesSymbols,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Calls a kernel as a pure function";
  let description = [{
    There is one operand for each `read` parameter and one new tensor for each `out` parameter, whose
    shape is derived from the callee's signature. The written result types count only for symbols that
    the operands leave open. A callee with an `inout` parameter is refused.

    ```mlir
    // %x = f32 [1, 2]
    !v = !relax.tensor<[n], f32>
    !b = !tir.buffer<[n], f32>
    tir.prim_func private @negate(%a: read !b, %b: out !b) {
      tir.block [%i < n] {
        %0 = tir.load %a[%i] : !b
        %1 = arith.negf %0 : f32
        tir.store %1, %b[%i] : !b
      }
      tir.return
    }
    relax.func @main(%x: !v) -> !v {
      %y = relax.call_tir @negate(%x) : (!v) -> !v
      relax.return %y : !v
    }
    // %y = f32 [-1, -2]
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$args, Sym_SymbolOperands:$symbols);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = !strconcat(
    "$callee `(` $args `)` ",
    Sym_UsingClause,
    " attr-dict `:` functional-type($args, $results)");
}

def Relax_CallTIRInplaceOp : Relax_DerivedOp<"call_tir_inplace", [
    NoMemoryEffect, AttrSizedOperandSegments, Sym_NamesSymbols,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Calls a kernel that updates tensors, as a pure function";
  let description = [{
    Like `call_tir`, but the parameters at the positions in `inplace`, which include all that are
    `inout`, also take an operand, and start with its value. Results follow the order of the written
    parameters. The operand's storage is reused only if nothing else holds it.

    ```mlir
    // %x = f32 [1, 2]
    !v = !relax.tensor<[n], f32>
    !b = !tir.buffer<[n], f32>
    tir.prim_func private @negate(%a: inout !b) {
      tir.block [%i < n] {
        %0 = tir.load %a[%i] : !b
        %1 = arith.negf %0 : f32
        tir.store %1, %a[%i] : !b
      }
      tir.return
    }
    relax.func @main(%x: !v) -> !v {
      %y = relax.call_tir_inplace @negate(%x) inplace [0] : (!v) -> !v
      relax.return %y : !v
    }
    // %y = f32 [-1, -2]
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$args, DenseI64ArrayAttr:$inplace,
                       Sym_SymbolOperands:$symbols);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = !strconcat(
    "$callee `(` $args `)` `inplace` $inplace ",
    Sym_UsingClause,
    " attr-dict `:` functional-type($args, $results)");
}

def Relax_CallPackedOp : Relax_Op<"call_packed", [
    AttrSizedOperandSegments, Sym_NamesSymbols, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Calls a function that is registered with the runtime";
  let description = [{
    What it returns is checked against the result type. It may write the buffers that it is given,
    unless it is declared `pure`: then it takes none.

    ```mlir
    !v = !relax.tensor<[n], f32>
    relax.func @main(%x: !v) -> !v {
      %y = relax.call_packed pure "my.sort"(%x) : (!v) -> !v
      relax.return %y : !v
    }
    ```
  }];
  let arguments = (ins StrAttr:$name, Variadic<AnyType>:$args, UnitAttr:$pure,
                       Sym_SymbolOperands:$symbols);
  let results = (outs AnyType:$result);
  let assemblyFormat = !strconcat(
    "(`pure` $pure^)? $name `(` $args `)` ",
    Sym_UsingClause,
    " attr-dict `:` functional-type($args, $result)");
  let hasVerifier = 1;
}

def Relax_CallDPSPackedOp : Relax_Op<"call_dps_packed", [
    NoMemoryEffect, AttrSizedOperandSegments, Sym_NamesSymbols]> {
  let summary = "Calls a pure registered function with zeroed results after its arguments, to fill";
  let description = [{
    The results are allocated by the caller, so their shapes must be known. The function returns
    nothing.

    ```mlir
    !v = !relax.tensor<[n], f32>
    relax.func @main(%x: !v) -> !v {
      %y = relax.call_dps_packed "my.sort_into"(%x) : (!v) -> !v
      relax.return %y : !v
    }
    ```
  }];
  let arguments = (ins StrAttr:$name, Variadic<AnyType>:$args, Sym_SymbolOperands:$symbols);
  let results = (outs Variadic<Relax_Tensor>:$results);
  let assemblyFormat = !strconcat(
    "$name `(` $args `)` ",
    Sym_UsingClause,
    " attr-dict `:` functional-type($args, $results)");
  let hasVerifier = 1;
}

def Relax_PrintOp : Relax_Op<"print", [MemoryEffects<[MemWrite<Relax_World>]>]> {
  let summary = "Prints a line: the format with each `{}` replaced by a value, then the other values";
  let description = [{
    It is an effect, so its function is impure, and passes keep it in order with other effects.

    ```mlir
    !v = !relax.tensor<[n], f32>
    relax.func impure @main(%x: !v) -> !v {
      relax.print "x is {}"(%x) : !v
      relax.return %x : !v
    }
    ```
  }];
  let arguments = (ins StrAttr:$format, Variadic<AnyType>:$args);
  let assemblyFormat = "$format `(` $args `)` attr-dict (`:` type($args)^)?";
  let hasVerifier = 1;
}

def Relax_AssertOp : Relax_Op<"assert_op", [MemoryEffects<[MemWrite<Relax_World>]>]> {
  let summary = "Fails the call, with a message formatted like `print`'s, unless a condition holds";
  let description = [{
    The condition is an `i1`, or a bool tensor of one element. Like `print`, it is an effect.

    ```mlir
    !v = !relax.tensor<[n], f32>
    relax.func impure @main(%x: !v, %ok: i1) -> !v {
      relax.assert_op %ok else "cannot use {}"(%x) : i1, !v
      relax.return %x : !v
    }
    ```
  }];
  let arguments = (ins AnyType:$condition, StrAttr:$format, Variadic<AnyType>:$args);
  let assemblyFormat = [{
    $condition `else` $format `(` $args `)` attr-dict `:` type($condition) (`,` type($args)^)?
  }];
  let hasVerifier = 1;
}

def Relax_MatchCastOp : Relax_DerivedOp<"match_cast", [
    Sym_NamesSymbols, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Gives a value another type, checking it and binding new symbols";
  let description = [{
    The first result is the value. Each further result is a symbol that the op binds. An op that
    checks anything is never dead.

    ```mlir
    // %x = f32 [1, 2]
    !v = !relax.tensor<[?], f32>
    relax.func @main(%x: !v) -> !v {
      %y, %k = relax.match_cast %x : !v to !relax.tensor<[2*k], f32> binds [k]
      relax.return %y : !relax.tensor<[2*k], f32>
    }
    // %y = f32 [1, 2]
    ```
  }];
  let arguments = (ins AnyType:$source, Sym_SymbolOperands:$symbols);
  let results = (outs AnyType:$value, Variadic<Sym_Dim>:$bound);
  let builders = [OpBuilder<(ins "::mlir::Value":$source, "::mlir::Type":$target,
                                 CArg<"::llvm::ArrayRef<::rx::sym::Expr>", "{}">:$binds)>];
  let assemblyFormat = !strconcat(
    "$source ",
    Sym_UsingClause,
    " attr-dict `:` type($source) `to` type($value) `` custom<Binds>(type($bound))");
  let members = [{
    ::rx::sym::Dims getBoundSymbols();
    /// The values of the bound symbols, as far as the source's type shows them.
    ::mlir::FailureOr<::rx::sym::Substitution> match(::rx::sym::Requirements &requirements);
  }];
}

def Relax_DynamicCastOp : Relax_Op<"dynamic_cast", [
    Sym_NamesSymbols, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Forgets what kind of value something is, or finds it out again";
  let description = [{
    The two types differ only where one has an object, a function or a tensor of unknown dtype. What
    the result's type says beyond the operand's is checked at run time.

    ```mlir
    // %x = f32 [1, 2]
    !v = !relax.tensor<[n], f32>
    relax.func @main(%x: !v) -> !v {
      %anything = relax.dynamic_cast %x : !v to !relax.object
      %y = relax.dynamic_cast %anything : !relax.object to !v
      relax.return %y : !v
    }
    // %y = f32 [1, 2]
    ```
  }];
  let arguments = (ins AnyType:$source, Sym_SymbolOperands:$symbols);
  let results = (outs AnyType:$result);
  let assemblyFormat = !strconcat(
    "$source ",
    Sym_UsingClause,
    " attr-dict `:` type($source) `to` type($result)");
  let hasVerifier = 1;
}

def Relax_ConstantOp : Relax_DerivedOp<"constant", [Pure]> {
  let summary = "A tensor whose elements are in the IR";
  let description = [{
    It is for small tensors, which passes may read and fold. Large ones are `relax.weight`.

    ```mlir
    %y = relax.constant dense<[1.0, 2.0]> : tensor<2xf32> -> !relax.tensor<[2], f32>
    // %y = f32 [1, 2]
    ```
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs AnyType:$result);
  let assemblyFormat = "attr-dict $value `->` type($result)";
}

def Relax_WeightOp : Relax_Op<"weight", [Pure]> {
  let summary = "A tensor from the module's table of weights, with a digest of its elements";
  let description = [{
    The elements are outside the IR, so text and passes stay fast whatever their size. The digest
    tells two weights of one name apart.

    ```mlir
    !v = !relax.tensor<[768], f32>
    relax.func @main() -> !v {
      %y = relax.weight "layer.0.bias" digest "5f1c" : !v
      relax.return %y : !v
    }
    ```
  }];
  let arguments = (ins StrAttr:$name, StrAttr:$digest);
  let results = (outs Relax_Tensor:$result);
  let assemblyFormat = "$name `digest` $digest attr-dict `:` qualified(type($result))";
  let hasVerifier = 1;
}

def Relax_ScalarOp : Relax_DerivedOp<"scalar", [Pure]> {
  let summary = "A constant scalar";
  let description = [{
    It has a builtin type, and is what a scalar parameter of a kernel or a function takes.

    ```mlir
    relax.func @main() -> f32 {
      %y = relax.scalar 2.5 : f32 -> f32
      relax.return %y : f32
    }
    ```
  }];
  let arguments = (ins TypedAttrInterface:$value);
  let results = (outs AnyType:$result);
  let assemblyFormat = "attr-dict $value `->` type($result)";
}

def Relax_ItemOp : Relax_ValueOp<"item"> {
  let summary = "The element of a tensor without axes, as a scalar";
  let description = [{
    It is how a computed number reaches a scalar parameter.

    ```mlir
    relax.func @main(%x: !relax.tensor<[], f32>) -> f32 {
      %y = relax.item %x : !relax.tensor<[], f32> -> f32
      relax.return %y : f32
    }
    ```
  }];
  let arguments = (ins Relax_Tensor:$x);
}

def Relax_ShapeOp : Relax_Op<"shape", [Pure, Sym_NamesSymbols]> {
  let summary = "The shape that its result type spells out";
  let description = [{
    Every size is an expression over symbols in scope. Those that a `match_cast` binds are operands,
    after `using`.

    ```mlir
    !v = !relax.tensor<[n], f32>
    relax.func @main(%x: !v) -> !relax.shape<[2*n, 1]> {
      %y = relax.shape : !relax.shape<[2*n, 1]>
      relax.return %y : !relax.shape<[2*n, 1]>
    }
    ```
  }];
  let arguments = (ins Sym_SymbolOperands:$symbols);
  let results = (outs Relax_Shape:$result);
  let builders = [OpBuilder<(ins "::llvm::ArrayRef<::rx::sym::Expr>":$values), [{
    build($_builder, $_state, ShapeType::get($_builder.getContext(), values), ::mlir::ValueRange());
  }]>];
  let assemblyFormat = !strconcat(
    Sym_UsingClause,
    " attr-dict `:` qualified(type($result))");
  let hasVerifier = 1;
}

def Relax_ShapeOfOp : Relax_ValueOp<"shape_of"> {
  let summary = "The shape of a tensor";
  let description = [{
    Where all the sizes are known, `relax-fold-shape-arithmetic` makes it a `relax.shape`.

    ```mlir
    !v = !relax.tensor<[n], f32>
    relax.func @main(%x: !v) -> !relax.shape<[n]> {
      %y = relax.shape_of %x : !v -> !relax.shape<[n]>
      relax.return %y : !relax.shape<[n]>
    }
    ```
  }];
  let arguments = (ins Relax_Tensor:$x);
}

def Relax_TensorToShapeOp : Relax_ValueOp<"tensor_to_shape"> {
  let summary = "The elements of an int64 vector of constant length, as a shape";
  let description = [{
    The sizes are `?` until folding finds expressions for them, or a `match_cast` names them.

    ```mlir
    // %sizes = i64 [1, 2]
    relax.func @main(%sizes: !relax.tensor<[2], i64>) -> !relax.shape<[?, ?]> {
      %y = relax.tensor_to_shape %sizes : !relax.tensor<[2], i64> -> !relax.shape<[?, ?]>
      relax.return %y : !relax.shape<[?, ?]>
    }
    // %y = i64 [1, 2]
    ```
  }];
  let arguments = (ins Relax_Tensor:$x);
}

def Relax_ReshapeOp : Relax_ValueOp<"reshape"> {
  let summary = "The same elements under another shape, without a copy";
  let description = [{
    One size may be the constant -1, which stands for whatever is left.

    ```mlir
    // %x = f32 [[1, 2], [3, 4]]
    %shape = relax.shape : !relax.shape<[-1]>
    %y = relax.reshape %x, %shape
        : !relax.tensor<[2, 2], f32>, !relax.shape<[-1]> -> !relax.tensor<[4], f32>
    // %y = f32 [1, 2, 3, 4]
    ```
  }];
  let arguments = (ins Relax_Tensor:$x, Relax_Shape:$shape);
}

def Relax_TupleOp : Relax_ValueOp<"tuple"> {
  let summary = "Makes a tuple";
  let description = [{
    Its items are any values but buffers. It is how a function gives several results, or none.

    ```mlir
    !v = !relax.tensor<[n], f32>
    relax.func @main(%x: !v) -> tuple<!v, !v> {
      %y = relax.tuple %x, %x : !v, !v -> tuple<!v, !v>
      relax.return %y : tuple<!v, !v>
    }
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$items);
}

def Relax_TupleItemOp : Relax_ValueOp<"tuple_item"> {
  let summary = "An item of a tuple";
  let description = [{
    The index is a constant, and counts from 0.

    ```mlir
    !v = !relax.tensor<[n], f32>
    relax.func @main(%pair: tuple<f32, !v>) -> !v {
      %y = relax.tuple_item %pair {index = 1} : tuple<f32, !v> -> !v
      relax.return %y : !v
    }
    ```
  }];
  let arguments = (ins AnyTuple:$tuple, I64Attr:$index);
  let hasFolder = 1;
}

def Relax_ToTensorOp : Relax_DerivedOp<"to_tensor"> {
  let summary = "What a buffer holds now. It is copied unless nothing can write it afterwards";
  let description = [{
    A later write to the buffer does not show in the tensor. It reads memory, so it cannot be in a
    dataflow region.

    ```mlir
    // %x = f32 [1, 2]
    %buffer = relax.to_buffer %x : !relax.tensor<[2], f32> -> !tir.buffer<[2], f32>
    %y = relax.to_tensor %buffer : !tir.buffer<[2], f32> -> !relax.tensor<[2], f32>
    // %y = f32 [1, 2]
    ```
  }];
  let arguments = (ins Arg<TIR_Buffer, "", [MemRead]>:$buffer);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer)) `->` type($result)";
}

def Relax_ToBufferOp : Relax_DerivedOp<"to_buffer"> {
  let summary = "A new buffer that holds a tensor. It is copied unless nothing else holds the tensor";
  let description = [{
    A write to the buffer does not show in the tensor. The tensor's sizes must be known.

    ```mlir
    // %x = f32 [1, 2]
    %buffer = relax.to_buffer %x : !relax.tensor<[2], f32> -> !tir.buffer<[2], f32>
    %y = relax.to_tensor %buffer : !tir.buffer<[2], f32> -> !relax.tensor<[2], f32>
    // %y = f32 [1, 2]
    ```
  }];
  let arguments = (ins Relax_Tensor:$x);
  let results = (outs Res<AnyType, "", [MemAlloc]>:$result);
  let assemblyFormat = "$x attr-dict `:` qualified(type($x)) `->` type($result)";
}

def Relax_HintOnDeviceOp : Relax_ValueOp<"hint_on_device"> {
  let summary = "Says where a tensor is wanted. `relax-realize-vdevice` removes it or makes it a copy";
  let description = [{
    The result is on the device. So is the operand, unless something else places it: only then is it
    copied.

    ```mlir
    #gpu = #relax.vdevice<vulkan:0>
    !v = !relax.tensor<[n], f32>
    !placed = !relax.tensor<[n], f32, #gpu>
    module attributes {relax.vdevices = [#gpu]} {
      relax.func @main(%x: !v) -> !placed {
        %y = relax.hint_on_device %x {device = #gpu} : !v -> !placed
        relax.return %y : !placed
      }
    }
    ```
  }];
  let arguments = (ins Relax_Tensor:$x, Relax_VDevice:$device);
}

def Relax_ToVDeviceOp : Relax_ValueOp<"to_vdevice"> {
  let summary = "Copies a tensor to a device";
  let description = [{
    Unlike a hint, it says nothing of where its operand is.

    ```mlir
    #gpu = #relax.vdevice<vulkan:0>
    !v = !relax.tensor<[n], f32>
    !placed = !relax.tensor<[n], f32, #gpu>
    module attributes {relax.vdevices = [#gpu]} {
      relax.func @main(%x: !v) -> !placed {
        %y = relax.to_vdevice %x {device = #gpu} : !v -> !placed
        relax.return %y : !placed
      }
    }
    ```
  }];
  let arguments = (ins Relax_Tensor:$x, Relax_VDevice:$device);
}

#endif
