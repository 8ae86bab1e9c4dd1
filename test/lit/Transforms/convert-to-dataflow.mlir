// RUN: relax-opt %s -relax-convert-to-dataflow | filecheck %s

!v = !relax.tensor<[n], f32>

relax.func impure private @effect(%x: !v) -> !v {
  relax.return %x : !v
}

// An effect ends a region, and one binding is too few for another.
// CHECK-LABEL: @main
// CHECK-NEXT: relax.dataflow
// CHECK-NEXT: relax.exp
// CHECK-NEXT: %[[B:.*]] = relax.add
// CHECK-NEXT: relax.yield %[[B]] :
// CHECK: relax.call {{.*}}@effect
// CHECK-NEXT: relax.tanh
relax.func impure @main(%x: !v) -> !v {
  %a = relax.exp %x : !v
  %b = relax.add %a, %x : !v
  %c = relax.call impure @effect(%b) : (!v) -> !v
  %d = relax.tanh %c : !v
  relax.return %d : !v
}
