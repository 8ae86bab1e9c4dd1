// RUN: relax-opt %s -relax-unflatten-products | filecheck %s

!batch = !relax.tensor<[b, n, 8], f32>
!rows = !relax.tensor<[b*n, 8], f32>
!matrix = !relax.tensor<[8, 8], f32>
!bias = !relax.tensor<[8], f32>

// CHECK: relax.matmul {{.*}} -> !relax.tensor<[b, n, 8], f32>
// CHECK-NEXT: relax.add {{.*}} -> !relax.tensor<[b, n, 8], f32>
// CHECK-NEXT: relax.return
relax.func @linear(%x: !batch, %w: !matrix, %bias: !bias) -> !batch {
  %flat = relax.shape : !relax.shape<[b*n, 8]>
  %0 = relax.reshape %x, %flat : !batch, !relax.shape<[b*n, 8]> -> !rows
  %1 = relax.matmul %0, %w : !rows, !matrix -> !rows
  %2 = relax.add %1, %bias : !rows, !bias -> !rows
  %whole = relax.shape : !relax.shape<[b, n, 8]>
  %3 = relax.reshape %2, %whole : !rows, !relax.shape<[b, n, 8]> -> !batch
  relax.return %3 : !batch
}
