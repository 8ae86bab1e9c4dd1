// RUN: relax-opt %s --tir-apply-schedule --cse | filecheck %s

!a = !tir.buffer<[m, 32], f32>
!b = !tir.buffer<[32, 100], f32>
!c = !tir.buffer<[m, 100], f32>

// CHECK-LABEL: @tensorize
// CHECK: tir.for parallel
// The tile's sums, and the packed panel.
// CHECK: tir.alloc : !tir.buffer<[2, 16], f32>
// CHECK: tir.alloc : !tir.buffer<[32, 16], f32>
// CHECK-COUNT-4: vector.fma {{.*}} : vector<8xf32>
// CHECK: tir.store {{.*}}, %c[{{.*}}] mask
tir.prim_func @tensorize(%a: read !a, %b: read !b, %c: out !c) {
  %zero = arith.constant 0.0 : f32
  tir.block [%i < m, %j < 100] attributes {tir.schedule = {lanes = 8, rows = 2, vectors = 2, threads = 2}} {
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

// CHECK-LABEL: @merge_rows
// CHECK: tir.for parallel
// CHECK-NEXT: tir.alloc : !tir.buffer<[], f32>
// CHECK: arith.addf {{.*}} : vector<16xf32>
// CHECK: vector.shuffle
// CHECK-NOT: parallel
// CHECK: arith.divf {{.*}} : vector<16xf32>
// CHECK-NOT: mask
// CHECK-NOT: tir.schedule
tir.prim_func @merge_rows(%x: read !c, %y: out !c) {
  %zero = arith.constant 0.0 : f32
  %sums = tir.alloc : !tir.buffer<[m], f32>
  tir.block [%i < m] attributes {tir.schedule = {threads = 2}} {
    %sum = tir.reduce [%k < 100] carry(%acc = %zero : f32) attributes {tir.schedule = {axis = 1, lanes = 16}} {
      %0 = tir.load %x[%i, %k] : !c
      %1 = arith.addf %acc, %0 : f32
      tir.yield %1 : f32
    }
    tir.store %sum, %sums[%i] : !tir.buffer<[m], f32>
  }
  tir.block [%i < m, %j < 100] attributes {tir.schedule = {merge = 1, axis = 1, lanes = 16}} {
    %0 = tir.load %x[%i, %j] : !c
    %1 = tir.load %sums[%i] : !tir.buffer<[m], f32>
    %2 = arith.divf %0, %1 : f32
    tir.store %2, %y[%i, %j] : !c
  }
  tir.return
}

// The second block reads other rows' sums, and the vector axes do not exist.
// CHECK-LABEL: @illegal_hints
// CHECK: tir.alloc : !tir.buffer<[m], f32>
// CHECK-NEXT: tir.block [%{{.*}} < m] {
// CHECK-NOT: vector
// CHECK: tir.block [%{{.*}} < m, %{{.*}} < 100] {
// CHECK-NOT: vector
// CHECK: tir.return
tir.prim_func @illegal_hints(%x: read !c, %y: out !c) {
  %zero = arith.constant 0.0 : f32
  %sums = tir.alloc : !tir.buffer<[m], f32>
  tir.block [%i < m] attributes {tir.schedule = "fast"} {
    %sum = tir.reduce [%k < 100] carry(%acc = %zero : f32) attributes {tir.schedule = {axis = 1, lanes = 3}} {
      %0 = tir.load %x[%i, %k] : !c
      %1 = arith.addf %acc, %0 : f32
      tir.yield %1 : f32
    }
    tir.store %sum, %sums[%i] : !tir.buffer<[m], f32>
  }
  tir.block [%i < m, %j < 100] attributes {tir.schedule = {merge = 1, axis = 5, lanes = 16}} {
    %0 = tir.load %x[%i, %j] : !c
    %1 = tir.load %sums[%j] : !tir.buffer<[m], f32>
    %2 = arith.divf %0, %1 : f32
    tir.store %2, %y[%i, %j] : !c
  }
  tir.return
}

// CHECK-LABEL: @predicated_gather
// CHECK: %[[TAKEN:.*]] = arith.cmpf olt, {{.*}} : vector<4xf32>
// CHECK: %[[ANY:.*]] = vector.reduction <or>, %[[TAKEN]]
// CHECK: scf.if %[[ANY]]
// CHECK: tir.load %x[vector {{.*}}] mask %[[TAKEN]]
// CHECK: arith.select %[[TAKEN]]
tir.prim_func @predicated_gather(%x: read !tir.buffer<[16], f32>, %y: out !tir.buffer<[8], f32>) {
  %zero = arith.constant 0.0 : f32
  tir.block [%i < 8] attributes {tir.schedule = {axis = 1, lanes = 4}} {
    %0 = tir.load %x[%i] : !tir.buffer<[16], f32>
    %negative = arith.cmpf olt, %0, %zero : f32
    %1 = scf.if %negative -> f32 {
      %twice = arith.addi %i, %i : index
      %2 = tir.load %x[%twice] : !tir.buffer<[16], f32>
      scf.yield %2 : f32
    } else {
      scf.yield %0 : f32
    }
    tir.store %1, %y[%i] : !tir.buffer<[8], f32>
  }
  tir.return
}

// CHECK-LABEL: @fuse_axes
// CHECK: tir.view {{.*}} to !tir.buffer<[100*m], f32>
// CHECK: tir.load {{.*}} : !tir.buffer<[100*m], f32>, vector<4xf32>
// CHECK-NOT: mask
// CHECK: tir.return
tir.prim_func @fuse_axes(%x: read !c, %y: out !c) {
  tir.block [%i < m, %j < 100] attributes {tir.schedule = {fuse = 2, axis = 1, lanes = 4}} {
    %0 = tir.load %x[%i, %j] : !c
    tir.store %0, %y[%i, %j] : !c
  }
  tir.return
}

// CHECK-LABEL: @transpose
// CHECK: tir.alloc : !tir.buffer<[4, 4], f32>
// CHECK-NOT: [vector
// CHECK-COUNT-8: vector.shuffle
tir.prim_func @transpose(%x: read !tir.buffer<[8, 8], f32>, %y: out !tir.buffer<[8, 8], f32>) {
  tir.block [%i < 8, %j < 8] attributes {tir.schedule = {transpose = 2, axis = 1, lanes = 4}} {
    %0 = tir.load %x[%j, %i] : !tir.buffer<[8, 8], f32>
    tir.store %0, %y[%i, %j] : !tir.buffer<[8, 8], f32>
  }
  tir.return
}

// CHECK-LABEL: @interchange
// CHECK: tir.alloc : !tir.buffer<[2048], f32>
// CHECK: tir.store
// CHECK: tir.dim[floordiv(m + 31, 32)]
// CHECK: scf.if
// CHECK: tir.for
// CHECK-COUNT-4: tir.load %x[{{.*}} vector<4xf32>
// CHECK: tir.store
tir.prim_func @interchange(%x: read !c, %y: out !tir.buffer<[100], f32>) {
  %zero = arith.constant 0.0 : f32
  tir.block [%j < 100] attributes {tir.schedule = {interchange = 1, axis = 1, lanes = 4}} {
    %sum = tir.reduce [%k < m] carry(%acc = %zero : f32) {
      %0 = tir.load %x[%k, %j] : !c
      %1 = arith.addf %acc, %0 : f32
      tir.yield %1 : f32
    }
    tir.store %sum, %y[%j] : !tir.buffer<[100], f32>
  }
  tir.return
}

!cube = !tir.buffer<[4, m, 8], f32>

// CHECK-LABEL: @chunk_rows
// CHECK: tir.block [%{{.*}} < 4] {
// CHECK-NEXT: tir.alloc : !tir.buffer<[{{.*}}floordiv{{.*}}, 8], f32>
// CHECK: tir.for
tir.prim_func @chunk_rows(%x: read !cube, %y: out !cube) {
  %t = tir.alloc : !cube
  tir.block [%h < 4, %i < m, %j < 8] attributes {tir.schedule = {chunk = 16}} {
    %0 = tir.load %x[%h, %i, %j] : !cube
    tir.store %0, %t[%h, %i, %j] : !cube
  }
  tir.block [%h < 4, %i < m, %j < 8] attributes {tir.schedule = {merge = 1}} {
    %0 = tir.load %t[%h, %i, %j] : !cube
    tir.store %0, %y[%h, %i, %j] : !cube
  }
  tir.return
}

// Chunks may overlap, which would add twice.
// CHECK-LABEL: @no_chunks_of_an_update
// CHECK-NOT: tir.for
// CHECK: tir.return
tir.prim_func @no_chunks_of_an_update(%x: read !cube, %y: inout !cube) {
  %t = tir.alloc : !cube
  tir.block [%h < 4, %i < m, %j < 8] attributes {tir.schedule = {chunk = 16}} {
    %0 = tir.load %x[%h, %i, %j] : !cube
    tir.store %0, %t[%h, %i, %j] : !cube
  }
  tir.block [%h < 4, %i < m, %j < 8] attributes {tir.schedule = {merge = 1}} {
    %0 = tir.load %t[%h, %i, %j] : !cube
    %1 = tir.load %y[%h, %i, %j] : !cube
    %2 = arith.addf %0, %1 : f32
    tir.store %2, %y[%h, %i, %j] : !cube
  }
  tir.return
}

// CHECK-LABEL: @jam
// One reduction serves both points, and keeps its attributes.
// CHECK: :2 = tir.reduce {{.*}} attributes {user.note}
tir.prim_func @jam(%x: read !tir.buffer<[8, 3], f32>, %y: out !tir.buffer<[8, 1], f32>) {
  %zero = arith.constant 0.0 : f32
  tir.block [%i < 8, %j < 1] attributes {tir.schedule = {axis = 1, lanes = 4, jam = 2}} {
    %sum = tir.reduce [%k < 3] carry(%acc = %zero : f32) attributes {user.note} {
      %0 = tir.load %x[%i, %k] : !tir.buffer<[8, 3], f32>
      %1 = arith.addf %acc, %0 : f32
      tir.yield %1 : f32
    }
    tir.store %sum, %y[%i, %j] : !tir.buffer<[8, 1], f32>
  }
  tir.return
}

// Scalars go along a row in a loop, and only the rows are shared among tasks.
// CHECK-LABEL: @scalar_rows
// CHECK: tir.for parallel
// CHECK: tir.for
// CHECK: tir.for
// CHECK-NOT: arith.{{div|rem}}
// CHECK: tir.store
tir.prim_func @scalar_rows(%x: read !tir.buffer<[m, 100], f32>, %y: out !tir.buffer<[m, 100], f32>) {
  tir.block [%i < m, %j < 100] attributes {tir.schedule = #tir.schedule<threads = 1>} {
    %0 = tir.load %x[%i, %j] : !tir.buffer<[m, 100], f32>
    tir.store %0, %y[%i, %j] : !tir.buffer<[m, 100], f32>
  }
  tir.return
}
