// RUN: relax-opt %s -relax-legalize-ops | relax-opt -relax-raise-kernels | filecheck %s

!vector = !relax.tensor<[n], f32>
!buffer = !tir.buffer<[n], f32>

// The constant comes back out of the kernel, which goes.
// CHECK-LABEL: @legalised
// CHECK-NEXT: %[[TWO:.*]] = relax.constant dense<2.0
// CHECK-NEXT: relax.subtract %[[TWO]], %x
relax.func @legalised(%x: !vector) -> !vector {
  %0 = relax.constant dense<2.0> : tensor<f32> -> !relax.tensor<[], f32>
  %1 = relax.subtract %0, %x : !relax.tensor<[], f32>, !vector -> !vector
  relax.return %1 : !vector
}

// A tag is checked, and never trusted.
// CHECK-LABEL: @wrong_tags
// CHECK-NEXT: relax.call_tir @edited
// CHECK-NEXT: relax.call_tir @too_few_operands
// CHECK-NEXT: relax.call_tir @no_such_parameter
// CHECK-NOT: @subtract
relax.func @wrong_tags(%x: !vector) -> !vector {
  %0 = relax.call_tir @edited(%x) : (!vector) -> !vector
  %1 = relax.call_tir @too_few_operands(%0) : (!vector) -> !vector
  %2 = relax.call_tir @no_such_parameter(%1) : (!vector) -> !vector
  relax.return %2 : !vector
}

tir.prim_func private @edited(%x: read !buffer, %y: out !buffer) attributes {relax.operator = ["relax.exp", {}, 0]} {
  tir.block [%i < n] {
    %0 = tir.load %x[%i] : !buffer
    %1 = math.log %0 : f32
    tir.store %1, %y[%i] : !buffer
  }
  tir.return
}
tir.prim_func private @too_few_operands(%x: read !buffer, %y: out !buffer) attributes {relax.operator = ["relax.matmul", {}, 0]}
tir.prim_func private @no_such_parameter(%x: read !buffer, %y: out !buffer) attributes {relax.operator = ["relax.exp", {}, 7]}
