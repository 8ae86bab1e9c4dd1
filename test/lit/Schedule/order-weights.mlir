// RUN: relax-opt %s --relax-order-weights | filecheck %s

!x = !tir.buffer<[n, 3, 4], f32>
!w = !tir.buffer<[16, 4, 3], f32>
!y = !tir.buffer<[n, 16], f32>

// CHECK-LABEL: relax.func @main
// CHECK: %[[ORDERED:.*]] = relax.call_tir @order_weight{{.*}}!relax.tensor<[3, 4, 16], f32>
// CHECK: relax.call_tir @window_{{[0-9]+}}(%x, %[[ORDERED]])
// CHECK: relax.call_tir @window(%x, %unknown)
relax.func @main(%x: !relax.tensor<[n, 3, 4], f32>, %unknown: !relax.tensor<[16, 4, 3], f32>)
    -> !relax.tensor<[n, 16], f32> {
  %w = relax.constant dense<1.0> : tensor<16x4x3xf32> -> !relax.tensor<[16, 4, 3], f32>
  %a = relax.call_tir @window(%x, %w)
      : (!relax.tensor<[n, 3, 4], f32>, !relax.tensor<[16, 4, 3], f32>) -> !relax.tensor<[n, 16], f32>
  %b = relax.call_tir @window(%x, %unknown)
      : (!relax.tensor<[n, 3, 4], f32>, !relax.tensor<[16, 4, 3], f32>) -> !relax.tensor<[n, 16], f32>
  %y = relax.add %a, %b : !relax.tensor<[n, 16], f32>, !relax.tensor<[n, 16], f32> -> !relax.tensor<[n, 16], f32>
  relax.return %y : !relax.tensor<[n, 16], f32>
}

// CHECK: tir.prim_func private @window_{{.*}}%w: read !tir.buffer<[3, 4, 16], f32>
// CHECK: tir.load %w[%k0, %k1, %i1]
tir.prim_func private @window(%x: read !x, %w: read !w, %y: out !y) attributes {tir.vulkan = 0} {
  %zero = arith.constant 0.0 : f32
  tir.block [%i < n, %f < 16] {
    %sum = tir.reduce [%tap < 3, %c < 4] carry(%acc = %zero : f32) {
      %0 = tir.load %x[%i, %tap, %c] : !x
      %1 = tir.load %w[%f, %c, %tap] : !w
      %2 = arith.mulf %0, %1 : f32
      %3 = arith.addf %acc, %2 : f32
      tir.yield %3 : f32
    }
    tir.store %sum, %y[%i, %f] : !y
  }
  tir.return
}
