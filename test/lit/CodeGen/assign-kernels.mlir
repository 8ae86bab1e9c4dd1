// RUN: relax-opt %s -relax-legalize -relax-bufferize -relax-assign-kernels=device=0 | filecheck %s
// RUN: relax-opt %s -relax-legalize -relax-bufferize -relax-assign-kernels | filecheck %s --check-prefix=HOST

// CHECK: tir.prim_func {{.*}}tir.vulkan
// HOST-NOT: tir.vulkan
// HOST: tir.prim_func
// HOST-NOT: tir.vulkan
relax.func @main(%x: !relax.tensor<[n], f32>) -> !relax.tensor<[n], f32> {
  %y = relax.exp %x : !relax.tensor<[n], f32>
  relax.return %y : !relax.tensor<[n], f32>
}
