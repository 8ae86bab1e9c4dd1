// RUN: relax-opt %s -relax-split-weight-stages | filecheck %s

!b = !tir.buffer<[2], f32>
!v = !relax.tensor<[2], f32>

tir.prim_func private @scale(%x: read !b, %w: read !b, %y: out !b) attributes {tir.is_scheduled} {
  %copy = tir.alloc : !b
  tir.block [%i < 2] {
    %0 = tir.load %w[%i] : !b
    tir.store %0, %copy[%i] : !b
  }
  tir.block [%i < 2] {
    %0 = tir.load %x[%i] : !b
    %1 = tir.load %copy[%i] : !b
    %2 = arith.mulf %0, %1 : f32
    tir.store %2, %y[%i] : !b
  }
  tir.return
}

// CHECK-LABEL: @main
// CHECK: %[[P:.*]] = relax.call_tir @scale_pack(%w)
// CHECK-NEXT: %[[Y:.*]] = relax.call_tir @scale{{.*}}(%x, %[[P]])
// CHECK-NEXT: relax.call_tir @scale(%[[Y]], %x)
// CHECK: @scale_pack(%w: read {{[^%]*}}%packed3: out
// CHECK: @scale{{.*}}(%x: read {{[^%]*}}%y: out {{[^%]*}}%packed3: read
relax.func @main(%x: !v) -> !v {
  %w = relax.constant dense<[2.0, 3.0]> : tensor<2xf32> -> !v
  %0 = relax.call_tir @scale(%x, %w) : (!v, !v) -> !v
  %1 = relax.call_tir @scale(%0, %x) : (!v, !v) -> !v
  relax.return %1 : !v
}
