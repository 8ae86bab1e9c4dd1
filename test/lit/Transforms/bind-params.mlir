// RUN: relax-opt %s -split-input-file -verify-diagnostics -relax-bind-params | filecheck %s

!w = !relax.tensor<[k, m], f32>
!x = !relax.tensor<[n, k], f32>
!bias = !relax.tensor<[m], f32>
!y = !relax.tensor<[n, m], f32>

// CHECK: @dense(%x: !relax.tensor<[n, 8], f32>) -> !relax.tensor<[n, 2], f32>
// CHECK-NEXT: %w = relax.weight "w" digest "ab" : !relax.tensor<[8, 2], f32>
// CHECK-NEXT: %bias = relax.constant dense<[1.000000e+00, 2.000000e+00]>
// CHECK-NEXT: relax.matmul %x, %w
relax.func @dense(%x: !x, %w: !w {relax.bind = {name = "w", digest = "ab", type = !relax.tensor<[8, 2], f32>}},
                  %bias: !bias {relax.bind = dense<[1.0, 2.0]> : tensor<2xf32>}) -> !y {
  %0 = relax.matmul %x, %w : !x, !w -> !y
  %1 = relax.add %0, %bias : !y, !bias -> !y
  relax.return %1 : !y
}

// CHECK-LABEL: @caller
// CHECK-NEXT: relax.call @dense(%x) {{.*}} -> !relax.tensor<[n, 2], f32>
relax.func @caller(%x: !x, %w: !w, %bias: !bias) -> !y {
  %0 = relax.call @dense(%x, %w, %bias) : (!x, !w, !bias) -> !y
  relax.return %0 : !y
}

// -----
// expected-error @+2 {{parameter 'x' of 'f' must have dtype float32, but has int32}}
// expected-note @+1 {{declared here}}
relax.func @f(%x: !relax.tensor<[], f32> {relax.bind = dense<1> : tensor<i32>}) -> !relax.tensor<[], f32> {
  relax.return %x : !relax.tensor<[], f32>
}

// -----
// expected-error @+1 {{parameter 'b' of 'f' is a buffer, and cannot be bound}}
relax.func @f(%x: f32, %b: read !tir.buffer<[], f32> {relax.bind = dense<1.0> : tensor<f32>}) -> f32 {
  relax.return %x : f32
}
