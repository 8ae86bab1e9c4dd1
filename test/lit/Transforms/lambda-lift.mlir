// RUN: relax-opt %s -relax-lambda-lift | filecheck %s

!v = !relax.tensor<[n], f32>
!f = !relax.func<(!v) -> !v>

relax.func private @sum(%a: !v, %b: !v) -> !v {
  %0 = relax.add %a, %b : !v
  relax.return %0 : !v
}

// CHECK-LABEL: @known
// CHECK-NEXT: relax.call @sum(%x, %c)
// CHECK-NEXT: relax.return
relax.func @known(%x: !v, %c: !v) -> !v {
  %f = relax.closure @sum(%c) : (!v) -> !f
  %hidden = relax.dynamic_cast %f : !f to !relax.object
  %y = relax.invoke pure %hidden(%x) : !relax.object, (!v) -> !v
  relax.return %y : !v
}

// CHECK-LABEL: @unknown
// CHECK-NEXT: relax.invoke pure %f(%x)
relax.func @unknown(%f: !f, %x: !v) -> !v {
  %y = relax.invoke pure %f(%x) : !f, (!v) -> !v
  relax.return %y : !v
}
