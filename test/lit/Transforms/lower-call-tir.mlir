// RUN: relax-opt %s -relax-lower-call-tir | filecheck %s

!v = !relax.tensor<[n], f32>
!buffer = !tir.buffer<[n], f32>

tir.prim_func private @fills(%b: out !buffer, %a: read !buffer) {
  tir.block [%i < n] {
    %x = tir.load %a[%i] : !buffer
    tir.store %x, %b[%i] : !buffer
  }
  tir.return
}
tir.prim_func private @external(%a: read !buffer, %b: out !buffer)
tir.prim_func private @update(%a: inout !buffer)

// CHECK-LABEL: tir.prim_func private @delegates
// CHECK-NEXT: tir.alloc zeroed
tir.prim_func private @delegates(%a: read !buffer, %b: out !buffer) {
  %scratch = tir.alloc : !buffer
  tir.call @external(read %a, out %scratch) : !buffer, !buffer
  tir.call @external(read %scratch, out %b) : !buffer, !buffer
  tir.return
}

// CHECK-LABEL: relax.func @main
// CHECK-NEXT: %0 = tir.alloc : !tir.buffer<[n], f32>
// CHECK-NEXT: tir.call @fills(out %0, read %x)
// CHECK-NEXT: %a = relax.to_tensor %0
// CHECK-NEXT: %1 = tir.alloc zeroed
// CHECK-NEXT: tir.call @delegates(read %a, out %1)
// CHECK-NEXT: %b = relax.to_tensor %1
// CHECK-NEXT: %2 = relax.to_buffer %b
// CHECK-NEXT: tir.call @update(inout %2)
// CHECK-NEXT: %c = relax.to_tensor %2
// CHECK-NEXT: relax.return %c
relax.func @main(%x: !v) -> !v {
  %result = relax.dataflow -> !v {
    %a = relax.call_tir @fills(%x) : (!v) -> !v
    %b = relax.call_tir @delegates(%a) : (!v) -> !v
    %c = relax.call_tir_inplace @update(%b) inplace [0] : (!v) -> !v
    relax.yield %c : !v
  }
  relax.return %result : !v
}

tir.prim_func private @pairs(%a: read !tir.buffer<[2*k], f32>, %b: out !tir.buffer<[k], f32>)

// CHECK-LABEL: relax.func @unproved
// CHECK-NEXT: relax.match_cast %x {{.*}} binds [d]
// CHECK-NEXT: sym.check d == 2*floordiv(d, 2) else "axis 0 of parameter 'a' of 'pairs' is "
// CHECK-NEXT: tir.alloc zeroed using(%d : !sym.dim<d>) : !tir.buffer<[floordiv(d, 2)], f32>
relax.func @unproved(%x: !relax.tensor<[?], f32>) -> !relax.tensor<[?], f32> {
  %y = relax.call_tir @pairs(%x) : (!relax.tensor<[?], f32>) -> !relax.tensor<[?], f32>
  relax.return %y : !relax.tensor<[?], f32>
}
