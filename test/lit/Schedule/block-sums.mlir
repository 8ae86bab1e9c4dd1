// RUN: relax-opt %s -tir-block-sums | filecheck %s

!long = !tir.buffer<[n], f32>
!one = !tir.buffer<[], f32>

// The total and what it has lost go from block to block.
// CHECK-LABEL: @long_sum
// CHECK: tir.dim[floordiv(n + 31, 32)]
// CHECK: tir.for {{.*}} carry(%[[LOST:[a-z_0-9]*]] = {{.*}}, %[[TOTAL:[a-z_0-9]*]] = {{.*}})
// CHECK: %[[PART:.*]] = tir.for {{.*}} carry({{.*}} = %[[LOST]] : f32)
// CHECK: %[[NEXT:.*]] = arith.addf %[[TOTAL]], %[[PART]]
// CHECK: arith.subf %[[NEXT]], %[[TOTAL]]
tir.prim_func @long_sum(%x: read !long, %y: out !one) {
  %zero = arith.constant 0.0 : f32
  %sum = tir.reduce [%k < n] carry(%acc = %zero : f32) {
    %0 = tir.load %x[%k] : !long
    %1 = arith.addf %acc, %0 : f32
    tir.yield %1 : f32
  }
  tir.store %sum, %y[] : !one
  tir.return
}

// CHECK-LABEL: @short_sum
// CHECK: tir.reduce [%{{.*}} < 64]
tir.prim_func @short_sum(%x: read !tir.buffer<[64], f32>, %y: out !one) {
  %zero = arith.constant 0.0 : f32
  %sum = tir.reduce [%k < 64] carry(%acc = %zero : f32) {
    %0 = tir.load %x[%k] : !tir.buffer<[64], f32>
    %1 = arith.addf %acc, %0 : f32
    tir.yield %1 : f32
  }
  tir.store %sum, %y[] : !one
  tir.return
}

// Each step reads the total so far, so the steps keep their order.
// CHECK-LABEL: @recurrence
// CHECK: tir.reduce [%{{.*}} < n]
tir.prim_func @recurrence(%x: read !long, %y: out !one) {
  %zero = arith.constant 0.0 : f32
  %last = tir.reduce [%k < n] carry(%acc = %zero : f32) {
    %0 = tir.load %x[%k] : !long
    %1 = arith.mulf %acc, %0 : f32
    %2 = arith.addf %acc, %1 : f32
    tir.yield %2 : f32
  }
  tir.store %last, %y[] : !one
  tir.return
}
