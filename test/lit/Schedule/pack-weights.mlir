// RUN: relax-opt %s --relax-pack-weights=cpu=x86-64-v4 | filecheck %s

!a = !tir.buffer<[m, 32], f32>
!b = !tir.buffer<[32, 100], f32>
!c = !tir.buffer<[m, 100], f32>
!x = !relax.tensor<[m, 32], f32>
!w = !relax.tensor<[32, 100], f32>
!y = !relax.tensor<[m, 100], f32>

// The last panel is padded with zeros.
// CHECK: tir.prim_func private @pack(%b: read !tir.buffer<[32, 100], f32>, %packed: out !tir.buffer<[2, 32, 64], f32>)
// CHECK: scf.if
// CHECK: tir.prim_func private @matmul_packed(%a: read {{.*}}, %c: out {{.*}}, %packed: read !tir.buffer<[2, 32, 64], f32>)
// CHECK: tir.load %packed
// CHECK: tir.prim_func private @matmul(
tir.prim_func private @matmul(%a: read !a, %b: read !b, %c: out !c) {
  %zero = arith.constant 0.0 : f32
  tir.block [%i < m, %j < 100] {
    %sum = tir.reduce [%k < 32] carry(%acc = %zero : f32) {
      %0 = tir.load %a[%i, %k] : !a
      %1 = tir.load %b[%k, %j] : !b
      %2 = arith.mulf %0, %1 : f32
      %3 = arith.addf %acc, %2 : f32
      tir.yield %3 : f32
    }
    tir.store %sum, %c[%i, %j] : !c
  }
  tir.return
}

// CHECK-LABEL: @constant_factor
// CHECK: %[[P:.*]] = relax.call_tir @pack(%w)
// CHECK: relax.call_tir @matmul_packed(%x, %[[P]])
relax.func @constant_factor(%x: !x) -> !y {
  %w = relax.constant dense<1.0> : tensor<32x100xf32> -> !w
  %y = relax.call_tir @matmul(%x, %w) : (!x, !w) -> !y
  relax.return %y : !y
}

// CHECK-LABEL: @variable_factor
// CHECK-NEXT: relax.call_tir @matmul(%x, %w)
relax.func @variable_factor(%x: !x, %w: !w) -> !y {
  %y = relax.call_tir @matmul(%x, %w) : (!x, !w) -> !y
  relax.return %y : !y
}
