// RUN: relax-opt %s -relax-widen-halves=cpu=x86-64-v3 | filecheck %s

!rows = !relax.tensor<[n, 64], f16>
!row = !relax.tensor<[1, 64], f16>
!square = !relax.tensor<[64, 64], f16>

// CHECK-LABEL: relax.func @with_a_weight
// CHECK: relax.astype %x
// CHECK: relax.astype %w
// CHECK: relax.matmul {{.*}} -> !relax.tensor<[n, 64], f32>
// CHECK: relax.astype {{.*}} -> !relax.tensor<[n, 64], f16>
relax.func @with_a_weight(%x: !rows) -> !rows {
  %w = relax.weight "w" digest "ab" : !square
  %y = relax.matmul %x, %w : !rows, !square -> !rows
  relax.return %y : !rows
}

// CHECK-LABEL: relax.func @one_row
// CHECK-NOT: relax.astype
relax.func @one_row(%x: !row, %m: !square) -> !row {
  %y = relax.matmul %x, %m : !row, !square -> !row
  relax.return %y : !row
}
