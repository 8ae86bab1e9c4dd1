// RUN: relax-opt %s -relax-legalize-ops -relax-share-kernels | filecheck %s

!a = !relax.tensor<[n], f32>
!b = !relax.tensor<[m], f32>
!c = !relax.tensor<[4], f32>

// CHECK: relax.call_tir @exp(%a)
// CHECK-NEXT: relax.call_tir @exp(%b)
// CHECK-NEXT: relax.call_tir @exp_2(%c)
// CHECK-NEXT: relax.call_tir @log(%a)
// CHECK-NOT: @exp_1
relax.func @main(%a: !a, %b: !b, %c: !c) -> tuple<!a, !b, !c, !a> {
  %0 = relax.exp %a : !a
  %1 = relax.exp %b : !b
  %2 = relax.exp %c : !c
  %3 = relax.log %a : !a
  %4 = relax.tuple %0, %1, %2, %3 : !a, !b, !c, !a -> tuple<!a, !b, !c, !a>
  relax.return %4 : tuple<!a, !b, !c, !a>
}
