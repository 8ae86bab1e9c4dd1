// RUN: relax-opt %s -relax-inline-private-functions | filecheck %s

!some = !relax.tensor<[?], f32>

// CHECK-NOT: @swap
relax.func private @swap(%a: !relax.tensor<[n, m], f32>) -> !relax.tensor<[m, 2*n], f32> {
  %t = relax.permute_dims %a : !relax.tensor<[n, m], f32> -> !relax.tensor<[m, n], f32>
  %r = relax.concat %t, %t {axis = 1} : !relax.tensor<[m, n], f32>, !relax.tensor<[m, n], f32> -> !relax.tensor<[m, 2*n], f32>
  relax.return %r : !relax.tensor<[m, 2*n], f32>
}

// CHECK: @at_once({{.*}}) -> !relax.tensor<[n, 2*m], f32>
// CHECK-NEXT: %t = relax.permute_dims %x : !relax.tensor<[m, n], f32> -> !relax.tensor<[n, m], f32>
relax.func @at_once(%x: !relax.tensor<[m, n], f32>) -> !relax.tensor<[n, 2*m], f32> {
  %y = relax.call @swap(%x) : (!relax.tensor<[m, n], f32>) -> !relax.tensor<[n, 2*m], f32>
  relax.return %y : !relax.tensor<[n, 2*m], f32>
}

relax.func private @pick(%c: i1, %a: !relax.tensor<[n], f32>, %b: !relax.tensor<[n], f32>) -> !relax.tensor<[n], f32> {
  %r = relax.if %c : i1 -> !relax.tensor<[n], f32> {
    relax.yield %a : !relax.tensor<[n], f32>
  } else {
    relax.yield %b : !relax.tensor<[n], f32>
  }
  relax.return %r : !relax.tensor<[n], f32>
}

// The call's check stays, and the branch cannot be in a dataflow region.
// CHECK-LABEL: @checks
// CHECK-NEXT: relax.match_cast %y {{.*}} binds [d]
// CHECK-NEXT: sym.check d == k else "axis 0 of parameter 'b' of 'pick' is "
// CHECK-NEXT: relax.match_cast
// CHECK-NEXT: relax.if %c
relax.func @checks(%c: i1, %x: !relax.tensor<[k], f32>, %y: !some) -> !some {
  %0 = relax.dataflow -> !some {
    %1 = relax.call @pick(%c, %x, %y) : (i1, !relax.tensor<[k], f32>, !some) -> !some
    relax.yield %1 : !some
  }
  relax.return %0 : !some
}

// CHECK-LABEL: relax.func private @recursive
relax.func private @recursive(%x: !some) -> !some {
  %0 = relax.call @recursive(%x) : (!some) -> !some
  relax.return %0 : !some
}

// CHECK-LABEL: @stays
// CHECK-NEXT: relax.call @recursive
relax.func @stays(%x: !some) -> !some {
  %0 = relax.call @recursive(%x) : (!some) -> !some
  relax.return %0 : !some
}
