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

// Blocks of 18 bytes that hold 32 elements each. The second load may go further.
// CHECK-LABEL: @in_blocks
// CHECK-NOT: tir.assert
// CHECK: tir.load %whole
// CHECK: tir.assert {{.*}} parameter 'other'
tir.prim_func @in_blocks(%whole: read !tir.buffer<[54], i8>, %other: read !tir.buffer<[54], i8>) {
  %c2 = arith.constant 2 : index
  %c16 = arith.constant 16 : index
  %c18 = arith.constant 18 : index
  %c32 = arith.constant 32 : index
  tir.block [%k < 96] {
    %block = arith.floordivsi %k, %c32 : index
    %start = arith.muli %block, %c18 : index
    %codes = arith.addi %start, %c2 : index
    %within = arith.remui %k, %c16 : index
    %at = arith.addi %codes, %within : index
    %x = tir.load %whole[%at] : !tir.buffer<[54], i8>
    %data = arith.index_castui %x : i8 to index
    %extra = arith.remui %data, %c2 : index
    %further = arith.addi %at, %extra : index
    %y = tir.load %other[%further] : !tir.buffer<[54], i8>
  }
  tir.return
}
