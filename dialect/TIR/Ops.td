#ifndef RX_TIR_OPS_TD
#define RX_TIR_OPS_TD

include "dialect/TIR/TIR.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/FunctionInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "mlir/Interfaces/ViewLikeInterface.td"

def TIR_Status : Resource<"::rx::sym::StatusResource">;
def TIR_InKernel : NativeOpTrait<"InKernel"> { let cppNamespace = "::rx::tir"; }
def TIR_IndexOrVector : AnyTypeOf<[Index, VectorOfRankAndType<[1], [Index]>]>;
def TIR_Mask : VectorOfRankAndType<[1], [I1]>;

class TIR_Op<string mnemonic, list<Trait> traits = []> : Op<TIR_Dialect, mnemonic, traits>;
class TIR_KernelOp<string mnemonic, list<Trait> traits = []>
    : TIR_Op<mnemonic, traits # [TIR_InKernel]>;

def TIR_PrimFuncOp : TIR_Op<"prim_func", [
    FunctionOpInterface, IsolatedFromAbove,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>]> {
  let summary = "A kernel";
  let description = [{
    A kernel returns nothing and acts through its buffers. It never writes a `read` buffer, does not
    depend on what an `out` buffer held, and may do both with an `inout` one. A mode that the text
    leaves out is inferred; the others are verified. A written buffer overlaps no other parameter.

    Other parameters are scalars: an element type, or `!sym.dim<k>`. The parameter types must
    determine every symbol that the kernel names. A kernel without a body is external, and declares
    all its modes.

    ```mlir
    // %a = f32 [1, 2]
    !b = !tir.buffer<[n], f32>
    tir.prim_func @main(%a: read !b, %b: out !b) {
      tir.block [%i < n] {
        %0 = tir.load %a[%i] : !b
        %1 = arith.negf %0 : f32
        tir.store %1, %b[%i] : !b
      }
      tir.return
    }
    // %b = f32 [-1, -2]
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<FunctionType>:$function_type,
                       TIR_AccessArray:$access, StrArrayAttr:$arg_names,
                       OptionalAttr<StrAttr>:$sym_visibility,
                       OptionalAttr<DictArrayAttr>:$arg_attrs, OptionalAttr<DictArrayAttr>:$res_attrs);
  let regions = (region MaxSizedRegion<1>:$body);
  // A private kernel whose body is just the terminator.
  let builders = [OpBuilder<(ins "::llvm::StringRef":$name,
                                 "::llvm::ArrayRef<::rx::tir::Parameter>":$parameters)>];
  let skipDefaultBuilders = 1;
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::llvm::ArrayRef<::mlir::Type> getArgumentTypes() { return getFunctionType().getInputs(); }
    ::llvm::ArrayRef<::mlir::Type> getResultTypes() { return {}; }
    ::mlir::Region *getCallableRegion() { return isExternal() ? nullptr : &getBody(); }
  }];
}

def TIR_ReturnOp : TIR_Op<"return", [Pure, Terminator, HasParent<"PrimFuncOp">]> {
  let summary = "Ends a kernel";
  let description = [{
    It has no operands, since a kernel gives its results through buffers.

    ```mlir
    tir.prim_func @nothing() {
      tir.return
    }
    ```
  }];
  let assemblyFormat = "attr-dict";
}

def TIR_YieldOp : TIR_Op<"yield", [Pure, Terminator, ParentOneOf<["ForOp", "BlockOp", "ReduceOp"]>]> {
  let summary = "Ends an iteration, with the next values of what the loop carries";
  let description = [{
    It is implied where the loop carries nothing. It also ends a `merge` region, with the merged
    state.

    ```mlir
    // %a = f32 [1, 2, 3]
    !b = !tir.buffer<[n], f32>
    tir.prim_func @main(%a: read !b, %b: out !b) {
      %n = tir.dim [n]
      %zero = arith.constant 0.0 : f32
      %total = tir.for %i < %n carry(%sum = %zero : f32) {
        %x = tir.load %a[%i] : !b
        %next = arith.addf %sum, %x : f32
        tir.store %next, %b[%i] : !b
        tir.yield %next : f32
      }
      tir.return
    }
    // %b = f32 [1, 3, 6]
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins), [{}]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

class TIR_LoopOp<string mnemonic> : TIR_KernelOp<mnemonic, [
    RecursiveMemoryEffects, SingleBlockImplicitTerminator<"YieldOp">,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>]> {
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
}

def TIR_ForOp : TIR_LoopOp<"for"> {
  let summary = "A loop from zero up to an extent";
  let description = [{
    Runs in order and may carry values, unless it is `parallel`: then its iterations must be
    independent, and run on the thread pool.

    ```mlir
    // %a = f32 [1, 2, 3]
    !b = !tir.buffer<[n], f32>
    tir.prim_func @main(%a: read !b, %b: out !b) {
      %n = tir.dim [n]
      %zero = arith.constant 0.0 : f32
      %total = tir.for %i < %n carry(%sum = %zero : f32) {
        %x = tir.load %a[%i] : !b
        %next = arith.addf %sum, %x : f32
        tir.store %next, %b[%i] : !b
        tir.yield %next : f32
      }
      tir.return
    }
    // %b = f32 [1, 3, 6]
    ```
  }];
  let arguments = (ins Index:$extent, Variadic<AnyType>:$inits, UnitAttr:$parallel);
  let results = (outs Variadic<AnyType>:$results);
  // The body gets a terminator only if the loop carries nothing.
  let builders = [OpBuilder<(ins "::mlir::Value":$extent, CArg<"::mlir::ValueRange", "{}">:$inits,
                                 CArg<"bool", "false">:$parallel)>];
  let extraClassDeclaration = [{
    ::mlir::BlockArgument getIndex() { return getBody()->getArgument(0); }
    ::mlir::Block::BlockArgListType getCarried() { return getBody()->getArguments().drop_front(); }
  }];
}

def TIR_BlockOp : TIR_LoopOp<"block"> {
  let summary = "A computation over spatial axes";
  let description = [{
    Runs its body once for each point of a box. No point reads or writes what another writes, so a
    schedule may run them in any order, in vectors and on threads. A `tir.reduce` in the body adds
    reduction axes.

    ```mlir
    // %a = f32 [1, 2]
    !b = !tir.buffer<[n], f32>
    tir.prim_func @main(%a: read !b, %b: out !b) {
      tir.block [%i < n] {
        %0 = tir.load %a[%i] : !b
        %1 = arith.negf %0 : f32
        tir.store %1, %b[%i] : !b
      }
      tir.return
    }
    // %b = f32 [-1, -2]
    ```
  }];
  let arguments = (ins Sym_ExprArray:$extents);
  let builders = [OpBuilder<(ins "::llvm::ArrayRef<::rx::sym::Expr>":$extents)>];
  let extraClassDeclaration = [{
    ::rx::sym::Dims getDomain() { return ::rx::sym::fromArrayAttr(getExtents()); }
    ::mlir::Block::BlockArgListType getAxes() { return getBody()->getArguments(); }
  }];
}

def TIR_ReduceOp : TIR_LoopOp<"reduce"> {
  let summary = "A fold over reduction axes";
  let description = [{
    Carries values through every point of a box, and gives the initial values if the box is empty.
    The body writes no memory. Where it combines the carried value with a term by one associative
    operation (add, multiply, minimum, maximum, and, or), a schedule may regroup the terms. So it may
    where the body only adds to a float, under conditions or in inner reductions. Otherwise the terms
    are taken in row-major order, unless there is a `merge` region.

    That region gets two states and yields the state of their terms together. It says that the
    carried values, however they are coupled, may be folded in any parts, each from the initial
    values, and merged in any order. So the initial values must change nothing in a merge. It uses
    only its arguments and constants.

    ```mlir
    // %a = f32 [1, 2, 3]
    !b = !tir.buffer<[n], f32>
    tir.prim_func @main(%a: read !b, %b: out !tir.buffer<[], f32>) {
      %zero = arith.constant 0.0 : f32
      %sum = tir.reduce [%k < n] carry(%acc = %zero : f32) {
        %x = tir.load %a[%k] : !b
        %next = arith.addf %acc, %x : f32
        tir.yield %next : f32
      } merge (%left: f32, %right: f32) {
        %both = arith.addf %left, %right : f32
        tir.yield %both : f32
      }
      tir.store %sum, %b[] : !tir.buffer<[], f32>
      tir.return
    }
    // %b = f32 6
    ```
  }];
  let regions = (region SizedRegion<1>:$region, VariadicRegion<SizedRegion<1>>:$merge);
  let arguments = (ins Sym_ExprArray:$extents, Variadic<AnyType>:$inits);
  let results = (outs Variadic<AnyType>:$results);
  // Neither region gets a terminator.
  let builders = [OpBuilder<(ins "::llvm::ArrayRef<::rx::sym::Expr>":$extents,
                                 "::mlir::ValueRange":$inits, CArg<"bool", "false">:$merges)>];
  let extraClassDeclaration = [{
    ::rx::sym::Dims getDomain() { return ::rx::sym::fromArrayAttr(getExtents()); }
    ::mlir::Block::BlockArgListType getAxes() {
      return getBody()->getArguments().take_front(getExtents().size());
    }
    ::mlir::Block::BlockArgListType getCarried() {
      return getBody()->getArguments().drop_front(getExtents().size());
    }
    /// Null if there is no such region.
    ::mlir::Block *getMergeBody() { return getMerge().empty() ? nullptr : getBody(1); }
  }];
}

def TIR_DimOp : TIR_KernelOp<"dim", [Pure]> {
  let summary = "The value of an expression, as an index";
  let description = [{
    The expression names only symbols of the kernel's signature. Analyses see through it.

    ```mlir
    // %a = f32 [1, 2]
    !b = !tir.buffer<[n], f32>
    tir.prim_func @main(%a: read !b, %b: out !tir.buffer<[], f32>) {
      %last = tir.dim [n - 1]
      %x = tir.load %a[%last] : !b
      tir.store %x, %b[] : !tir.buffer<[], f32>
      tir.return
    }
    // %b = f32 2
    ```
  }];
  let arguments = (ins Sym_Expr:$expr);
  let results = (outs Index:$result);
  let builders = [OpBuilder<(ins "::rx::sym::Expr":$expr), [{
    build($_builder, $_state, $_builder.getIndexType(), expr);
  }]>];
  let assemblyFormat = "`[` custom<BareExpr>($expr) `]` attr-dict";
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def TIR_SignlessOp : TIR_KernelOp<"signless", [Pure]> {
  let summary = "An unsigned scalar parameter as a signless integer";
  let description = [{
    The ops of `arith` take only signless integers, which is also what a load from an unsigned
    buffer gives. The width stays.

    ```mlir
    tir.prim_func @main(%x: ui8, %b: out !tir.buffer<[], ui8>) {
      %bits = tir.signless %x : ui8 to i8
      tir.store %bits, %b[] : !tir.buffer<[], ui8>
      tir.return
    }
    ```
  }];
  let arguments = (ins AnyUnsignedInteger:$source);
  let results = (outs AnySignlessInteger:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `to` type($result)";
  let hasVerifier = 1;
}

def TIR_AllocOp : TIR_Op<"alloc", [Sym_NamesSymbols]> {
  let summary = "A new buffer, in a kernel or a Relax function";
  let description = [{
    It lives until its last use. Its contents are unspecified unless it is `zeroed`.

    ```mlir
    // %a = f32 [1, 2]
    !b = !tir.buffer<[n], f32>
    tir.prim_func @main(%a: read !b, %b: out !b) {
      %zeros = tir.alloc zeroed : !b
      tir.block [%i < n] {
        %0 = tir.load %zeros[%i] : !b
        tir.store %0, %b[%i] : !b
      }
      tir.return
    }
    // %b = f32 [0, 0]
    ```
  }];
  let arguments = (ins UnitAttr:$zeroed, Sym_SymbolOperands:$symbols);
  let results = (outs Res<TIR_Buffer, "", [MemAlloc]>:$result);
  let builders = [OpBuilder<(ins "::rx::tir::BufferType":$type, CArg<"bool", "false">:$zeroed), [{
    build($_builder, $_state, type, zeroed, ::mlir::ValueRange());
  }]>];
  let assemblyFormat = !strconcat(
    "(`zeroed` $zeroed^)? ",
    Sym_UsingClause,
    " attr-dict `:` qualified(type($result))");
}

def TIR_ViewOp : TIR_Op<"view", [
    NoMemoryEffect, AttrSizedOperandSegments, Sym_NamesSymbols, ViewLikeOpInterface]> {
  let summary = "Consecutive elements of a buffer, under another shape";
  let description = [{
    The view starts `offset` elements into its source, or at its start. A view that reaches past its
    source is an error, at run time if it cannot be decided sooner.

    ```mlir
    // %a = f32 [[1, 2], [3, 4]]
    !b = !tir.buffer<[2], f32>
    tir.prim_func @main(%a: read !tir.buffer<[2, 2], f32>, %b: out !b) {
      %two = tir.dim [2]
      %row = tir.view %a at %two : !tir.buffer<[2, 2], f32> to !b
      tir.block [%i < 2] {
        %0 = tir.load %row[%i] : !b
        tir.store %0, %b[%i] : !b
      }
      tir.return
    }
    // %b = f32 [3, 4]
    ```
  }];
  let arguments = (ins TIR_Buffer:$source, Optional<Index>:$offset, Sym_SymbolOperands:$symbols);
  let results = (outs TIR_Buffer:$result);
  let builders = [OpBuilder<(ins "::rx::tir::BufferType":$type, "::mlir::Value":$source,
                                 CArg<"::mlir::Value", "{}">:$offset), [{
    build($_builder, $_state, type, source, offset, ::mlir::ValueRange());
  }]>];
  let assemblyFormat = !strconcat(
    "$source (`at` $offset^)? ",
    Sym_UsingClause,
    " attr-dict `:` qualified(type($source)) `to` qualified(type($result))");
  let hasVerifier = 1;
  let extraClassDeclaration = "::mlir::Value getViewSource() { return getSource(); }";
}

def TIR_LoadOp : TIR_KernelOp<"load", [AttrSizedOperandSegments]> {
  let summary = "Reads an element, or a vector of them";
  let description = [{
    A vector with scalar indices reads consecutive elements; if any index is a vector, it gathers.
    Lanes that the mask turns off touch no memory and are zero.

    ```mlir
    // %a = f32 [1, 2, 3, 4]
    !b = !tir.buffer<[4], f32>
    tir.prim_func @main(%a: read !b, %b: out !b) {
      %first = tir.dim [0]
      %where = arith.constant dense<[3, 2, 1, 0]> : vector<4xindex>
      %on = arith.constant dense<[true, true, true, false]> : vector<4xi1>
      %0 = tir.load %a[vector %where] mask %on : !b, vector<4xf32>
      tir.store %0, %b[%first] : !b, vector<4xf32>
      tir.return
    }
    // %b = f32 [4, 3, 2, 0]
    ```
  }];
  let arguments = (ins Arg<TIR_Buffer, "", [MemRead]>:$buffer, Variadic<TIR_IndexOrVector>:$indices,
                       Optional<TIR_Mask>:$mask);
  let results = (outs AnyType:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$buffer, "::mlir::ValueRange":$indices)>];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def TIR_StoreOp : TIR_KernelOp<"store", [AttrSizedOperandSegments]> {
  let summary = "Writes an element, or a vector of them as `tir.load` reads them";
  let description = [{
    The buffer is `out`, `inout` or local. Lanes that the mask turns off touch no memory.

    ```mlir
    // %a = f32 [1, 2, 3, 4]
    !b = !tir.buffer<[4], f32>
    tir.prim_func @main(%a: inout !b) {
      %first = tir.dim [0]
      %nines = arith.constant dense<9.0> : vector<4xf32>
      %on = arith.constant dense<[true, false, true, false]> : vector<4xi1>
      tir.store %nines, %a[%first] mask %on : !b, vector<4xf32>
      tir.return
    }
    // %a = f32 [9, 2, 9, 4]
    ```
  }];
  let arguments = (ins AnyType:$value, Arg<TIR_Buffer, "", [MemWrite]>:$buffer,
                       Variadic<TIR_IndexOrVector>:$indices, Optional<TIR_Mask>:$mask);
  let builders = [OpBuilder<(ins "::mlir::Value":$value, "::mlir::Value":$buffer,
                                 "::mlir::ValueRange":$indices), [{
    build($_builder, $_state, value, buffer, indices, ::mlir::Value());
  }]>];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def TIR_DotOp : TIR_KernelOp<"dot", [Pure, AllTypesMatch<["sums", "result"]>, AllTypesMatch<["lhs", "rhs"]>]> {
  let summary = "Adds to each lane the products of a group of narrower lanes";
  let description = [{
    With factors that have `g` times as many lanes as the sums, lane `i` gains the products of their
    lanes `g * i` to `g * i + g - 1`, each widened first. Integers are signed unless marked
    `unsigned`, and their sum wraps. A sum of 16 bits takes two bytes of each factor, and what it
    gains saturates before it is added. Floats are added in any order. It becomes one instruction
    where the processor has such a one.

    ```mlir
    tir.prim_func @main(%b: out !tir.buffer<[1], i32>) {
      %first = tir.dim [0]
      %sums = arith.constant dense<100> : vector<1xi32>
      %x = arith.constant dense<[1, 2, 3, 255]> : vector<4xi8>
      %w = arith.constant dense<[1, 1, 1, -1]> : vector<4xi8>
      %next = tir.dot %sums, unsigned %x, %w : vector<1xi32>, vector<4xi8>
      tir.store %next, %b[%first] : !tir.buffer<[1], i32>, vector<1xi32>
      tir.return
    }
    ```
  }];
  let arguments = (ins VectorOfRankAndType<[1], [I16, I32, F32]>:$sums,
                       VectorOfRankAndType<[1], [I8, I16, BF16, F16]>:$lhs,
                       VectorOfRankAndType<[1], [I8, I16, BF16, F16]>:$rhs,
                       UnitAttr:$lhs_unsigned, UnitAttr:$rhs_unsigned);
  let results = (outs VectorOfRankAndType<[1], [I16, I32, F32]>:$result);
  let assemblyFormat = [{
    $sums `,` (`unsigned` $lhs_unsigned^)? $lhs `,` (`unsigned` $rhs_unsigned^)? $rhs attr-dict
    `:` type($sums) `,` type($lhs)
  }];
  let hasVerifier = 1;
}

def TIR_PrefetchOp : TIR_KernelOp<"prefetch", [MemoryEffects<[MemWrite<TIR_Status>]>]> {
  let summary = "Asks for the cache line at an element offset, which may lie outside the buffer";
  let description = [{
    It changes no result. `locality` is as in LLVM's `prefetch`: from 0, for data used once, to 3.

    ```mlir
    !b = !tir.buffer<[n], f32>
    tir.prim_func @main(%a: read !b) {
      %ahead = tir.dim [64]
      tir.prefetch %a at %ahead locality 3 : !b
      tir.return
    }
    ```
  }];
  let arguments = (ins TIR_Buffer:$buffer, Index:$offset, I32Attr:$locality);
  let assemblyFormat = "$buffer `at` $offset `locality` $locality attr-dict `:` qualified(type($buffer))";
}

def TIR_AssertOp : TIR_KernelOp<"assert", [MemoryEffects<[MemWrite<TIR_Status>]>]> {
  let summary = "Fails the call unless a condition holds";
  let description = [{
    The message alternates pieces of text with values.

    ```mlir
    !b = !tir.buffer<[n], f32>
    tir.prim_func @main(%a: read !b) {
      %n = tir.dim [n]
      %most = tir.dim [512]
      %ok = arith.cmpi ule, %n, %most : index
      tir.assert %ok else "" [%n] " elements are too many"
      tir.return
    }
    ```
  }];
  let arguments = (ins I1:$condition, StrArrayAttr:$text, Variadic<Index>:$values);
  let assemblyFormat = "$condition `else` custom<Message>($text, $values) attr-dict";
  let hasVerifier = 1;
}

def TIR_CallOp : TIR_Op<"call", [
    DeclareOpInterfaceMethods<SymbolUserOpInterface>,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "A direct call of a kernel, from a kernel or a Relax function";
  let description = [{
    Impure. It repeats the callee's modes, so that its effects are known without a look-up. A `read`
    parameter also takes a tensor. Sizes that cannot be proved to match are checked at run time.

    ```mlir
    // %a = f32 [1, 2]
    !b = !tir.buffer<[n], f32>
    tir.prim_func private @negate(%a: read !b, %b: out !b) {
      tir.block [%i < n] {
        %0 = tir.load %a[%i] : !b
        %1 = arith.negf %0 : f32
        tir.store %1, %b[%i] : !b
      }
      tir.return
    }
    tir.prim_func @main(%a: read !b, %b: out !b) {
      tir.call @negate(read %a, out %b) : !b, !b
      tir.return
    }
    // %b = f32 [-1, -2]
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$args, TIR_AccessArray:$access);
  let assemblyFormat = "$callee `` custom<Arguments>($args, $access) attr-dict (`:` type($args)^)?";
  let hasVerifier = 1;
}

#endif
