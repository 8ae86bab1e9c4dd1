// RUN: relax-opt %s | relax-opt | filecheck %s
// RUN: relax-opt %s -mlir-print-op-generic | relax-opt | filecheck %s
// RUN: relax-opt %s -emit-bytecode -o %t && relax-opt %t | filecheck %s

!matrix = !tir.buffer<[m, n], f32>
!vector = !tir.buffer<[m], f32>

// CHECK: tir.prim_func private @external(%a: inout !tir.buffer<[n], ui8>, %k: !sym.dim<k>, %s: ui8)
tir.prim_func private @external(%a: inout !tir.buffer<[n], ui8>, %k: !sym.dim<k>, %s: ui8)

// CHECK: @row_sums(%sums: out !tir.buffer<[m], f32>, %a_0: read !tir.buffer<[m, n], f32>) names ["sums", "a/0"]
tir.prim_func @row_sums(%sums: out !vector, %a: read !matrix) names ["sums", "a/0"] {
  %zero = arith.constant 0.0 : f32
  // CHECK: tir.block [%i0 < m] {
  // CHECK-NEXT: tir.reduce [%k0 < n] carry(%acc = %cst : f32) {
  // CHECK-NEXT: tir.load %a_0[%i0, %k0] : !tir.buffer<[m, n], f32>
  tir.block [%i < m] {
    %sum = tir.reduce [%j < n] carry(%partial = %zero : f32) {
      %x = tir.load %a[%i, %j] : !matrix
      %next = arith.addf %partial, %x : f32
      tir.yield %next : f32
    }
    tir.store %sum, %sums[%i] : !vector
  }
  tir.return
}

// CHECK-LABEL: @scheduled
tir.prim_func @scheduled(%a: inout !matrix, %on: i1) {
  %m = tir.dim [m]
  %lanes = arith.constant dense<[0, 1, 2, 3]> : vector<4xindex>
  %mask = arith.constant dense<true> : vector<4xi1>
  // CHECK: tir.for parallel %i < %0 {
  tir.for parallel %i < %m {
    // CHECK: tir.assert %on else "row " [%i] " is off"
    tir.assert %on else "row " [%i] " is off"
    // CHECK: tir.load %a[%i, vector %{{.*}}] mask %{{.*}} : !tir.buffer<[m, n], f32>, vector<4xf32>
    %v = tir.load %a[%i, vector %lanes] mask %mask : !matrix, vector<4xf32>
    // CHECK: tir.view %a at %i : !tir.buffer<[m, n], f32> to !tir.buffer<[n], f32>
    %row = tir.view %a at %i : !matrix to !tir.buffer<[n], f32>
    tir.store %v, %row[%i] : !tir.buffer<[n], f32>, vector<4xf32>
  }
  // CHECK: tir.alloc zeroed : !tir.buffer<[m], f32>
  %sums = tir.alloc zeroed : !vector
  // CHECK: tir.call @row_sums(out %{{.*}}, read %a)
  tir.call @row_sums(out %sums, read %a) : !vector, !matrix
  tir.return
}
