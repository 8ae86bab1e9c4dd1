// RUN: relax-opt %s -relax-legalize-ops | filecheck %s

// CHECK-LABEL: relax.func @main
// CHECK-NEXT: sym.check k == j else "matmul: inner dimensions differ: " [k]
// CHECK-NEXT: %product = relax.call_tir @matmul(%a, %b)
// CHECK-NEXT: %squared = relax.call_tir @power(%product)
// CHECK-NEXT: relax.shape : !relax.shape<[4*m]>
// CHECK-NEXT: %flat = relax.reshape
// CHECK-NEXT: sym.value : !sym.dim<m>
// CHECK-NEXT: %e = relax.call_tir @exp(%flat, %{{.*}})
// CHECK: %row = relax.reshape %e
relax.func @main(%a: !relax.tensor<[m, k], f16>, %b: !relax.tensor<[j, 4], f16>) -> !relax.tensor<*, f32> {
  %product = relax.matmul %a, %b {out_dtype = f32} : !relax.tensor<[m, k], f16>, !relax.tensor<[j, 4], f16> -> !relax.tensor<[m, 4], f32>
  %two = relax.constant dense<2.0> : tensor<f32> -> !relax.tensor<[], f32>
  %squared = relax.power %product, %two : !relax.tensor<[m, 4], f32>, !relax.tensor<[], f32> -> !relax.tensor<[m, 4], f32>
  %shape = relax.shape : !relax.shape<[4*m]>
  %flat = relax.reshape %squared, %shape : !relax.tensor<[m, 4], f32>, !relax.shape<[4*m]> -> !relax.tensor<[4*m], f32>
  %e = relax.exp %flat : !relax.tensor<[4*m], f32>
  %row = relax.expand_dims %e {axis = array<i64: 0>} : !relax.tensor<[4*m], f32> -> !relax.tensor<*, f32>
  relax.return %row : !relax.tensor<*, f32>
}

// CHECK-LABEL: @unknown_rank
// CHECK-NEXT: relax.exp
relax.func @unknown_rank(%x: !relax.tensor<*, f32>) -> !relax.tensor<*, f32> {
  %y = relax.exp %x : !relax.tensor<*, f32>
  relax.return %y : !relax.tensor<*, f32>
}

// CHECK: tir.prim_func private @matmul(%x0: read !tir.buffer<[m, k], f16>, %x1: read !tir.buffer<[j, 4], f16>, %y: out !tir.buffer<[m, 4], f32>)
// CHECK-NEXT: tir.block [%i0 < m, %i1 < 4]
// CHECK: tir.reduce [%k0 < k] carry(%acc = %cst : f32)
// CHECK: arith.extf

// CHECK-LABEL: tir.prim_func private @power
// CHECK-NOT: math.powf
// CHECK: arith.mulf %0, %0
