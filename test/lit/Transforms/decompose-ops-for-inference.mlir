// RUN: relax-opt %s -relax-decompose-ops-for-inference | filecheck %s

!v = !relax.tensor<[4], f32>

// CHECK-LABEL: @main
// CHECK-NEXT: relax.multiply %x, %scale
// CHECK-NEXT: relax.composite "relax.square"
relax.func @main(%x: !v, %scale: !v) -> !v {
  %0 = relax.composite "relax.nn.batch_norm"(%x, %scale) {} : (!v, !v) -> !v {
    %1 = relax.multiply %x, %scale : !v
    relax.yield %1 : !v
  }
  %2 = relax.composite "relax.square"(%0) {} : (!v) -> !v {
    %3 = relax.multiply %0, %0 : !v
    relax.yield %3 : !v
  }
  relax.return %2 : !v
}
