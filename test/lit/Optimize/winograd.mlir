// RUN: relax-opt %s -relax-winograd | filecheck %s

!image = !relax.tensor<[1, 32, 32, 32], f32>
!filters = !relax.tensor<[32, 32, 3, 3], f32>

// There is a product for each point of a 6x6 tile.
// CHECK-LABEL: relax.func @unit_strides
// CHECK-NOT: relax.conv
// CHECK: relax.call_tir @winograd(%x, {{.*}}!relax.tensor<[36, 32, 32], f32>)
// CHECK-NEXT: relax.call_tir @untile(
relax.func @unit_strides(%x: !image) -> !image {
  %w = relax.weight "w" digest "ab" : !filters
  %y = relax.conv %x, %w {channels_last, groups = 1, strides = array<i64: 1, 1>, padding = array<i64: 1, 1, 1, 1>, dilation = array<i64: 1, 1>} : !image, !filters -> !image
  relax.return %y : !image
}

// CHECK-LABEL: relax.func @dilated
// CHECK: relax.call_tir @winograd
relax.func @dilated(%x: !image) -> !image {
  %w = relax.weight "w" digest "ab" : !filters
  %y = relax.conv %x, %w {channels_last, groups = 1, strides = array<i64: 1, 1>, padding = array<i64: 2, 2, 2, 2>, dilation = array<i64: 2, 2>} : !image, !filters -> !image
  relax.return %y : !image
}

// Each part of the image has just three pixels along an axis, and its tiles would be mostly empty.
// CHECK-LABEL: relax.func @sparse
// CHECK: relax.conv
relax.func @sparse(%x: !image) -> !image {
  %w = relax.weight "w" digest "ab" : !filters
  %y = relax.conv %x, %w {channels_last, groups = 1, strides = array<i64: 1, 1>, padding = array<i64: 15, 15, 15, 15>, dilation = array<i64: 15, 15>} : !image, !filters -> !image
  relax.return %y : !image
}

// A weight that may change is transformed at each call, which many tiles repay and few do not.
// CHECK-LABEL: relax.func @trained
// CHECK: relax.call_tir @winograd
relax.func @trained(%x: !image, %w: !filters) -> !image {
  %y = relax.conv %x, %w {channels_last, groups = 1, strides = array<i64: 1, 1>, padding = array<i64: 1, 1, 1, 1>, dilation = array<i64: 1, 1>} : !image, !filters -> !image
  relax.return %y : !image
}

!small = !relax.tensor<[1, 16, 16, 32], f32>

// CHECK-LABEL: relax.func @trained_on_little
// CHECK: relax.conv
relax.func @trained_on_little(%x: !small, %w: !filters) -> !small {
  %y = relax.conv %x, %w {channels_last, groups = 1, strides = array<i64: 1, 1>, padding = array<i64: 1, 1, 1, 1>, dilation = array<i64: 1, 1>} : !small, !filters -> !small
  relax.return %y : !small
}
