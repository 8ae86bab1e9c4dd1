// RUN: relax-opt %s -relax-legalize -relax-lower-to-linalg | filecheck %s
// RUN: not relax-opt %s -relax-lower-to-linalg 2>&1 | filecheck %s --check-prefix=EARLY

!x = !relax.tensor<[n, 4], f32>
!w = !relax.tensor<[4, 4], f32>

// CHECK-NOT: {{(relax|tir|sym)\.}}
// CHECK: func.func @main({{.*}}tensor<?x4xf32>{{.*}}tensor<4x4xf32>{{.*}}) -> tensor<?x4xf32>
// CHECK: tensor.dim
// CHECK: linalg.generic {{.*}}["parallel", "parallel", "reduction"]
// CHECK: linalg.generic {{.*}}["parallel", "parallel"]
// CHECK: math.tanh
// CHECK-NOT: {{(relax|tir|sym)\.}}
// EARLY: linalg on tensors cannot express 'relax.matmul'
relax.func @main(%x: !x, %w: !w) -> !x {
  %0 = relax.matmul %x, %w : !x, !w -> !x
  %1 = relax.tanh %0 : !x
  relax.return %1 : !x
}
