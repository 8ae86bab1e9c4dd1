// RUN: relax-opt %s -relax-eliminate-common-subexpr | filecheck %s

!cell = !tir.buffer<[], f32>

tir.prim_func private @copy(%from: read !cell, %to: out !cell)

// CHECK-LABEL: @across_calls
// CHECK-NEXT: %0 = tir.load %a[]
// CHECK-NEXT: tir.call @copy(read %a, out %b)
// CHECK-NEXT: tir.call @copy(read %b, out
// CHECK-NEXT: %1 = tir.load %a[]
// CHECK-NEXT: math.fma %0, %0, %1
tir.prim_func @across_calls(%a: inout !cell, %b: inout !cell) {
  %first = tir.load %a[] : !cell
  tir.call @copy(read %a, out %b) : !cell, !cell
  %same = tir.load %a[] : !cell
  tir.call @copy(read %b, out %a) : !cell, !cell
  %changed = tir.load %a[] : !cell
  %all = math.fma %first, %same, %changed : f32
  tir.store %all, %b[] : !cell
  tir.return
}

// The store, through a view, comes before the load of the next iteration.
// CHECK-LABEL: @around_a_loop
// CHECK: tir.load %a[]
// CHECK: tir.for
// CHECK-NEXT: tir.load %a[]
tir.prim_func @around_a_loop(%a: inout !cell) {
  %view = tir.view %a : !cell to !cell
  %start = tir.load %a[] : !cell
  %count = tir.dim [4]
  tir.for %i < %count {
    %now = tir.load %a[] : !cell
    %next = arith.addf %now, %start : f32
    tir.store %next, %view[] : !cell
  }
  tir.return
}

!v = !relax.tensor<[n], f32>

// CHECK-LABEL: @graph
// CHECK-NEXT: sym.check
// CHECK-NEXT: %a = relax.exp %x
// CHECK-NEXT: relax.print "{}"(%a)
// CHECK-NEXT: relax.print "{}"(%a)
// CHECK-NEXT: relax.to_buffer %a
// CHECK-NEXT: relax.to_buffer %a
relax.func impure @graph(%x: !v) -> !v {
  sym.check n <= 4 else "too long"
  sym.check n <= 4 else "too long"
  %a = relax.exp %x : !v
  relax.print "{}"(%a) : !v
  %b = relax.exp %x : !v
  relax.print "{}"(%b) : !v
  %one = relax.to_buffer %a : !v -> !tir.buffer<[n], f32>
  %another = relax.to_buffer %b : !v -> !tir.buffer<[n], f32>
  relax.return %b : !v
}
