// RUN: relax-opt %s -relax-refine-types | filecheck %s

!any = !relax.tensor<*, f32>
!x = !relax.tensor<[a, 12], f32>

tir.prim_func private @widen(%in: read !tir.buffer<[n, 4*m], f32>, %out: out !tir.buffer<[n, 2*m + 1], f32>)

// CHECK: @through_calls({{.*}}) -> !relax.tensor<[7, a], f32>
relax.func @through_calls(%x: !x) -> !any {
  // CHECK: relax.call_tir {{.*}} -> !relax.tensor<[a, 7], f32>
  %0 = relax.call_tir @widen(%x) : (!x) -> !relax.tensor<[?, ?], f32>
  %1 = relax.call @transposed(%0) : (!relax.tensor<[?, ?], f32>) -> !any
  relax.return %1 : !any
}

// CHECK: @transposed({{.*}}) -> !relax.tensor<[q, p], f32>
relax.func private @transposed(%x: !relax.tensor<[p, q], f32>) -> !any {
  %0 = relax.permute_dims %x : !relax.tensor<[p, q], f32> -> !any
  relax.return %0 : !any
}

// CHECK-LABEL: @casts
// CHECK-NEXT: sym.check 0 <= a - 1
// CHECK-NOT: relax.match_cast
// CHECK: relax.shape : !relax.shape<[a - 1, 3]>
relax.func @casts(%x: !x) -> !relax.shape<*> {
  %y, %j, %k = relax.match_cast %x : !x to !relax.tensor<[j + 1, 4*k], f32> binds [j, k]
  %shape = relax.shape using(%j, %k : !sym.dim<j>, !sym.dim<k>) : !relax.shape<[j, k]>
  relax.return %shape : !relax.shape<[j, k]>
}

// CHECK-LABEL: @control_flow
relax.func @control_flow(%x: !x, %go: i1) -> !any {
  // CHECK: %steady = relax.loop while %go : i1 carry(%v = %x : !relax.tensor<[a, 12], f32>) {
  %steady = relax.loop while %go : i1 carry(%v = %x : !x as !any) {
    %next = relax.exp %v : !any
    relax.yield %go, %next : i1, !any
  }
  // CHECK: %growing = relax.loop {{.*}} as !relax.tensor<[?, 12], f32>) {
  %growing = relax.loop while %go : i1 carry(%v = %x : !x as !any) {
    %next = relax.concat %v, %x {axis = 0} : !any, !x -> !any
    relax.yield %go, %next : i1, !any
  }
  // CHECK: relax.if %go : i1 -> !relax.tensor<[?, 12], f32> {
  %either = relax.if %go : i1 -> !any {
    relax.yield %steady : !any
  } else {
    relax.yield %growing : !any
  }
  relax.return %either : !any
}
