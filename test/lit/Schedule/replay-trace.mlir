// RUN: rm -rf %t && mkdir %t && cd %t && cp %S/Inputs/tile.trace .
// RUN: relax-opt %s --tir-replay-trace=trace=tile.trace | filecheck %s
// RUN: relax-opt %s --tir-replay-trace=trace=tile.trace --relax-schedule | filecheck %s --check-prefix=WIDE
// RUN: sed s/parallel/unroll/ tile.trace > refused.trace
// RUN: not relax-opt %s --tir-replay-trace=trace=refused.trace 2>&1 | filecheck %s --check-prefix=REFUSED
// RUN: not relax-opt %s --tir-replay-trace=trace=absent.trace 2>&1 | filecheck %s --check-prefix=ABSENT

// CHECK: attributes {tir.is_scheduled}
// CHECK: tir.for parallel
// CHECK: tir.block [%i0 < 8] attributes {tir.schedule.vectorize}
// CHECK: scf.if
// WIDE: tir.for parallel
// WIDE: arith.negf {{.*}} : vector<{{[48]}}xf32>
// REFUSED: :6:5: error: unroll: the extent of the loop is not a constant; split it first
// ABSENT: error: cannot read
!b = !tir.buffer<[n], f32>
tir.prim_func @negate(%a: read !b, %b: out !b) {
  tir.block [%i < n] {
    %0 = tir.load %a[%i] : !b
    %1 = arith.negf %0 : f32
    tir.store %1, %b[%i] : !b
  }
  tir.return
}
