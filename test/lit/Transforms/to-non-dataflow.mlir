// RUN: relax-opt %s -relax-to-non-dataflow | filecheck %s

!some = !relax.tensor<[?], f32>

// CHECK-LABEL: @main
// CHECK-NEXT: %named, %k = relax.match_cast
// CHECK-NEXT: relax.shape using(%k : !sym.dim<k>)
relax.func @main(%x: !some) -> !relax.shape<*> {
  %size = relax.dataflow -> !sym.dim<k> {
    %named, %k = relax.match_cast %x : !some to !relax.tensor<[k], f32> binds [k]
    relax.yield %k : !sym.dim<k>
  }
  %shape = relax.shape using(%size : !sym.dim<k>) : !relax.shape<[2*k]>
  relax.return %shape : !relax.shape<[2*k]>
}
