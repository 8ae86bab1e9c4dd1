// RUN: relax-opt %s -relax-canonicalize-bindings | filecheck %s

!v = !relax.tensor<[n], f32>

// CHECK-LABEL: @names
// CHECK: relax.return %x :
relax.func @names(%x: !v, %y: !v) -> !v {
  %pair = relax.tuple %x, %y : !v, !v -> tuple<!v, !v>
  %first = relax.tuple_item %pair {index = 0} : tuple<!v, !v> -> !v
  %same = relax.match_cast %first : !v to !v
  relax.return %same : !v
}

// CHECK-LABEL: @repacked
// CHECK: relax.return %pair :
relax.func @repacked(%pair: tuple<!v, !v>) -> tuple<!v, !v> {
  %0 = relax.tuple_item %pair {index = 0} : tuple<!v, !v> -> !v
  %1 = relax.tuple_item %pair {index = 1} : tuple<!v, !v> -> !v
  %2 = relax.tuple %0, %1 : !v, !v -> tuple<!v, !v>
  relax.return %2 : tuple<!v, !v>
}

// CHECK-LABEL: @regions
// CHECK-NEXT: relax.dataflow -> !relax.tensor<[n], f32> {
// CHECK-NEXT: relax.exp
// CHECK-NEXT: relax.log
// CHECK-NEXT: relax.yield
// CHECK-NEXT: }
// CHECK-NEXT: relax.return
relax.func @regions(%x: !v) -> !v {
  %a = relax.dataflow -> !v {
    %0 = relax.exp %x : !v
    relax.yield %0 : !v
  }
  %b = relax.dataflow -> !v {
    %0 = relax.log %a : !v
    relax.yield %0 : !v
  }
  relax.return %b : !v
}
