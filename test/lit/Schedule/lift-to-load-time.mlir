// RUN: relax-opt %s --relax-lift-to-load-time | filecheck %s

!b = !tir.buffer<[4], f32>
!t = !relax.tensor<[4], f32>
!huge = !relax.tensor<[1000000], f32>

tir.prim_func private @add(%a: read !b, %b: read !b, %c: out !b) {
  tir.block [%i < 4] {
    %0 = tir.load %a[%i] : !b
    %1 = tir.load %b[%i] : !b
    %2 = arith.addf %0, %1 : f32
    tir.store %2, %c[%i] : !b
  }
  tir.return
}

tir.prim_func private @fallible(%ok: i1, %c: out !b) {
  tir.assert %ok else "refused"
  %zero = arith.constant 0.0 : f32
  tir.block [%i < 4] {
    tir.store %zero, %c[%i] : !b
  }
  tir.return
}

tir.prim_func private @zeros(%c: out !tir.buffer<[1000000], f32>) {
  %zero = arith.constant 0.0 : f32
  tir.block [%i < 1000000] {
    tir.store %zero, %c[%i] : !tir.buffer<[1000000], f32>
  }
  tir.return
}

// CHECK: relax.func private @at_load() -> {{.*}} attributes {relax.at_load}
// CHECK-NEXT: relax.constant
// CHECK-NEXT: relax.call_tir @add
// CHECK-NEXT: relax.call_tir @add
// CHECK-LABEL: @chain
// CHECK-NEXT: %[[FOUR:.*]] = relax.call @at_load()
// CHECK-NEXT: relax.call_tir @add(%x, %[[FOUR]])
relax.func @chain(%x: !t) -> !t {
  %one = relax.constant dense<1.0> : tensor<4xf32> -> !t
  %two = relax.call_tir @add(%one, %one) : (!t, !t) -> !t
  %four = relax.call_tir @add(%two, %two) : (!t, !t) -> !t
  %y = relax.call_tir @add(%x, %four) : (!t, !t) -> !t
  relax.return %y : !t
}

// CHECK-NOT: at_load
// CHECK-LABEL: @stays
// CHECK: relax.call_tir @fallible
// CHECK: relax.call_tir @zeros
relax.func @stays() -> tuple<!t, !huge> {
  %no = relax.scalar false -> i1
  %a = relax.call_tir @fallible(%no) : (i1) -> !t
  %b = relax.call_tir @zeros() : () -> !huge
  %both = relax.tuple %a, %b : !t, !huge -> tuple<!t, !huge>
  relax.return %both : tuple<!t, !huge>
}
