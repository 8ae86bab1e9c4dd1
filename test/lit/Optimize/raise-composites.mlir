// RUN: relax-opt %s -relax-raise-composites | filecheck %s
// RUN: relax-opt %s -relax-optimize | filecheck %s
// RUN: relax-opt %s -relax-raise-composites --relax-print-refusals 2>&1 >/dev/null | filecheck %s --check-prefix=WHY

!scalar = !relax.tensor<[], f32>
!rows = !relax.tensor<[n, 8], f32>
!columns = !relax.tensor<[8, n], f32>
!scores = !relax.tensor<[n, n], f32>

// CHECK-LABEL: @attention
// CHECK-NEXT: relax.composite "relax.nn.scaled_dot_product_attention"(%q, %k, %v, %mask)
// CHECK-SAME: {scale = 2.500000e-01 : f64, zero_empty_rows = false}
// CHECK: relax.yield
// CHECK-NEXT: }
// CHECK-NEXT: relax.return
relax.func @attention(%q: !rows, %k: !rows, %v: !rows, %mask: !scores) -> !rows {
  %0 = relax.permute_dims %k : !rows -> !columns
  %1 = relax.matmul %q, %0 : !rows, !columns -> !scores
  %2 = relax.constant dense<0.25> : tensor<f32> -> !scalar
  %3 = relax.multiply %2, %1 : !scalar, !scores -> !scores
  %4 = relax.add %mask, %3 : !scores
  %5 = relax.softmax %4 {axis = -1} : !scores
  %6 = relax.matmul %5, %v : !scores, !rows -> !rows
  relax.return %6 : !rows
}

// CHECK-LABEL: @over_the_queries
// CHECK-NOT: relax.composite
// WHY: the softmax is not along the rows of a matrix
relax.func @over_the_queries(%q: !rows, %k: !columns, %v: !rows) -> !rows {
  %0 = relax.matmul %q, %k : !rows, !columns -> !scores
  %1 = relax.softmax %0 {axis = 0} : !scores
  %2 = relax.matmul %1, %v : !scores, !rows -> !rows
  relax.return %2 : !rows
}

!column = !relax.tensor<[n, 1], f32>

// CHECK-LABEL: @rms_norm
// CHECK-NEXT: relax.composite "relax.nn.rms_norm"(%x, %w) {axes = array<i64: 1>, epsilon = 2.500000e-01 : f64}
relax.func @rms_norm(%x: !rows, %w: !relax.tensor<[8], f32>) -> !rows {
  %0 = relax.multiply %x, %x : !rows
  %1 = relax.mean %0 {axis = array<i64: -1>, keepdims} : !rows -> !column
  %2 = relax.constant dense<0.25> : tensor<f32> -> !scalar
  %3 = relax.add %2, %1 : !scalar, !column -> !column
  %4 = relax.sqrt %3 : !column
  %5 = relax.divide %x, %4 : !rows, !column -> !rows
  %6 = relax.multiply %w, %5 : !relax.tensor<[8], f32>, !rows -> !rows
  relax.return %6 : !rows
}

// CHECK-LABEL: @scale_first
// CHECK: relax.composite "relax.dequantize"(%bytes, %scale, %
relax.func @scale_first(%bytes: !relax.tensor<[n, 8], i8>, %scale: !scalar) -> !rows {
  %0 = relax.astype %bytes {dtype = f32} : !relax.tensor<[n, 8], i8> -> !rows
  %1 = relax.multiply %scale, %0 : !scalar, !rows -> !rows
  relax.return %1 : !rows
}
