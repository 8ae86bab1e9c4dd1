// RUN: relax-opt %s -relax-lift-transform-params | filecheck %s
// RUN: relax-opt %s -relax-lift-transform-params -relax-print-refusals 2>&1 >/dev/null | filecheck %s --check-prefix=WHY

!m = !relax.tensor<[4, 4], f32>

// CHECK-LABEL: @dense_transform_params(%params: tuple<!relax.tensor<[4, 4], f32>>)
// CHECK-NEXT: relax.tuple_item %params
// CHECK-NEXT: relax.permute_dims
// CHECK-LABEL: @dense(%x: {{.*}}, %transformed_0:
// CHECK-NEXT: relax.matmul %x, %transformed_0
relax.func @dense(%x: !m, %w: !m) -> !m attributes {user.num_input = 1} {
  %t = relax.permute_dims %w : !m
  %y = relax.matmul %x, %t : !m
  relax.return %y : !m
}

// CHECK-NOT: @stateful_transform_params
// WHY: remark: not rewritten: a weight is a buffer
relax.func @stateful(%x: !m, %w: read !tir.buffer<[4], f32>) -> !m attributes {user.num_input = 1} {
  relax.return %x : !m
}
