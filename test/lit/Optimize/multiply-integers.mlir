// RUN: relax-opt %s -relax-multiply-integers=cpu=x86-64-v3 | filecheck %s
// RUN: relax-opt %s -relax-multiply-integers=cpu=x86-64 | filecheck %s --check-prefix=OLD

!rows = !relax.tensor<[n, 64], f32>
!matrix = !relax.tensor<[64, 64], f32>
!scale = !relax.tensor<[], f32>

// CHECK: relax.matmul {{.*}} {out_dtype = i32} : !relax.tensor<[n, 64], i16>, !relax.tensor<[64, 64], i16>
// CHECK: relax.astype {{.*}} {dtype = f32}
// CHECK: relax.multiply
// OLD: relax.matmul {{.*}} : !relax.tensor<[n, 64], f32>, !relax.tensor<[64, 64], f32>
relax.func @dense(%x: !relax.tensor<[n, 64], ui8>, %s: !scale) -> !rows {
  %w = relax.weight "w" digest "ab" : !relax.tensor<[64, 64], i8>
  %t = relax.constant dense<0.5> : tensor<f32> -> !scale
  %0 = relax.astype %x {dtype = f32} : !relax.tensor<[n, 64], ui8> -> !rows
  %1 = relax.multiply %0, %s : !rows, !scale -> !rows
  %2 = relax.astype %w {dtype = f32} : !relax.tensor<[64, 64], i8> -> !matrix
  %3 = relax.multiply %2, %t : !matrix, !scale -> !matrix
  %y = relax.matmul %1, %3 : !rows, !matrix -> !rows
  relax.return %y : !rows
}
