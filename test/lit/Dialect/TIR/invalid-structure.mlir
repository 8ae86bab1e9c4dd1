// RUN: relax-opt %s -split-input-file -verify-diagnostics
// Ops whose parts do not fit together. Many can be written only in the generic syntax.

tir.prim_func @f(%a: read !tir.buffer<[4], f32>, %on: i1) {
  %k = arith.constant 0 : index
  // expected-error @+1 {{a mask or a vector index needs a vector type}}
  %0 = tir.load %a[%k] mask %on : !tir.buffer<[4], f32>
  tir.return
}

// -----
tir.prim_func @f(%a: read !tir.buffer<[4], f32>) {
  %k = arith.constant 0 : index
  // expected-error @+1 {{needs a scalar or a one-dimensional vector}}
  %0 = tir.load %a[%k] : !tir.buffer<[4], f32>, vector<2x2xf32>
  tir.return
}

// -----
tir.prim_func @f(%a: read !tir.buffer<[4], f32>) {
  %k = arith.constant dense<0> : vector<2xindex>
  // expected-error @+1 {{needs as many lanes in its mask and indices as in its value}}
  %0 = "tir.load"(%a, %k) {operandSegmentSizes = array<i32: 1, 1, 0>} : (!tir.buffer<[4], f32>, vector<2xindex>) -> vector<4xf32>
  tir.return
}

// -----
tir.prim_func @f(%x: ui8) {
  // expected-error @+1 {{cannot change the width}}
  %0 = tir.signless %x : ui8 to i16
  tir.return
}

// -----
tir.prim_func @f() {
  %sums = arith.constant dense<0.0> : vector<2xf32>
  %x = arith.constant dense<1> : vector<8xi8>
  // expected-error @+1 {{needs all floats or all integers}}
  %0 = tir.dot %sums, %x, %x : vector<2xf32>, vector<8xi8>
  tir.return
}

// -----
tir.prim_func @f() {
  %sums = arith.constant dense<0> : vector<2xi32>
  %x = arith.constant dense<1> : vector<4xi8>
  // expected-error @+1 {{needs 4 lanes of each factor for each sum}}
  %0 = tir.dot %sums, %x, %x : vector<2xi32>, vector<4xi8>
  tir.return
}

// -----
tir.prim_func @f(%on: i1) {
  // expected-error @+1 {{needs one more piece of text than it has values}}
  "tir.assert"(%on) {text = []} : (i1) -> ()
  tir.return
}

// -----
tir.prim_func @f() {
  // expected-error @+1 {{needs an index argument for each axis, then one for each carried value}}
  "tir.block"() ({
    tir.yield
  }) {extents = [#sym.expr<4>]} : () -> ()
  tir.return
}

// -----
tir.prim_func @f(%x: f32) {
  // expected-error @+1 {{may have one merge region, which takes two states and yields one}}
  %r = tir.reduce [%k < 4] carry(%s = %x : f32) {
    tir.yield %s : f32
  } merge (%p: f32) {
    tir.yield %p : f32
  }
  tir.return
}

// -----
tir.prim_func @f(%x: f32) {
  %r = tir.reduce [%k < 4] carry(%s = %x : f32) {
    tir.yield %s : f32
  } merge (%p: f32, %q: f32) {
    // expected-error @+1 {{cannot be in a merge region, which holds only scalar arithmetic}}
    %0 = tir.dim [4]
    tir.yield %p : f32
  }
  tir.return
}

// -----
tir.prim_func @f(%x: f32) {
  %r = tir.reduce [%k < 4] carry(%s = %x : f32) {
    tir.yield %s : f32
  } merge (%p: f32, %q: f32) {
    // expected-error @+1 {{is in a merge region, which uses only its arguments and constants}}
    %0 = arith.addf %p, %x : f32
    tir.yield %0 : f32
  }
  tir.return
}

// -----
// expected-error @+1 {{an attribute repeats a part of the signature}}
tir.prim_func private @f() attributes {sym_name = "g"}

// -----
// expected-error @+1 {{returns nothing; use an 'out' parameter}}
"tir.prim_func"() ({}) {sym_name = "f", sym_visibility = "private", function_type = () -> f32, access = [], arg_names = []} : () -> ()

// -----
// expected-error @+1 {{must end with 'tir.return'}}
tir.prim_func @f() {
  llvm.unreachable
}

// -----
tir.prim_func @f(%x: f32) {
  // expected-error @+1 {{needs one access mode for each argument}}
  "tir.call"(%x) {callee = @f, access = []} : (f32) -> ()
  tir.return
}

// -----
// expected-error @+1 {{needs one entry of 'access' for each parameter}}
"tir.prim_func"() ({}) {sym_name = "f", sym_visibility = "private", function_type = (f32) -> (), access = [], arg_names = ["x"]} : () -> ()

// -----
tir.prim_func @f() {
  %x = arith.constant dense<1> : vector<4xi16>
  // expected-error @+1 {{needs factors that are narrower than the sums}}
  %0 = tir.dot %x, %x, %x : vector<4xi16>, vector<4xi16>
  tir.return
}
