// RUN: relax-opt %s -relax-legalize-ops -relax-annotate-tir-op-pattern | filecheck %s

!m = !relax.tensor<[4, 4], f32>
!v = !relax.tensor<[4], f32>

// CHECK-DAG: @exp({{.*}}op_pattern = 0
// CHECK-DAG: @add({{.*}}op_pattern = 1
// CHECK-DAG: @permute_dims({{.*}}op_pattern = 2
// CHECK-DAG: @sum({{.*}}op_pattern = 3
// CHECK-DAG: @matmul({{.*}}op_pattern = 4
relax.func @main(%x: !m, %b: !v) -> !v {
  %0 = relax.exp %x : !m
  %1 = relax.add %0, %b : !m, !v -> !m
  %2 = relax.permute_dims %1 {axes = array<i64: 1, 0>} : !m
  %3 = relax.matmul %2, %x : !m
  %4 = relax.sum %3 {axis = array<i64: 1>} : !m -> !v
  relax.return %4 : !v
}
