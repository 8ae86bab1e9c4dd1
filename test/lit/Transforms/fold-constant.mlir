// RUN: relax-opt %s -relax-fold-constant | filecheck %s
// RUN: relax-opt %s -relax-fold-constant -relax-print-refusals 2>&1 >/dev/null | filecheck %s --check-prefix=WHY

!pair = !relax.tensor<[2], f32>

// CHECK-LABEL: @chain
// CHECK-NEXT: relax.constant dense<[4.000000e+00, 1.600000e+01]>
// CHECK-NEXT: relax.add %x,
// WHY-DAG: not rewritten: an operand is no constant in the IR
relax.func @chain(%x: !pair) -> !pair {
  %c = relax.constant dense<[1.0, 2.0]> : tensor<2xf32> -> !pair
  %0 = relax.add %c, %c : !pair
  %1 = relax.multiply %0, %0 : !pair
  %2 = relax.add %x, %1 : !pair
  relax.return %2 : !pair
}

// CHECK-LABEL: @grows
// CHECK: relax.broadcast_to
// WHY-DAG: not rewritten: the result is larger than the operands
relax.func @grows() -> !relax.tensor<[100, 2], f32> {
  %c = relax.constant dense<[1.0, 2.0]> : tensor<2xf32> -> !pair
  %shape = relax.shape : !relax.shape<[100, 2]>
  %0 = relax.broadcast_to %c, %shape : !pair, !relax.shape<[100, 2]> -> !relax.tensor<[100, 2], f32>
  relax.return %0 : !relax.tensor<[100, 2], f32>
}

// CHECK-LABEL: @fails
// CHECK: relax.take
// WHY-DAG: not rewritten: evaluating it fails
relax.func @fails() -> !relax.tensor<[], f32> {
  %c = relax.constant dense<[1.0, 2.0]> : tensor<2xf32> -> !pair
  %i = relax.constant dense<7> : tensor<i64> -> !relax.tensor<[], i64>
  %0 = relax.take %c, %i {axis = 0} : !pair, !relax.tensor<[], i64> -> !relax.tensor<[], f32>
  relax.return %0 : !relax.tensor<[], f32>
}
