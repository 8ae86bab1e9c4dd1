// RUN: relax-opt %s -tir-widen-sums | filecheck %s

!halves = !tir.buffer<[n], f16>
!one = !tir.buffer<[], f16>

// CHECK-LABEL: @sum
// CHECK: %[[SUM:.*]] = tir.reduce [%{{.*}} < n] carry({{.*}} : f32)
// CHECK: arith.extf {{.*}} : f16 to f32
// CHECK: arith.addf {{.*}} : f32
// CHECK: arith.truncf %[[SUM]] : f32 to f16
tir.prim_func @sum(%x: read !halves, %y: out !one) {
  %zero = arith.constant 0.0 : f16
  %sum = tir.reduce [%k < n] carry(%acc = %zero : f16) {
    %0 = tir.load %x[%k] : !halves
    %1 = arith.addf %acc, %0 : f16
    tir.yield %1 : f16
  }
  tir.store %sum, %y[] : !one
  tir.return
}

// CHECK-LABEL: @peak
// CHECK-NOT: f32
tir.prim_func @peak(%x: read !halves, %y: out !one) {
  %zero = arith.constant 0.0 : f16
  %peak = tir.reduce [%k < n] carry(%acc = %zero : f16) {
    %0 = tir.load %x[%k] : !halves
    %1 = arith.maximumf %acc, %0 : f16
    tir.yield %1 : f16
  }
  tir.store %peak, %y[] : !one
  tir.return
}
