// RUN: relax-opt %s -relax-multiply-bytes=cpu=znver4 | filecheck %s
// RUN: relax-opt %s -relax-multiply-bytes=cpu=x86-64 | filecheck %s --check-prefix=OLD

!rows = !relax.tensor<[n, 64], i16>
!matrix = !relax.tensor<[64, 64], i16>
!sums = !relax.tensor<[n, 64], i32>

// CHECK-LABEL: relax.func @dense
// CHECK-NOT: relax.matmul
// CHECK: relax.call_tir {{.*}}ui8>, {{.*}}, i8>
// CHECK-NOT: relax.matmul
// OLD: relax.matmul {{.*}} : !relax.tensor<[n, 64], i16>, !relax.tensor<[64, 64], i16>
relax.func @dense(%x: !relax.tensor<[n, 64], ui8>) -> !sums {
  %w = relax.weight "w" digest "ab" : !relax.tensor<[64, 64], i8>
  %0 = relax.astype %x {dtype = i16} : !relax.tensor<[n, 64], ui8> -> !rows
  %1 = relax.astype %w {dtype = i16} : !relax.tensor<[64, 64], i8> -> !matrix
  %y = relax.matmul %0, %1 {out_dtype = i32} : !rows, !matrix -> !sums
  relax.return %y : !sums
}
