// RUN: relax-opt %s -relax-channels-last | filecheck %s

!image = !relax.tensor<[1, 8, 6, 5], f32>
!filters = !relax.tensor<[8, 8, 1, 1], f32>

// The image is permuted once at each end.
// CHECK-LABEL: @chain
// CHECK: relax.permute_dims %x {axes = array<i64: 0, 2, 3, 1>}
// CHECK-NEXT: relax.conv {{.*}}channels_last
// CHECK-NEXT: relax.relu {{.*}} : !relax.tensor<[1, 6, 5, 8], f32>
// CHECK-NEXT: relax.conv {{.*}}channels_last
// CHECK-NEXT: relax.permute_dims {{.*}} {axes = array<i64: 0, 3, 1, 2>}
// CHECK-NEXT: relax.return
relax.func @chain(%x: !image, %w: !filters) -> !image {
  %0 = relax.conv %x, %w {groups = 1, strides = array<i64: 1, 1>, padding = array<i64: 0, 0, 0, 0>, dilation = array<i64: 1, 1>} : !image, !filters -> !image
  %1 = relax.relu %0 : !image
  %2 = relax.conv %1, %w {groups = 1, strides = array<i64: 1, 1>, padding = array<i64: 0, 0, 0, 0>, dilation = array<i64: 1, 1>} : !image, !filters -> !image
  relax.return %2 : !image
}

// CHECK-LABEL: @no_convolution
// CHECK-NEXT: relax.relu %x
// CHECK-NEXT: relax.return
relax.func @no_convolution(%x: !image) -> !image {
  %0 = relax.relu %x : !image
  relax.return %0 : !image
}
