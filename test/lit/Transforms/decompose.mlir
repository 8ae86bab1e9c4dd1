// RUN: relax-opt %s --relax-decompose | FileCheck %s

!vector = !relax.tensor<[n], f32>

// The last part takes the composite's name, and composites may nest.
// CHECK-LABEL: relax.func @nested
// CHECK-NEXT: %[[POWER:.*]] = relax.exp %x
// CHECK-NEXT: %y = relax.add %[[POWER]], %x
// CHECK-NEXT: relax.return %y
relax.func @nested(%x: !vector) -> !vector {
  %y = relax.composite "outer"(%x) {} : (!vector) -> !vector {
    %0 = relax.composite "inner"(%x) {size = #sym.expr<n>} : (!vector) -> !vector {
      %1 = relax.exp %x : !vector
      relax.yield %1 : !vector
    }
    %2 = relax.add %0, %x : !vector
    relax.yield %2 : !vector
  }
  relax.return %y : !vector
}

// CHECK-LABEL: relax.func @in_dataflow
// CHECK-NEXT: relax.dataflow
// CHECK-NEXT: relax.exp
// CHECK-NEXT: relax.yield
relax.func @in_dataflow(%x: !vector) -> !vector {
  %y = relax.dataflow -> !vector {
    %0:2 = relax.composite "pair"(%x) {} : (!vector) -> (!vector, !vector) {
      %1 = relax.exp %x : !vector
      relax.yield %1, %x : !vector, !vector
    }
    relax.yield %0#0 : !vector
  }
  relax.return %y : !vector
}
