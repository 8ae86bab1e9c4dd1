// RUN: relax-opt %s | relax-opt | filecheck %s
// RUN: relax-opt %s -emit-bytecode -o %t && relax-opt %t | filecheck %s

!v = !relax.tensor<[n], f32>
!some = !relax.tensor<[?], f32>
!state = !tir.buffer<[n], f32>

// CHECK: relax.vdevices = [#relax.vdevice<cpu:0>, #relax.vdevice<cuda:1, "shared", {arch = "sm_90"}>]
module attributes {relax.vdevices = [#relax.vdevice<cpu>, #relax.vdevice<cuda:1, "shared", {arch = "sm_90"}>]} {

tir.prim_func private @step(%a: inout !state, %b: out !tir.buffer<[2*n], f32>)

// CHECK: @types(%a: !relax.tensor<*, ui8>, %b: !relax.tensor<[?, 4*n + 1], i1, #relax.vdevice<cpu:0>>, %c: !relax.shape<[n, ?]>, %d: tuple<bf16, !sym.dim<n>>, %e: !relax.func<impure (inout !tir.buffer<[m], f32>) -> tuple<>>)
relax.func @types(%a: !relax.tensor<*, ui8>, %b: !relax.tensor<[?, 1 + n*4], i1, #relax.vdevice<cpu:0>>, %c: !relax.shape<[n, ?]>,
                  %d: tuple<bf16, !sym.dim<n>>, %e: !relax.func<impure (inout !tir.buffer<[m], f32>) -> tuple<>>) -> !relax.shape<*> {
  relax.return %c : !relax.shape<[n, ?]>
}

// CHECK: relax.func impure private @ops(%x: !relax.tensor<[n], f32>, %state: inout !tir.buffer<[n], f32>, %go: i1)
relax.func impure private @ops(%x: !v, %state: inout !state, %go: i1) -> !some {
  // CHECK: %sum = relax.dataflow -> !relax.tensor<[n], f32> {
  %sum = relax.dataflow -> !v {
    // CHECK: %twice = relax.add %x, %x : !relax.tensor<[n], f32>
    %twice = relax.add %x, %x : !v
    relax.yield %twice : !v
  }
  // CHECK: %grown = relax.loop while %go : i1 carry(%v = %sum : !relax.tensor<[n], f32> as !relax.tensor<[?], f32>) {
  %grown = relax.loop while %go : i1 carry(%v = %sum : !v as !some) {
    %longer = relax.concat %v, %x {axis = 0} : !some, !v -> !some
    relax.yield %go, %longer : i1, !some
  }
  // CHECK: %named, %k = relax.match_cast %grown : {{.*}} to !relax.tensor<[k], f32> binds [k]
  %named, %k = relax.match_cast %grown : !some to !relax.tensor<[k], f32> binds [k]
  // CHECK: relax.shape using(%k : !sym.dim<k>) : !relax.shape<[k + n]>
  %shape = relax.shape using(%k : !sym.dim<k>) : !relax.shape<[k + n]>
  // CHECK: relax.call_tir_inplace @step(%x) inplace [0]
  %updated, %fresh = relax.call_tir_inplace @step(%x) inplace [0] : (!v) -> (!v, !relax.tensor<[2*n], f32>)
  // CHECK: %picked = relax.if %go : i1 -> !relax.tensor<[?], f32> {
  %picked = relax.if %go : i1 -> !some {
    // CHECK: relax.call impure @ops(%x, inout %state, %go)
    %again = relax.call impure @ops(%x, inout %state, %go) : (!v, !state, i1) -> !some
    relax.yield %again : !some
  } else {
    // CHECK: relax.assert_op %go else "at {}"(%x)
    relax.assert_op %go else "at {}"(%x) : i1, !v
    %held = relax.to_tensor %state : !state -> !v
    relax.yield %held : !v
  }
  // CHECK: %w = relax.weight "layer/0" digest "ab" : !relax.tensor<[4], f16>
  %w = relax.weight "layer/0" digest "ab" : !relax.tensor<[4], f16>
  // CHECK: relax.constant dense<[0x7F800000, -0.000000e+00]>
  %c = relax.constant dense<[0x7F800000, -0.0]> : tensor<2xf32> -> !relax.tensor<[2], f32>
  relax.return %picked : !some
}
}
