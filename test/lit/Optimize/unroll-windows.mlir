// RUN: relax-opt %s -relax-unroll-windows | filecheck %s

!image = !relax.tensor<[1, 16, 16, 16], f32>
!filters = !relax.tensor<[16, 1, 3, 3], f32>

// CHECK-LABEL: relax.func @depthwise
// CHECK-NOT: relax.conv
// CHECK: relax.call_tir
relax.func @depthwise(%x: !image) -> !image {
  %w = relax.weight "w" digest "ab" : !filters
  %y = relax.conv %x, %w {channels_last, groups = 16, strides = array<i64: 1, 1>, padding = array<i64: 1, 1, 1, 1>, dilation = array<i64: 1, 1>} : !image, !filters -> !image
  relax.return %y : !image
}

// CHECK-LABEL: relax.func @channels_first
// CHECK-NEXT: relax.max_pool
relax.func @channels_first(%x: !image) -> !image {
  %y = relax.max_pool %x {size = array<i64: 3, 3>, strides = array<i64: 1, 1>, padding = array<i64: 1, 1, 1, 1>, dilation = array<i64: 1, 1>} : !image -> !image
  relax.return %y : !image
}

// CHECK-LABEL: relax.func @large_window
// CHECK: relax.sum_pool %x {{.*}}padding = array<i64: 4, 0, 4, 0>, size = array<i64: 9, 1>
// CHECK: relax.sum_pool {{.*}}padding = array<i64: 0, 4, 0, 4>, size = array<i64: 1, 9>
relax.func @large_window(%x: !relax.tensor<[1, 2, 20, 20], f32>) -> !relax.tensor<[1, 2, 20, 20], f32> {
  %y = relax.sum_pool %x {size = array<i64: 9, 9>, strides = array<i64: 1, 1>, padding = array<i64: 4, 4, 4, 4>, dilation = array<i64: 1, 1>} : !relax.tensor<[1, 2, 20, 20], f32> -> !relax.tensor<[1, 2, 20, 20], f32>
  relax.return %y : !relax.tensor<[1, 2, 20, 20], f32>
}
