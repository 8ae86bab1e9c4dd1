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

!planes = !tir.buffer<[1, 8, 6, 5], f32>
tir.prim_func private @mirror(%x: read !planes, %y: out !planes) {
  %last = arith.constant 4 : index
  tir.block [%n < 1, %c < 8, %i < 6, %j < 5] {
    %k = arith.subi %last, %j : index
    %0 = tir.load %x[%n, %c, %i, %k] : !planes
    tir.store %0, %y[%n, %c, %i, %j] : !planes
  }
  tir.return
}

// A softmax and a kernel follow between two convolutions, but not after the last.
// CHECK-LABEL: relax.func @between
// CHECK: relax.conv {{.*}}channels_last
// CHECK-NEXT: relax.softmax {{.*}}axis = 3
// CHECK-NEXT: relax.call_tir @mirror_1
// CHECK-NEXT: relax.conv {{.*}}channels_last
// CHECK-NEXT: relax.permute_dims
// CHECK-NEXT: relax.call_tir @mirror(
// CHECK: tir.prim_func private @mirror_1(%x: read !tir.buffer<[1, 6, 5, 8], f32>
// CHECK: tir.block [%{{.*}} < 1, %{{.*}} < 6, %{{.*}} < 5, %{{.*}} < 8]
relax.func @between(%x: !image, %w: !filters) -> !image {
  %0 = relax.conv %x, %w {groups = 1, strides = array<i64: 1, 1>, padding = array<i64: 0, 0, 0, 0>, dilation = array<i64: 1, 1>} : !image, !filters -> !image
  %1 = relax.softmax %0 {axis = 1} : !image
  %2 = relax.call_tir @mirror(%1) : (!image) -> !image
  %3 = relax.conv %2, %w {groups = 1, strides = array<i64: 1, 1>, padding = array<i64: 0, 0, 0, 0>, dilation = array<i64: 1, 1>} : !image, !filters -> !image
  %4 = relax.call_tir @mirror(%3) : (!image) -> !image
  relax.return %4 : !image
}
