// MLIR's own passes see our effects.
// RUN: relax-opt %s -cse -canonicalize | filecheck %s

!v = !relax.tensor<[n], f32>
!state = !tir.buffer<[n], f32>

tir.prim_func private @inspect(%a: read !state)
tir.prim_func private @update(%a: inout !state)
tir.prim_func private @make(%a: read !state, %b: out !state)

// CHECK-LABEL: relax.func impure @effects
// CHECK-NEXT: %before = relax.to_tensor %s
// CHECK-NEXT: tir.call @update
// CHECK-NEXT: tir.call @update
// CHECK-NEXT: tir.call @inspect
// CHECK-NEXT: %after = relax.to_tensor %s
// CHECK-NEXT: relax.print "a"
// CHECK-NEXT: relax.print "a"
// CHECK-NEXT: relax.add %before, %after
relax.func impure @effects(%s: inout !state) -> !v {
  %before = relax.to_tensor %s : !state -> !v
  tir.call @update(inout %s) : !state
  tir.call @update(inout %s) : !state
  tir.call @inspect(read %s) : !state
  %after = relax.to_tensor %s : !state -> !v
  relax.print "a"()
  relax.print "a"()
  %sum = relax.add %before, %after : !v
  relax.return %sum : !v
}

// CHECK-LABEL: relax.func @values
// CHECK-NEXT: %a = relax.call_tir @make(%x)
// CHECK-NEXT: %checks = relax.match_cast
// CHECK-NEXT: relax.add %a, %a
relax.func @values(%x: !v, %y: !relax.tensor<[?], f32>) -> !v {
  %a = relax.call_tir @make(%x) : (!v) -> !v
  %b = relax.call_tir @make(%x) : (!v) -> !v
  %unused = relax.call_tir_inplace @update(%a) inplace [0] : (!v) -> !v
  %checks = relax.match_cast %y : !relax.tensor<[?], f32> to !v
  %only_names, %k = relax.match_cast %y : !relax.tensor<[?], f32> to !relax.tensor<[k], f32> binds [k]
  %sum = relax.add %a, %b : !v
  relax.return %sum : !v
}
