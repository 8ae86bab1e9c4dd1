// RUN: relax-opt %s -relax-legalize-ops -relax-lower-call-tir -relax-static-plan-block-memory | filecheck %s

!v = !relax.tensor<[n], f32>
!row = !relax.tensor<[1, n], f32>

// CHECK-LABEL: relax.func @chain
// CHECK-NEXT: %0 = tir.alloc
// CHECK-NEXT: tir.call @exp(read %x, out %0)
// CHECK-NEXT: %1 = tir.alloc
// CHECK-NEXT: tir.call @log(read %0, out %1)
// CHECK-NEXT: %2 = tir.view %0
// CHECK-NEXT: tir.call @abs(read %1, out %2)
// CHECK-NEXT: %3 = tir.alloc
// CHECK-NEXT: tir.call @sin(read %2, out %3)
// CHECK-NEXT: relax.to_tensor %3
relax.func @chain(%x: !v) -> !v {
  %a = relax.exp %x : !v
  %b = relax.log %a : !v
  %c = relax.abs %b : !v
  %d = relax.sin %c : !v
  relax.return %d : !v
}

// The view of the first buffer is still needed when the second is allocated.
// CHECK-LABEL: relax.func @view_keeps_alive
// CHECK-NEXT: %0 = tir.alloc
// CHECK-NEXT: tir.call
// CHECK-NEXT: %1 = tir.view %0 {{.*}} to !tir.buffer<[1, n], f32>
// CHECK-NEXT: %2 = tir.alloc
relax.func @view_keeps_alive(%x: !v) -> !row {
  %a = relax.add %x, %x : !v
  %view = relax.expand_dims %a {axis = array<i64: 0>} : !v -> !row
  %b = relax.cos %x : !v
  %sum = relax.add %view, %b : !row, !v -> !row
  relax.return %sum : !row
}

tir.prim_func private @step(%before: read !tir.buffer<[n], f32>, %state: inout !tir.buffer<[n], f32>)

// CHECK-LABEL: relax.func @snapshot
// CHECK: tir.call @step(read %before, inout %0)
relax.func @snapshot(%x: !v) -> !v {
  %state = tir.alloc zeroed : !tir.buffer<[n], f32>
  %before = relax.to_tensor %state : !tir.buffer<[n], f32> -> !v
  tir.call @step(read %before, inout %state) : !v, !tir.buffer<[n], f32>
  %after = relax.to_tensor %state : !tir.buffer<[n], f32> -> !v
  relax.return %after : !v
}

!cache = !tir.buffer<[8], f32>

tir.prim_func private @clear(%cache: out !cache) {
  %zero = arith.constant 0.0 : f32
  tir.block [%i < 8] {
    tir.store %zero, %cache[%i] : !cache
  }
  tir.return
}

// CHECK-LABEL: @borrowed
// CHECK-NOT: relax.to_tensor %cache
// CHECK: tir.call @{{.*}}(read %cache, out
// CHECK: tir.call @clear
relax.func impure @borrowed(%cache: inout !cache) -> !relax.tensor<[8], f32> {
  %now = relax.to_tensor %cache : !cache -> !relax.tensor<[8], f32>
  %y = relax.exp %now : !relax.tensor<[8], f32> -> !relax.tensor<[8], f32>
  tir.call @clear(out %cache) : !cache
  relax.return %y : !relax.tensor<[8], f32>
}

// CHECK-LABEL: @written_between
// CHECK: relax.to_tensor %cache
relax.func impure @written_between(%cache: inout !cache) -> !relax.tensor<[8], f32> {
  %now = relax.to_tensor %cache : !cache -> !relax.tensor<[8], f32>
  tir.call @clear(out %cache) : !cache
  %y = relax.exp %now : !relax.tensor<[8], f32> -> !relax.tensor<[8], f32>
  relax.return %y : !relax.tensor<[8], f32>
}

// CHECK-LABEL: @foreign_code_between
// CHECK: relax.to_tensor %cache
relax.func impure @foreign_code_between(%cache: inout !cache) -> !relax.tensor<[8], f32> {
  %now = relax.to_tensor %cache : !cache -> !relax.tensor<[8], f32>
  %nothing = relax.call_packed "anything"() : () -> tuple<>
  %y = relax.exp %now : !relax.tensor<[8], f32> -> !relax.tensor<[8], f32>
  relax.return %y : !relax.tensor<[8], f32>
}
