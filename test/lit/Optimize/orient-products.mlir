// RUN: relax-opt %s -relax-orient-products | filecheck %s
// RUN: relax-opt %s -relax-orient-products --relax-print-refusals 2>&1 >/dev/null | filecheck %s --check-prefix=WHY

!weight = !relax.tensor<[6, 4], f32>
!rows = !relax.tensor<[n, 4], f32>
!columns = !relax.tensor<[4, n], f32>

// Both transpositions cancel, and the weight's is done at load.
// CHECK-LABEL: @transposed
// CHECK: %[[W:.*]] = relax.permute_dims %w
// CHECK-NEXT: relax.matmul %x, %[[W]]
// CHECK-NEXT: relax.relu
// CHECK-NEXT: relax.return
relax.func @transposed(%x: !rows) -> !relax.tensor<[n, 6], f32> {
  %w = relax.constant dense<2.0> : tensor<6x4xf32> -> !weight
  %0 = relax.permute_dims %x : !rows -> !columns
  %1 = relax.matmul %w, %0 : !weight, !columns -> !relax.tensor<[6, n], f32>
  %2 = relax.relu %1 : !relax.tensor<[6, n], f32>
  %3 = relax.permute_dims %2 : !relax.tensor<[6, n], f32> -> !relax.tensor<[n, 6], f32>
  relax.return %3 : !relax.tensor<[n, 6], f32>
}

// CHECK-LABEL: @vector
// CHECK: relax.matmul %x, %
relax.func @vector(%x: !relax.tensor<[4], f32>) -> !relax.tensor<[6], f32> {
  %w = relax.constant dense<2.0> : tensor<6x4xf32> -> !weight
  %0 = relax.matmul %w, %x : !weight, !relax.tensor<[4], f32> -> !relax.tensor<[6], f32>
  relax.return %0 : !relax.tensor<[6], f32>
}

// CHECK-LABEL: @columns
// CHECK: relax.matmul %w, %x
// WHY: the other factor and the result would both have to be transposed
relax.func @columns(%x: !columns) -> !relax.tensor<[6, n], f32> {
  %w = relax.constant dense<2.0> : tensor<6x4xf32> -> !weight
  %0 = relax.matmul %w, %x : !weight, !columns -> !relax.tensor<[6, n], f32>
  relax.return %0 : !relax.tensor<[6, n], f32>
}
