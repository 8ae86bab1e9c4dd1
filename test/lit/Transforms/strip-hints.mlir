// RUN: relax-opt %s -relax-strip-hints | filecheck %s

// CHECK: tir.prim_func @fill({{.*}}) attributes {user.note = 1 : i64} {
// CHECK-NEXT: tir.block [%i0 < n] {
tir.prim_func @fill(%a: out !tir.buffer<[n], f32>, %x: f32) attributes {meta_schedule.parallel = 4, user.note = 1} {
  tir.block [%i < n] attributes {tir.schedule.vectorize, pragma_unroll_explicit = 1} {
    tir.store %x, %a[%i] : !tir.buffer<[n], f32>
  }
  tir.return
}

// CHECK: relax.func private @once() -> tuple<> {
relax.func private @once() -> tuple<> attributes {relax.at_load} {
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}
