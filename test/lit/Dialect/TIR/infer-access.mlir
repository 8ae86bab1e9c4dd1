// RUN: relax-opt %s | filecheck %s

!v = !tir.buffer<[n], f32>

// CHECK: @copy(%to: out {{.*}}, %from: read {{.*}}, %unused: read
tir.prim_func @copy(%to: !v, %from: !v, %unused: !v) {
  tir.block [%i < n] {
    %x = tir.load %from[%i] : !v
    tir.store %x, %to[%i] : !v
  }
  tir.return
}

// CHECK: @read_first(%a: inout
tir.prim_func @read_first(%a: !v) {
  tir.block [%i < n] {
    %x = tir.load %a[%i] : !v
    tir.store %x, %a[%i] : !v
  }
  tir.return
}

// CHECK: @written_first(%a: out
tir.prim_func @written_first(%a: !v, %s: f32) {
  tir.block [%i < n] {
    tir.store %s, %a[%i] : !v
    %x = tir.load %a[%i] : !v
    tir.store %x, %a[%i] : !v
  }
  tir.return
}

// CHECK: @all_but_last(%a: inout
tir.prim_func @all_but_last(%a: !v, %s: f32) {
  tir.block [%i < n - 1] {
    tir.store %s, %a[%i] : !v
  }
  tir.return
}

// Whether k reaches n is not known, so this is not provably partial.
// CHECK: @up_to_a_scalar(%a: out
tir.prim_func @up_to_a_scalar(%a: !v, %s: f32, %k: !sym.dim<k>) {
  tir.block [%i < k] {
    tir.store %s, %a[%i] : !v
  }
  tir.return
}

// CHECK: @through_calls(%whole: out {{.*}}, %half: inout {{.*}}, %updated: inout {{.*}}, %source: read
tir.prim_func @through_calls(%whole: !tir.buffer<[1, n], f32>, %half: !tir.buffer<[2*n], f32>, %updated: !v, %source: !v) {
  %flat = tir.view %whole : !tir.buffer<[1, n], f32> to !v
  tir.call @copy(out %flat, read %source, read %source) : !v, !v, !v
  %front = tir.view %half : !tir.buffer<[2*n], f32> to !v
  tir.call @copy(out %front, read %flat, read %source) : !v, !v, !v
  tir.call @read_first(inout %updated) : !v
  tir.return
}

// CHECK: @read_that_never_runs(%a: out
tir.prim_func @read_that_never_runs(%a: !v, %s: f32) {
  tir.block [%i < 0] {
    %x = tir.load %a[%i] : !v
    tir.store %x, %a[%i] : !v
  }
  tir.block [%i < n] {
    tir.store %s, %a[%i] : !v
  }
  tir.return
}
