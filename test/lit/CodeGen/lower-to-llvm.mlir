// RUN: relax-opt %s --relax-lower-to-llvm --split-input-file | filecheck %s

!b = !tir.buffer<[n], f32>
!t = !relax.tensor<[n], f32>

// CHECK: module attributes {llvm.relax_interface =
// A kernel takes the context, its buffers and its symbols. A parallel loop is outlined.
// CHECK: llvm.func internal @rx.negate.0(%{{.*}}: !llvm.ptr, %{{.*}}: !llvm.ptr {llvm.noalias}, %{{.*}}: !llvm.ptr {llvm.noalias}, %{{.*}}: i64) -> i64
// CHECK: llvm.call @rx_parallel
// CHECK: llvm.func internal @rx.negate.1
// CHECK: llvm.fneg
tir.prim_func private @negate(%a: read !b, %c: out !b) {
  %n = tir.dim [n]
  tir.for parallel %i < %n {
    %0 = tir.load %a[%i] : !b
    %1 = arith.negf %0 : f32
    tir.store %1, %c[%i] : !b
  }
  tir.return
}

// The input is released after its last use, and the result's storage is handed over.
// CHECK: llvm.func internal @rx.main.
// CHECK: llvm.call @rx_expect(%{{[a-z0-9]*}}, %[[X:[0-9]*]],
// CHECK: %[[OUT:.*]] = llvm.call @rx_new_array
// CHECK: llvm.call @rx.negate.0
// CHECK: llvm.call @rx_release(%arg0, %[[X]])
// CHECK-NOT: @rx_retain
// CHECK: llvm.call @rx_unshare(%arg0, %[[OUT]])
// CHECK: llvm.func @rx_entry_0
// CHECK: llvm.func @rx_initialize
relax.func @main(%x: !t) -> !t {
  %out = tir.alloc : !b
  tir.call @negate(read %x, out %out) : !t, !b
  %y = relax.to_tensor %out : !b -> !t
  relax.return %y : !t
}

// -----

// What cannot be lowered is left for the guard to name.
// CHECK: relax.func @early
// CHECK-NEXT: relax.exp
relax.func @early(%x: !relax.tensor<[4], f32>) -> !relax.tensor<[4], f32> {
  %y = relax.exp %x : !relax.tensor<[4], f32>
  relax.return %y : !relax.tensor<[4], f32>
}
