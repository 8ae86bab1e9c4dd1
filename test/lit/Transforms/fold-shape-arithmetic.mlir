// RUN: relax-opt %s -relax-fold-shape-arithmetic | filecheck %s

!x = !relax.tensor<[b, s, 8], f32>
!one = !relax.tensor<[], i64>
!ints1 = !relax.tensor<[1], i64>
!ints3 = !relax.tensor<[3], i64>
!loose = !relax.tensor<[?, ?, ?], f32>

// CHECK: @split_heads({{.*}}) -> !relax.tensor<[b*s, 2, 4], f32>
// CHECK-NEXT: %shape = relax.shape : !relax.shape<[b*s, 2, 4]>
// CHECK-NEXT: %y = relax.reshape %x, %shape
// CHECK-NEXT: relax.return %y
relax.func @split_heads(%x: !x) -> !loose {
  %0 = relax.shape_of %x : !x -> !relax.shape<[b, s, 8]>
  %sizes = relax.shape_to_tensor %0 : !relax.shape<[b, s, 8]> -> !ints3
  %c0 = relax.constant dense<0> : tensor<i64> -> !one
  %c1 = relax.constant dense<-2> : tensor<i64> -> !one
  %b = relax.take %sizes, %c0 {axis = 0} : !ints3, !one -> !one
  %s = relax.take %sizes, %c1 {axis = 0} : !ints3, !one -> !one
  %rows = relax.multiply %b, %s : !one
  %lead = relax.expand_dims %rows {axis = array<i64: 0>} : !one -> !ints1
  %heads = relax.constant dense<[2, 4]> : tensor<2xi64> -> !relax.tensor<[2], i64>
  %target = relax.concat %lead, %heads {axis = 0} : !ints1, !relax.tensor<[2], i64> -> !ints3
  %shape = relax.tensor_to_shape %target : !ints3 -> !relax.shape<[?, ?, ?]>
  %y = relax.reshape %x, %shape : !x, !relax.shape<[?, ?, ?]> -> !loose
  relax.return %y : !loose
}

// CHECK-LABEL: @constants
// CHECK-NEXT: relax.constant dense<[-3, 3, 0]>
relax.func @constants() -> !ints3 {
  %a = relax.constant dense<[-7, 7, 1]> : tensor<3xi64> -> !ints3
  %b = relax.constant dense<2> : tensor<i64> -> !one
  %q = relax.divide %a, %b : !ints3, !one -> !ints3
  relax.return %q : !ints3
}

// What would overflow, or is out of range, is left to run time.
// CHECK-LABEL: @left_alone
// CHECK: relax.multiply
// CHECK: relax.take
relax.func @left_alone() -> !ints1 {
  %big = relax.constant dense<4611686018427387904> : tensor<1xi64> -> !ints1
  %square = relax.multiply %big, %big : !ints1
  %picked = relax.take %square, %big {axis = 0} : !ints1
  relax.return %picked : !ints1
}

// CHECK-LABEL: @views
// CHECK-NEXT: relax.return %x
relax.func @views(%x: !x) -> !x {
  %flat = relax.shape : !relax.shape<[-1]>
  %0 = relax.reshape %x, %flat : !x, !relax.shape<[-1]> -> !relax.tensor<[8*b*s], f32>
  %1 = relax.tuple %0 : !relax.tensor<[8*b*s], f32> -> tuple<!relax.tensor<[8*b*s], f32>>
  %2 = relax.tuple_item %1 {index = 0} : tuple<!relax.tensor<[8*b*s], f32>> -> !relax.tensor<[8*b*s], f32>
  %back = relax.shape_of %x : !x -> !relax.shape<[b, s, 8]>
  %3 = relax.reshape %2, %back : !relax.tensor<[8*b*s], f32>, !relax.shape<[b, s, 8]> -> !x
  relax.return %3 : !x
}

// CHECK-LABEL: @permutations
// CHECK-NEXT: %[[Y:.*]] = relax.permute_dims %x {axes = array<i64: 2, 0, 1>}
// CHECK-NEXT: relax.tuple %[[Y]], %x
relax.func @permutations(%x: !relax.tensor<[2, 3, 4], f32>) -> tuple<!relax.tensor<[4, 2, 3], f32>, !relax.tensor<[2, 3, 4], f32>> {
  %0 = relax.permute_dims %x : !relax.tensor<[2, 3, 4], f32> -> !relax.tensor<[4, 3, 2], f32>
  %1 = relax.permute_dims %0 {axes = array<i64: 0, -1, 1>} : !relax.tensor<[4, 3, 2], f32> -> !relax.tensor<[4, 2, 3], f32>
  %2 = relax.permute_dims %0 : !relax.tensor<[4, 3, 2], f32> -> !relax.tensor<[2, 3, 4], f32>
  %3 = relax.tuple %1, %2 : !relax.tensor<[4, 2, 3], f32>, !relax.tensor<[2, 3, 4], f32> -> tuple<!relax.tensor<[4, 2, 3], f32>, !relax.tensor<[2, 3, 4], f32>>
  relax.return %3 : tuple<!relax.tensor<[4, 2, 3], f32>, !relax.tensor<[2, 3, 4], f32>>
}
