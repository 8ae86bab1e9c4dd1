// RUN: relax-opt %s -relax-dead-code-elimination | filecheck %s

!v = !relax.tensor<[n], f32>

// CHECK-NOT: @unused_kernel
tir.prim_func private @unused_kernel(%a: read !tir.buffer<[n], f32>, %b: out !tir.buffer<[n], f32>)

// CHECK-NOT: @ping
relax.func private @ping(%x: !v) -> !v {
  %0 = relax.call @pong(%x) : (!v) -> !v
  relax.return %0 : !v
}
relax.func private @pong(%x: !v) -> !v {
  %0 = relax.call @ping(%x) : (!v) -> !v
  relax.return %0 : !v
}

// CHECK: relax.func private @itself
relax.func private @itself(%x: !v) -> !v {
  %0 = relax.call @itself(%x) : (!v) -> !v
  relax.return %0 : !v
}

// CHECK-LABEL: @main
// CHECK-NEXT: relax.dataflow -> !relax.tensor<[n], f32> {
// CHECK-NEXT: %kept = relax.call @itself(%x)
// CHECK-NEXT: %checks = relax.match_cast
// CHECK-NEXT: relax.yield %kept :
// CHECK-NEXT: }
// CHECK-NEXT: relax.call_packed "log"
relax.func impure @main(%x: !v) -> !v {
  %used, %unused = relax.dataflow -> !v, !v {
    %kept = relax.call @itself(%x) : (!v) -> !v
    %0 = relax.call_tir @unused_kernel(%x) : (!v) -> !v
    %1 = relax.call @ping(%0) : (!v) -> !v
    %checks = relax.match_cast %x : !v to !relax.tensor<[4], f32>
    relax.yield %kept, %1 : !v, !v
  }
  %2 = relax.call_packed pure "compute"(%x) : (!v) -> !v
  %3 = relax.call_packed "log"(%x) : (!v) -> !v
  relax.return %used : !v
}
