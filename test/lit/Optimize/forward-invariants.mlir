// RUN: relax-opt %s -relax-forward-invariants | filecheck %s

!matrix = !relax.tensor<[4, 4], f32>

// CHECK-LABEL: @unchanged
// CHECK: relax.matmul %h, %w
relax.func @unchanged(%go: i1, %x: !matrix, %w: !matrix) -> !matrix {
  %r:2 = relax.loop while %go : i1 carry(%h = %x : !matrix, %same = %w : !matrix) {
    %next = relax.matmul %h, %same : !matrix
    relax.yield %go, %next, %same : i1, !matrix, !matrix
  }
  relax.return %r#0 : !matrix
}

// CHECK-LABEL: @swapped
// CHECK: relax.yield %go, %b, %a
relax.func @swapped(%go: i1, %x: !matrix, %w: !matrix) -> !matrix {
  %r:2 = relax.loop while %go : i1 carry(%a = %x : !matrix, %b = %w : !matrix) {
    relax.yield %go, %b, %a : i1, !matrix, !matrix
  }
  relax.return %r#0 : !matrix
}
