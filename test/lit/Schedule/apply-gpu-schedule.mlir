// RUN: relax-opt %s --tir-apply-gpu-schedule --cse --verify-diagnostics | filecheck %s

!a = !tir.buffer<[m, 100], f32>
!b = !tir.buffer<[100, 64], f32>
!c = !tir.buffer<[m, 64], f32>
!sums = !tir.buffer<[m], f32>

// CHECK-LABEL: @product
// CHECK: tir.for parallel {{.*}} {pragma_shader = "tiles", pragma_thread_binding = "blockIdx.x"}
// CHECK: tir.alloc : !tir.buffer<[2, 8], f32>
// CHECK: tir.alloc : !tir.buffer<[2, 12], f32>
// CHECK: tir.for {{.*}} carry{{.*}} {tir.schedule.unroll}
// CHECK-COUNT-2: math.fma
// CHECK-NOT: math.fma
// CHECK: tir.store {{.*}}, %c[
tir.prim_func @product(%a: read !a, %b: read !b, %c: out !c) attributes {tir.vulkan = 0} {
  %zero = arith.constant 0.0 : f32
  tir.block [%i < m, %j < 64] attributes {tir.schedule = #tir.schedule<lanes = 4, rows = 1, vectors = 2, steps = 2, invocations = 16>} {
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

// Four invocations fold four terms at a time, all merge the parts, and one runs the epilogue.
// CHECK-LABEL: @row_sums
// CHECK: "blockIdx.x"
// CHECK: tir.alloc : !tir.buffer<[4], f32>
// CHECK: "threadIdx.x"
// CHECK: tir.reduce [%k0 < 7]
// CHECK: tir.reduce [%k0 < 4]
// CHECK: merge
// CHECK: "threadIdx.x"
// CHECK: tir.store {{.*}}, %sums[
tir.prim_func @row_sums(%a: read !a, %sums: out !sums) attributes {tir.vulkan = 0} {
  %zero = arith.constant 0.0 : f32
  tir.block [%i < m] attributes {tir.schedule = #tir.schedule<invocations = 4>} {
    %sum = tir.reduce [%k < 100] carry(%acc = %zero : f32) {
      %0 = tir.load %a[%i, %k] : !a
      %1 = arith.addf %acc, %0 : f32
      tir.yield %1 : f32
    }
    tir.store %sum, %sums[%i] : !sums
  }
  tir.return
}

// CHECK-LABEL: @no_product
// CHECK-NOT: tir.schedule
tir.prim_func @no_product(%a: read !a, %sums: out !sums) attributes {tir.vulkan = 0} {
  %zero = arith.constant 0.0 : f32
  // expected-remark @+1 {{a workgroup cannot share this block in that way}}
  tir.block [%i < m] attributes {tir.schedule = #tir.schedule<rows = 4, invocations = 4>} {
    %sum = tir.reduce [%k < 100] carry(%acc = %zero : f32) {
      %0 = tir.load %a[%i, %k] : !a
      %1 = arith.addf %acc, %0 : f32
      tir.yield %1 : f32
    }
    tir.store %sum, %sums[%i] : !sums
  }
  tir.return
}

// The copy goes into its reader, whose invocations load four elements at once.
// CHECK-LABEL: @vectors
// CHECK-NOT: tir.alloc
// CHECK: tir.block [%i0 < {{.*}}, %i1 < 25]
// CHECK: tir.load %a[{{.*}} vector<4xf32>
// CHECK-COUNT-4: arith.negf
// CHECK: tir.store {{.*}} vector<4xf32>
tir.prim_func @vectors(%a: read !a, %c: out !a) attributes {tir.vulkan = 0} {
  %copy = tir.alloc : !a
  tir.block [%i < m, %j < 100] attributes {tir.schedule.inline} {
    %0 = tir.load %a[%i, %j] : !a
    tir.store %0, %copy[%i, %j] : !a
  }
  tir.block [%i < m, %j < 100] attributes {tir.schedule = #tir.schedule<lanes = 4>} {
    %0 = tir.load %copy[%i, %j] : !a
    %1 = arith.negf %0 : f32
    tir.store %1, %c[%i, %j] : !a
  }
  tir.return
}
