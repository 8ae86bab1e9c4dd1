// RUN: relax-opt %s --tir-apply-schedule -verify-diagnostics -o /dev/null

tir.prim_func @fill(%a: out !tir.buffer<[n], f32>, %x: f32) {
  // expected-warning @+1 {{some of the hint 'tir.schedule' is dropped: 'lanes' must be an integer}}
  tir.block [%i < n] attributes {tir.schedule = {lanes = "many"}} {
    tir.store %x, %a[%i] : !tir.buffer<[n], f32>
  }
  tir.return
}
