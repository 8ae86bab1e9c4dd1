// RUN: relax-opt %s --tir-choose-gpu-schedule | filecheck %s

!a = !tir.buffer<[m, 100], f32>
!b = !tir.buffer<[100, 64], f32>
!c = !tir.buffer<[m, 64], f32>
!sums = !tir.buffer<[m], f32>

// CHECK-LABEL: @product
// CHECK: tir.schedule = #tir.schedule<chunk = 33, lanes = 16, rows = 8, vectors = 4, steps = 16, tasks = 48, invocations = 128>
// CHECK-SAME: tir.schedule.smaller = [{{.*}} #tir.schedule<lanes = 4, rows = 1, vectors = 4, steps = 128, split = 32, invocations = 128>]
tir.prim_func @product(%a: read !a, %b: read !b, %c: out !c) attributes {tir.vulkan = 0} {
  %zero = arith.constant 0.0 : f32
  tir.block [%i < m, %j < 64] {
    %sum = tir.reduce [%k < 100] carry(%acc = %zero : f32) {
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

// CHECK-LABEL: @row_sums
// CHECK: #tir.schedule<invocations = 64>
tir.prim_func @row_sums(%a: read !a, %sums: out !sums) attributes {tir.vulkan = 0} {
  %zero = arith.constant 0.0 : f32
  tir.block [%i < m] {
    %sum = tir.reduce [%k < 100] carry(%acc = %zero : f32) {
      %0 = tir.load %a[%i, %k] : !a
      %1 = arith.addf %acc, %0 : f32
      tir.yield %1 : f32
    }
    tir.store %sum, %sums[%i] : !sums
  }
  tir.return
}

// CHECK-LABEL: @centred
// CHECK: tir.block {{.*}} #tir.schedule<invocations = 64>
// CHECK: tir.block {{.*}} #tir.schedule<merge = 1>
tir.prim_func @centred(%a: read !a, %c: out !a) attributes {tir.vulkan = 0} {
  %zero = arith.constant 0.0 : f32
  %sums = tir.alloc : !sums
  tir.block [%i < m] {
    %sum = tir.reduce [%k < 100] carry(%acc = %zero : f32) {
      %0 = tir.load %a[%i, %k] : !a
      %1 = arith.addf %acc, %0 : f32
      tir.yield %1 : f32
    }
    tir.store %sum, %sums[%i] : !sums
  }
  tir.block [%i < m, %j < 100] {
    %0 = tir.load %a[%i, %j] : !a
    %1 = tir.load %sums[%i] : !sums
    %2 = arith.subf %0, %1 : f32
    tir.store %2, %c[%i, %j] : !a
  }
  tir.return
}

// CHECK-LABEL: @on_the_cpu
// CHECK-NOT: tir.schedule
tir.prim_func @on_the_cpu(%a: read !a, %sums: out !sums) {
  %zero = arith.constant 0.0 : f32
  tir.block [%i < m] {
    %sum = tir.reduce [%k < 100] carry(%acc = %zero : f32) {
      %0 = tir.load %a[%i, %k] : !a
      %1 = arith.addf %acc, %0 : f32
      tir.yield %1 : f32
    }
    tir.store %sum, %sums[%i] : !sums
  }
  tir.return
}
