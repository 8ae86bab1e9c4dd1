// RUN: relax-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{a buffer's sizes must be known}}
!b = !tir.buffer<[?], f32>

// -----
// expected-error @+1 {{'index' is not an element type}}
!b = !tir.buffer<[4], index>

// -----
// expected-error @+1 {{the shape [-4] has a negative size}}
!b = !tir.buffer<[-4], f32>

// -----
// expected-error @+1 {{has too many elements}}
!b = !tir.buffer<[4294967296, 4294967296], f32>

// -----
// expected-error @+1 {{expected a device after the element type}}
!b = !tir.buffer<[4], f32, 3>

// -----
// expected-error @+1 {{parameter 'a' of 'f' names the symbol m, whose value the parameters do not determine}}
tir.prim_func private @f(%a: read !tir.buffer<[n*m], f32>)

// -----
// expected-error @+1 {{parameter 'a' of 'f' must be a buffer or a scalar}}
tir.prim_func private @f(%a: !relax.tensor<[4], f32>)

// -----
tir.prim_func @f() {
  // expected-error @+1 {{the symbol n is not bound by the parameters of 'f'}}
  %n = tir.dim [n]
  tir.return
}

// -----
tir.prim_func @f(%a: read !tir.buffer<[n], f32>) {
  %one = arith.constant 1 : index
  tir.block [%i < n] {
    %next = arith.addi %i, %one : index
    // expected-error @+1 {{index out of bounds: it reaches n on axis 0 of 'a', a buffer of shape [n]}}
    %x = tir.load %a[%next] : !tir.buffer<[n], f32>
  }
  tir.return
}

// -----
// No error: a caller that has checked n <= 3 never enters the loop.
tir.prim_func @f(%a: read !tir.buffer<[3], f32>, %like: read !tir.buffer<[n], f32>) {
  %second = arith.constant 8 : index
  tir.block [%i < floordiv(n, 16)] {
    %x = tir.load %a[%second] : !tir.buffer<[3], f32>
  }
  tir.return
}

// -----
tir.prim_func @f(%a: inout !tir.buffer<[n], f32>, %s: f32) {
  %before = arith.constant -1 : index
  // expected-error @+1 {{index out of bounds: it reaches -1}}
  tir.store %s, %a[%before] : !tir.buffer<[n], f32>
  tir.return
}

// -----
tir.prim_func @f(%a: read !tir.buffer<[n], f32>) {
  // expected-error @+1 {{has 0 indices for a buffer of rank 1}}
  %x = tir.load %a[] : !tir.buffer<[n], f32>
  tir.return
}

// -----
tir.prim_func @f(%a: read !tir.buffer<[n], f32>) {
  %i = tir.dim [0]
  // expected-error @+1 {{accesses 'vector<4xi32>' in a buffer of 'f32'}}
  %x = tir.load %a[%i] : !tir.buffer<[n], f32>, vector<4xi32>
  tir.return
}

// -----
tir.prim_func @f(%a: read !tir.buffer<[n], f32>) {
  // expected-error @+1 {{of shape [n + 1] does not fit in [n]}}
  %b = tir.view %a : !tir.buffer<[n], f32> to !tir.buffer<[n + 1], f32>
  tir.return
}

// -----
tir.prim_func @f(%a: read !tir.buffer<[n], f32>) {
  // expected-error @+1 {{cannot change the element type}}
  %b = tir.view %a : !tir.buffer<[n], f32> to !tir.buffer<[n], i32>
  tir.return
}

// -----
tir.prim_func @f(%a: read !tir.buffer<[n], f32>) {
  // expected-error @+1 {{comes before its source}}
  %b = tir.view %b : !tir.buffer<[n], f32> to !tir.buffer<[n], f32>
  tir.return
}

// -----
tir.prim_func @f(%a: read !tir.buffer<[n], f32>, %c: i1) {
  // expected-error @+1 {{cannot produce a buffer}}
  %b = arith.select %c, %a, %a : !tir.buffer<[n], f32>
  tir.return
}

// -----
tir.prim_func @f(%a: inout !tir.buffer<[n], f32>, %s: f32) {
  %r = tir.reduce [%k < n] carry(%acc = %s : f32) {
    // expected-error @+1 {{cannot be inside a 'tir.reduce'; use 'tir.for'}}
    tir.store %acc, %a[%k] : !tir.buffer<[n], f32>
    tir.yield %acc : f32
  }
  tir.return
}

// -----
tir.prim_func @f(%s: f32) {
  %n = tir.dim [4]
  // expected-error @+1 {{cannot be parallel and carry values}}
  %r = tir.for parallel %i < %n carry(%acc = %s : f32) {
    tir.yield %acc : f32
  }
  tir.return
}

// -----
tir.prim_func @f(%s: f32) {
  // expected-error @+1 {{must yield and return the types that it carries}}
  %r = tir.reduce [%k < 4] carry(%acc = %s : f32) {
    tir.yield %k : index
  }
  tir.return
}

// -----
tir.prim_func @f() {
  // expected-error @+1 {{needs known extents}}
  tir.block [%i < ?] {
  }
  tir.return
}

// -----
tir.prim_func @f() {
  // expected-error @+1 {{'g' is not a kernel of this module}}
  tir.call @g()
  tir.return
}

// -----
// expected-note @+1 {{declared here}}
tir.prim_func private @copy(%from: read !tir.buffer<[n], f32>, %to: out !tir.buffer<[n], f32>)
tir.prim_func @f(%a: read !tir.buffer<[n], f32>) {
  // expected-error @+1 {{'copy' takes 2 arguments, but is given 1}}
  tir.call @copy(read %a) : !tir.buffer<[n], f32>
  tir.return
}

// -----
// expected-note @+1 {{declared here}}
tir.prim_func private @copy(%from: read !tir.buffer<[n], f32>, %to: out !tir.buffer<[n], f32>)
tir.prim_func @f(%a: read !tir.buffer<[n], f32>, %b: inout !tir.buffer<[n + 1], f32>) {
  // expected-error @+1 {{axis 0 of parameter 'to' of 'copy' is n + 1, but must be n}}
  tir.call @copy(read %a, out %b) : !tir.buffer<[n], f32>, !tir.buffer<[n + 1], f32>
  tir.return
}

// -----
// expected-error @+1 {{must be inside a 'tir.prim_func'}}
%0 = tir.dim [4]
