// RUN: relax-opt %s -relax-combine-parallel-matmul | filecheck %s

!x = !relax.tensor<[n, 4], f32>
!w = !relax.tensor<[4, 4], f32>

// CHECK-LABEL: @siblings
// CHECK-NEXT: %[[T:.*]] = relax.permute_dims %k
// CHECK-NEXT: %[[W:.*]] = relax.concat %q, %[[T]]
// CHECK-NEXT: relax.matmul %x, %[[W]] {{.*}}[n, 8]
// CHECK-NOT: relax.matmul
// CHECK-COUNT-2: relax.strided_slice
relax.func @siblings(%x: !x, %q: !w, %k: !w) -> !x {
  %0 = relax.matmul %x, %q : !x, !w -> !x
  %t = relax.permute_dims %k {axes = array<i64: 1, 0>} : !w
  %1 = relax.matmul %x, %t : !x, !w -> !x
  %2 = relax.add %0, %1 : !x
  relax.return %2 : !x
}

// CHECK-LABEL: @dependent
// CHECK-COUNT-2: relax.matmul
relax.func @dependent(%x: !w, %q: !w) -> !w {
  %0 = relax.matmul %x, %q : !w
  %1 = relax.matmul %x, %0 : !w
  relax.return %1 : !w
}
