// RUN: relax-opt %s -tir-insert-bounds-checks | filecheck %s --check-prefixes=CHECK,SOME
// RUN: relax-opt %s -tir-insert-bounds-checks=all=true | filecheck %s --check-prefixes=CHECK,ALL

!a = !tir.buffer<[n], i64>

// CHECK-LABEL: @proved
// CHECK-NOT: out of range
tir.prim_func @proved(%a: read !a) {
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  tir.block [%i < 2*n + 1] {
    %inside = arith.cmpi sge, %i, %one : index
    scf.if %inside {
      %before = arith.subi %i, %one : index
      %half = arith.floordivsi %before, %two : index
      %x = tir.load %a[%half] : !a
    }
  }
  tir.return
}

// CHECK-LABEL: @unproved
// CHECK-NEXT: sym.check min({{.*}}) <= 0 else "index " [m - 1] " is out of range for axis 0 of parameter 'a' of 'unproved', which has size " [n]
// CHECK: tir.assert %{{.*}} else "index "
// CHECK: scf.if
// SOME-NOT: tir.assert
// ALL: tir.assert
tir.prim_func @unproved(%a: read !a, %m: !sym.dim<m>, %go: i1) {
  tir.block [%i < m] {
    %x = tir.load %a[%i] : !a
    %from_data = arith.index_cast %x : i64 to index
    %y = tir.load %a[%from_data] : !a
    scf.if %go {
      %z = tir.load %a[%i] : !a
    }
  }
  tir.return
}

// Only the first buffer is known to have an element to clamp to.
// CHECK-LABEL: @clamped
// CHECK-NOT: tir.assert
// CHECK: tir.load %some
// CHECK: tir.assert {{.*}} parameter 'a'
// CHECK: tir.assert {{.*}} parameter 'some'
!some = !tir.buffer<[m + 1], i64>
tir.prim_func @clamped(%some: read !some, %a: read !a, %any: i64) {
  %zero = arith.constant 0 : index
  %m = tir.dim [m]
  %last = tir.dim [n - 1]
  %index = arith.index_cast %any : i64 to index
  %raised = arith.maxsi %index, %zero : index
  %inside = arith.minsi %raised, %m : index
  %x = tir.load %some[%inside] : !some
  %perhaps = arith.minsi %raised, %last : index
  %y = tir.load %a[%perhaps] : !a
  %lowered = arith.minsi %index, %m : index
  %z = tir.load %some[%lowered] : !some
  tir.return
}
