// RUN: relax-opt %s --tir-choose-schedule='cpu=x86-64-v4 threads=2' | filecheck %s
// RUN: relax-opt %s --tir-choose-schedule=cpu=x86-64-v3 | filecheck %s --check-prefix=AVX2

!a = !tir.buffer<[m, 32], f32>
!b = !tir.buffer<[32, 100], f32>
!c = !tir.buffer<[m, 100], f32>

// CHECK-LABEL: @contraction
// CHECK: tir.schedule = #tir.schedule<lanes = 16, rows = 6, vectors = 4, threads = 2>
// AVX2: tir.schedule = #tir.schedule<lanes = 8, rows = 6, vectors = 2, threads = 1>
tir.prim_func @contraction(%a: read !a, %b: read !b, %c: out !c) {
  %zero = arith.constant 0.0 : f32
  tir.block [%i < m, %j < 100] {
    %sum = tir.reduce [%k < 32] carry(%acc = %zero : f32) {
      %0 = tir.load %a[%i, %k] : !a
      %1 = tir.load %b[%k, %j] : !b
      %2 = arith.mulf %0, %1 : f32
      %3 = arith.addf %acc, %2 : f32
      tir.yield %3 : f32
    }
    tir.store %sum, %c[%i, %j] : !c
  }
  tir.return
}

// The reduction gets the vectors of the first block, and the second block joins it row by row.
// CHECK-LABEL: @rows
// CHECK: tir.schedule = #tir.schedule<threads = 2>
// CHECK: tir.schedule = #tir.schedule<axis = 1, lanes = 16, vectors = 4>
// CHECK: tir.schedule = #tir.schedule<merge = 1, axis = 1, lanes = 16, threads = 2>
tir.prim_func @rows(%x: read !c, %y: out !c) {
  %zero = arith.constant 0.0 : f32
  %sums = tir.alloc : !tir.buffer<[m], f32>
  tir.block [%i < m] {
    %sum = tir.reduce [%k < 100] carry(%acc = %zero : f32) {
      %0 = tir.load %x[%i, %k] : !c
      %1 = arith.addf %acc, %0 : f32
      tir.yield %1 : f32
    }
    tir.store %sum, %sums[%i] : !tir.buffer<[m], f32>
  }
  tir.block [%i < m, %j < 100] {
    %0 = tir.load %x[%i, %j] : !c
    %1 = tir.load %sums[%i] : !tir.buffer<[m], f32>
    %2 = arith.divf %0, %1 : f32
    tir.store %2, %y[%i, %j] : !c
  }
  tir.return
}

// Vectors run along the axis that memory does.
// CHECK-LABEL: @columns
// CHECK: tir.schedule = #tir.schedule<axis = 2, lanes = 16, threads = 2>
tir.prim_func @columns(%x: read !c, %y: out !c) {
  tir.block [%j < 100, %i < m] {
    %0 = tir.load %x[%i, %j] : !c
    tir.store %0, %y[%i, %j] : !c
  }
  tir.return
}

// CHECK-LABEL: @already_chosen
// CHECK: tir.schedule = {axis = 1 : i64, lanes = 4 : i64}
tir.prim_func @already_chosen(%x: read !c, %y: out !c) {
  tir.block [%i < m, %j < 100] attributes {tir.schedule = {axis = 1, lanes = 4}} {
    %0 = tir.load %x[%i, %j] : !c
    tir.store %0, %y[%i, %j] : !c
  }
  tir.return
}
