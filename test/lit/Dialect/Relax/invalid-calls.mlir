// RUN: relax-opt %s -split-input-file -verify-diagnostics

tir.prim_func private @double(%a: inout !tir.buffer<[n], f32>)
relax.func @f(%s: inout !tir.buffer<[n], f32>) -> tuple<> {
  // expected-note @+2 {{use call_tir, or call_tir_inplace, to call 'double' as a pure function of tensors}}
  // expected-error @+1 {{a direct call of the kernel 'double' is impure, but 'f' is declared pure}}
  tir.call @double(inout %s) : !tir.buffer<[n], f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
tir.prim_func private @double(%a: inout !tir.buffer<[n], f32>)
relax.func impure @f(%s: inout !tir.buffer<[n], f32>) -> tuple<> {
  relax.dataflow {
    // expected-note @+2 {{use call_tir, or call_tir_inplace, to call 'double' as a pure function of tensors}}
    // expected-error @+1 {{a direct call of the kernel 'double' is impure, so it cannot be in a dataflow region}}
    tir.call @double(inout %s) : !tir.buffer<[n], f32>
    relax.yield
  }
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
tir.prim_func private @double(%a: inout !tir.buffer<[n], f32>)
relax.func impure @f(%s: read !tir.buffer<[n], f32>) -> tuple<> {
  // expected-error @+1 {{parameter 's' of 'f' is 'read', but a direct call of the kernel 'double' writes it}}
  tir.call @double(inout %s) : !tir.buffer<[n], f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
tir.prim_func private @double(%a: inout !tir.buffer<[n], f32>)
relax.func impure @f(%x: !relax.tensor<[n], f32>) -> tuple<> {
  // expected-error @+1 {{so it needs a buffer: a tensor is never written}}
  tir.call @double(inout %x) : !relax.tensor<[n], f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f() -> tuple<> {
  // expected-error @+1 {{'print' is impure, but 'f' is declared pure}}
  relax.print "hello"()
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f() -> tuple<> {
  // expected-error @+1 {{'call_packed' is impure, but 'f' is declared pure}}
  %0 = relax.call_packed "g"() : () -> tuple<>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%c: i1) -> tuple<> {
  relax.dataflow {
    // expected-error @+1 {{'if' cannot be in a dataflow region}}
    relax.if %c : i1 {
      relax.yield
    } else {
      relax.yield
    }
    relax.yield
  }
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func impure @f() -> tuple<> {
  // expected-error @+1 {{'f' is impure, and a call must say the same}}
  %0 = relax.call @f() : () -> tuple<>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f() -> tuple<> {
  // expected-error @+1 {{'g' is not a Relax function of this module}}
  %0 = relax.call @g() : () -> tuple<>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
tir.prim_func @double(%a: !tir.buffer<[n], f32>) {
  tir.block [%i < n] {
    %x = tir.load %a[%i] : !tir.buffer<[n], f32>
    // expected-note @+1 {{this store writes it}}
    tir.store %x, %a[%i] : !tir.buffer<[n], f32>
  }
  tir.return
}
relax.func @f(%x0: !relax.tensor<[n], f32>) -> tuple<> {
  // expected-error @+1 {{parameter 'a' of 'double' is 'inout'; pass it in place, with call_tir_inplace}}
  %y = relax.call_tir @double(%x0) : (!relax.tensor<[n], f32>) -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-note @+1 {{declared here}}
tir.prim_func private @copy(%from: read !tir.buffer<[8], f32>, %to: out !tir.buffer<[8], f32>)
relax.func @f(%x0: !relax.tensor<[4], f32>) -> tuple<> {
  // expected-error @+1 {{axis 0 of parameter 'from' of 'copy' is 4, but must be 8}}
  %y = relax.call_tir @copy(%x0) : (!relax.tensor<[4], f32>) -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-note @+1 {{declared here}}
tir.prim_func private @copy(%from: read !tir.buffer<[8], f32>, %to: out !tir.buffer<[8], f32>)
relax.func @f(%x0: !relax.tensor<[8], f64>) -> tuple<> {
  // expected-error @+1 {{parameter 'from' of 'copy' must have dtype float32, but has float64}}
  %y = relax.call_tir @copy(%x0) : (!relax.tensor<[8], f64>) -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-note @+1 {{declared here}}
tir.prim_func private @copy(%from: read !tir.buffer<[8], f32>, %to: out !tir.buffer<[8], f32>)
relax.func @f(%x0: !relax.tensor<[8, 1], f32>) -> tuple<> {
  // expected-error @+1 {{parameter 'from' of 'copy' must have rank 1, but has rank 2}}
  %y = relax.call_tir @copy(%x0) : (!relax.tensor<[8, 1], f32>) -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-note @+1 {{declared here}}
tir.prim_func private @copy(%from: read !tir.buffer<[8], f32>, %to: out !tir.buffer<[8], f32>)
relax.func @f() -> tuple<> {
  // expected-error @+1 {{'copy' takes 1 operands, but is given 0}}
  %y = relax.call_tir @copy() : () -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
tir.prim_func private @copy(%from: read !tir.buffer<[8], f32>, %to: out !tir.buffer<[8], f32>)
relax.func @f(%x0: !relax.tensor<[8], f32>) -> tuple<> {
  // expected-error @+1 {{call_tir: the result is '!relax.tensor<[8], f32>', not '!relax.tensor<[9], f32>'}}
  %y = relax.call_tir @copy(%x0) : (!relax.tensor<[8], f32>) -> !relax.tensor<[9], f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-note @+1 {{declared here}}
tir.prim_func private @copy(%from: read !tir.buffer<[4*n], f32>, %to: out !tir.buffer<[n], f32>)
relax.func @f(%x0: !relax.tensor<[10], f32>) -> tuple<> {
  // expected-error @+1 {{axis 0 of parameter 'from' of 'copy' is 10, which is not 4*n for any non-negative n}}
  %y = relax.call_tir @copy(%x0) : (!relax.tensor<[10], f32>) -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
tir.prim_func private @copy(%from: read !tir.buffer<[n], f32>, %to: out !tir.buffer<[n - 4], f32>)
relax.func @f(%x0: !relax.tensor<[3], f32>) -> tuple<> {
  // expected-error @+1 {{axis 0 of parameter 'to' of 'copy' would have the negative size -1}}
  %y = relax.call_tir @copy(%x0) : (!relax.tensor<[3], f32>) -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
tir.prim_func private @copy(%from: read !tir.buffer<[n], f32>, %to: out !tir.buffer<[m], f32>)
relax.func @f(%x0: !relax.tensor<[3], f32>) -> tuple<> {
  // expected-error @+1 {{the operands do not determine m in parameter 'to' of 'copy'; give the result's shape (out_sinfo)}}
  %y = relax.call_tir @copy(%x0) : (!relax.tensor<[3], f32>) -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
tir.prim_func private @copy(%from: read !tir.buffer<[8], f32>, %to: out !tir.buffer<[8], f32>)
relax.func @f(%x0: !relax.tensor<[8], f32>) -> tuple<> {
  // expected-error @+1 {{the positions in place must be distinct parameters that 'copy' writes}}
  %y = relax.call_tir_inplace @copy(%x0) inplace [0] : (!relax.tensor<[8], f32>) -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
tir.prim_func private @copy(%from: read !tir.buffer<[n], f32>, %to: out !tir.buffer<[n], f32>)
relax.func @f(%s: read !tir.buffer<[n], f32>) -> tuple<> {
  // expected-error @+1 {{is given a buffer; use to_tensor, or call the kernel directly}}
  %y = relax.call_tir @copy(%s) : (!tir.buffer<[n], f32>) -> !relax.tensor<[n], f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%s: read !tir.buffer<[n], f32>) -> tuple<> {
  // expected-error @+1 {{tuple: cannot hold a buffer; use to_tensor}}
  %y = relax.tuple %s : !tir.buffer<[n], f32> -> tuple<>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%s: read !tir.buffer<[n], f32>) -> tuple<> {
  // expected-error @+1 {{call_packed: cannot take a buffer here}}
  %y = relax.call_packed pure "g"(%s) : (!tir.buffer<[n], f32>) -> tuple<>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f() -> tuple<> {
  // expected-error @+1 {{call_dps_packed: the shapes of the results must be known}}
  %y = relax.call_dps_packed "g"() : () -> !relax.tensor<[?], f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func impure @f(%x: !relax.tensor<[n], f32>) -> tuple<> {
  // expected-error @+1 {{assert_op: the condition must be one bool}}
  relax.assert_op %x else "no"() : !relax.tensor<[n], f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-error @+1 {{must return one value that is not a buffer}}
relax.func @f(%s: read !tir.buffer<[n], f32>) -> !tir.buffer<[n], f32> {
  relax.return %s : !tir.buffer<[n], f32>
}

// -----
// expected-error @+1 {{a function's buffer parameter must say 'read', 'out' or 'inout'}}
relax.func @f(%s: !tir.buffer<[n], f32>) -> tuple<> {
}
