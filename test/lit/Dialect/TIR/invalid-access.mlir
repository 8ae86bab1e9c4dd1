// RUN: relax-opt %s -split-input-file -verify-diagnostics

// expected-note @+1 {{declare it 'inout' if that is intended}}
tir.prim_func @f(%a: read !tir.buffer<[n], f32>, %s: f32) {
  tir.block [%i < n] {
    // expected-error @+1 {{parameter 'a' of 'f' is 'read', but this store writes it}}
    tir.store %s, %a[%i] : !tir.buffer<[n], f32>
  }
  tir.return
}

// -----
tir.prim_func private @copy(%from: read !tir.buffer<[n], f32>, %to: out !tir.buffer<[n], f32>)
// expected-note @+1 {{declare it 'inout' if that is intended}}
tir.prim_func @f(%a: read !tir.buffer<[n], f32>, %b: read !tir.buffer<[n], f32>) {
  %view = tir.view %b : !tir.buffer<[n], f32> to !tir.buffer<[n], f32>
  // expected-error @+1 {{parameter 'b' of 'f' is 'read', but this call writes it}}
  tir.call @copy(read %a, out %view) : !tir.buffer<[n], f32>, !tir.buffer<[n], f32>
  tir.return
}

// -----
// expected-note @+1 {{declare it 'inout' if that is intended}}
tir.prim_func @f(%a: out !tir.buffer<[n], f32>) {
  tir.block [%i < n] {
    // expected-error @+1 {{parameter 'a' of 'f' is 'out', but is read here before it is written}}
    %x = tir.load %a[%i] : !tir.buffer<[n], f32>
    tir.store %x, %a[%i] : !tir.buffer<[n], f32>
  }
  tir.return
}

// -----
// expected-note @+1 {{declare it 'inout' if that is intended}}
tir.prim_func @f(%a: out !tir.buffer<[n], f32>, %s: f32) {
  tir.block [%i < n - 1] {
    tir.store %s, %a[%i] : !tir.buffer<[n], f32>
  }
  %last = tir.dim [n - 1]
  // expected-error @+1 {{is read here before it is written}}
  %x = tir.load %a[%last] : !tir.buffer<[n], f32>
  tir.store %x, %a[%last] : !tir.buffer<[n], f32>
  tir.return
}

// -----
tir.prim_func private @copy(%from: read !tir.buffer<[n], f32>, %to: out !tir.buffer<[n], f32>)
// expected-note @+1 {{declare it 'inout' if that is intended}}
tir.prim_func @f(%a: out !tir.buffer<[n], f32>, %b: out !tir.buffer<[n], f32>) {
  // expected-error @+1 {{parameter 'a' of 'f' is 'out', but is read here before it is written}}
  tir.call @copy(read %a, out %b) : !tir.buffer<[n], f32>, !tir.buffer<[n], f32>
  tir.call @copy(read %b, out %a) : !tir.buffer<[n], f32>, !tir.buffer<[n], f32>
  tir.return
}

// -----
// No large `n` leaves anything to write.
!few = !tir.buffer<[-n + 8], f32>
tir.prim_func @f(%x: read !tir.buffer<[n], f32>, %a: out !few, %s: f32) {
  %last = tir.dim [-n + 7]
  tir.block [%i < -2*n + 16] {
    %0 = arith.minsi %i, %last : index
    tir.store %s, %a[%0] : !few
  }
  tir.return
}

// -----
// What a counter counts may also have set the size.
tir.prim_func @f(%a: out !tir.buffer<[n], f32>, %s: f32) {
  %count = tir.alloc : !tir.buffer<[], i64>
  tir.block [%i < 4] {
    %0 = tir.load %count[] : !tir.buffer<[], i64>
    %1 = arith.index_cast %0 : i64 to index
    tir.store %s, %a[%1] : !tir.buffer<[n], f32>
  }
  tir.return
}

// -----
// expected-note @+1 {{declare it 'inout' if that is intended}}
tir.prim_func @f(%a: out !tir.buffer<[n], f32>, %s: f32) {
  tir.block [%i < floordiv(n, 2)] {
    // expected-error @+1 {{parameter 'a' of 'f' is 'out', but is left partly unwritten}}
    tir.store %s, %a[%i] : !tir.buffer<[n], f32>
  }
  tir.return
}

// -----
// expected-error @+2 {{parameter 'a' of 'f' is 'out', but is never written}}
// expected-note @+1 {{declare it 'inout' if that is intended}}
tir.prim_func @f(%a: out !tir.buffer<[n], f32>) {
  tir.return
}

// -----
// expected-error @+1 {{a kernel without a body must say 'read', 'out' or 'inout' here}}
tir.prim_func private @f(%a: !tir.buffer<[n], f32>)

// -----
// expected-error @+1 {{parameter 's' of 'f' cannot be 'out': only buffers are written}}
tir.prim_func private @f(%s: out f32)

// -----
tir.prim_func private @copy(%from: read !tir.buffer<[n], f32>, %to: out !tir.buffer<[n], f32>)
tir.prim_func @f(%a: inout !tir.buffer<[n], f32>) {
  // expected-error @+1 {{parameter 'to' of 'copy' is 'out', but its buffer is also passed as 'from'}}
  tir.call @copy(read %a, out %a) : !tir.buffer<[n], f32>, !tir.buffer<[n], f32>
  tir.return
}

// -----
tir.prim_func private @copy(%from: read !tir.buffer<[n], f32>, %to: out !tir.buffer<[n], f32>)
tir.prim_func @f(%a: inout !tir.buffer<[n], f32>) {
  %view = tir.view %a : !tir.buffer<[n], f32> to !tir.buffer<[n], f32>
  // expected-error @+1 {{its buffer is also passed as 'from'}}
  tir.call @copy(read %view, out %a) : !tir.buffer<[n], f32>, !tir.buffer<[n], f32>
  tir.return
}

// -----
tir.prim_func private @copy(%from: read !tir.buffer<[n], f32>, %to: out !tir.buffer<[n], f32>)
tir.prim_func @f(%a: read !tir.buffer<[n], f32>, %b: read !tir.buffer<[n], f32>) {
  // expected-error @+1 {{parameter 'to' of 'copy' is 'out', but the call says 'read'}}
  tir.call @copy(read %a, read %b) : !tir.buffer<[n], f32>, !tir.buffer<[n], f32>
  tir.return
}
