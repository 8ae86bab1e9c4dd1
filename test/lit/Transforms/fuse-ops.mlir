// RUN: relax-opt %s -split-input-file -relax-legalize-ops -relax-fuse-ops | filecheck %s

!x = !relax.tensor<[n, 8], f32>
!w = !relax.tensor<[8, 8], f32>

// A transposed operand becomes indexing, and a diamond of elementwise ops the epilogue.
// CHECK-LABEL: relax.func @epilogue
// CHECK-NEXT: %y = relax.call_tir @fused_permute_dims_matmul_erf_multiply(%w, %x)
// CHECK-NEXT: relax.return
// CHECK: tir.prim_func private @fused_permute_dims_matmul_erf_multiply
// CHECK-NEXT: tir.block [%i0 < n, %i1 < 8]
// CHECK-NOT: tir.store
// CHECK: tir.load %x0[%i1, %k0]
// CHECK-NOT: tir.block
// CHECK: math.erf
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: tir.store %{{.*}}, %y[%i0, %i1]
// CHECK-NEXT: }
// CHECK-NEXT: tir.return
// CHECK-NOT: tir.prim_func
relax.func @epilogue(%x: !x, %w: !w) -> !x {
  %t = relax.permute_dims %w : !w
  %p = relax.matmul %x, %t : !x, !w -> !x
  %e = relax.erf %p : !x
  %y = relax.multiply %p, %e : !x
  relax.return %y : !x
}

// -----
!x = !relax.tensor<[n, 8], f32>
!w = !relax.tensor<[8, 8], f32>

// Work before a product would be repeated inside it, so it goes to its own producer.
// CHECK-LABEL: relax.func @two_layers
// CHECK-NEXT: relax.call_tir @fused_matmul_relu(%x, %w)
// CHECK-NEXT: relax.call_tir @matmul_1(
relax.func @two_layers(%x: !x, %w: !w) -> !x {
  %0 = relax.matmul %x, %w : !x, !w -> !x
  %1 = relax.relu %0 : !x
  %2 = relax.matmul %1, %w : !x, !w -> !x
  relax.return %2 : !x
}

// -----
!x = !relax.tensor<[n, 8], f32>
!row = !relax.tensor<[8], f32>

// CHECK-LABEL: relax.func impure @escapes
// CHECK-NEXT: %seen = relax.call_tir @exp(%x)
// CHECK-NEXT: relax.print
// CHECK-NEXT: relax.call_tir @fused_tanh_add(%row, %seen)
// An expensive stage that is broadcast is computed once.
// CHECK: tir.prim_func private @fused_tanh_add
// CHECK: tir.block [%i0 < 8]
// CHECK: math.tanh
// CHECK: tir.block [%i0 < n, %i1 < 8]
relax.func impure @escapes(%x: !x, %row: !row) -> !x {
  %seen = relax.exp %x : !x
  relax.print "{}"(%seen) : !x
  %0 = relax.tanh %row : !row
  %1 = relax.add %seen, %0 : !x, !row -> !x
  relax.return %1 : !x
}

// -----
tir.prim_func @shift(%a: !tir.buffer<[8], i64>, %by: i64, %b: !tir.buffer<[8], i64>) {
  tir.block [%i < 8] {
    %x = tir.load %a[%i] : !tir.buffer<[8], i64>
    %y = arith.addi %x, %by : i64
    tir.store %y, %b[%i] : !tir.buffer<[8], i64>
  }
  tir.return
}

// A user's kernel fuses too, and what its call had to check stays.
// CHECK-LABEL: relax.func @users_kernel
// CHECK-NEXT: sym.check n == 8 else "axis 0 of parameter 'a' of 'shift' is "
// CHECK-NEXT: relax.call_tir @fused_shift_abs(%x)
relax.func @users_kernel(%x: !relax.tensor<[n], i64>) -> !relax.tensor<[8], i64> {
  %n = sym.value : !sym.dim<n>
  %0 = relax.call_tir @shift(%x, %n) : (!relax.tensor<[n], i64>, !sym.dim<n>) -> !relax.tensor<[8], i64>
  %1 = relax.abs %0 : !relax.tensor<[8], i64>
  relax.return %1 : !relax.tensor<[8], i64>
}
