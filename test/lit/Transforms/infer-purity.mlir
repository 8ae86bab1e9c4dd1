// RUN: relax-opt %s -relax-infer-purity | filecheck %s

!cell = !tir.buffer<[], f32>
tir.prim_func private @update(%a: inout !cell)

// CHECK: relax.func @own_buffer
// CHECK: relax.call @own_buffer
relax.func impure @own_buffer() -> tuple<> {
  %own = tir.alloc zeroed : !cell
  tir.call @update(inout %own) : !cell
  %0 = relax.call impure @own_buffer() : () -> tuple<>
  relax.return %0 : tuple<>
}

// CHECK: relax.func impure @callers_buffer
relax.func impure @callers_buffer(%state: inout !cell) -> tuple<> {
  tir.call @update(inout %state) : !cell
  %0 = relax.tuple : tuple<>
  relax.return %0 : tuple<>
}

// CHECK: relax.func impure @by_its_callee
relax.func impure @by_its_callee() -> tuple<> {
  %0 = relax.call impure @prints() : () -> tuple<>
  relax.return %0 : tuple<>
}

// CHECK: relax.func impure @prints
relax.func impure @prints() -> tuple<> {
  relax.print "hello"()
  %0 = relax.tuple : tuple<>
  relax.return %0 : tuple<>
}
