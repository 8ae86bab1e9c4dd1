// RUN: relax-opt %s -relax-bind-dynamic-dims | filecheck %s

!x = !relax.tensor<[?, 4], f32>

tir.prim_func private @repeat(%in: read !tir.buffer<[n], f32>, %k: !sym.dim<k>, %out: out !tir.buffer<[k, n], f32>)

// One name serves both uses, and does not leave the function.
// CHECK: @operators({{.*}}) -> !relax.tensor<[?, 4], f32>
// CHECK-NEXT: %0, %d = relax.match_cast %x {{.*}} to !relax.tensor<[d, 4], f32> binds [d]
// CHECK-NEXT: %e = relax.exp %0 : !relax.tensor<[d, 4], f32>
// CHECK-NEXT: %sum = relax.add %e, %0 : !relax.tensor<[d, 4], f32>
relax.func @operators(%x: !x) -> !x {
  %e = relax.exp %x : !x
  %sum = relax.add %e, %x : !x
  relax.return %sum : !x
}

// CHECK-LABEL: @kernels
// CHECK-NEXT: relax.match_cast %x : !relax.tensor<*, f32> to !relax.tensor<[d], f32>
// CHECK-NEXT: relax.match_cast %count : i64 to !sym.dim<d_1>
// CHECK-NEXT: relax.call_tir {{.*}} -> !relax.tensor<[d_1, d], f32>
relax.func @kernels(%x: !relax.tensor<*, f32>, %count: i64) -> !relax.tensor<*, f32> {
  %y = relax.call_tir @repeat(%x, %count) : (!relax.tensor<*, f32>, i64) -> !relax.tensor<*, f32>
  relax.return %y : !relax.tensor<*, f32>
}
