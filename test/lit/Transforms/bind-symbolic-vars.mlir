// RUN: relax-opt %s -relax-bind-symbolic-vars="bindings=n=3,m=4" | filecheck %s
// RUN: relax-opt %s -relax-bind-symbolic-vars="bindings=m=2*n function=main" | filecheck %s --check-prefix=RELATED
// RUN: not relax-opt %s -relax-bind-symbolic-vars="bindings=q=1" 2>&1 | filecheck %s --check-prefix=MISSING
// RUN: not relax-opt %s -relax-bind-symbolic-vars="bindings=n=-1" 2>&1 | filecheck %s --check-prefix=NEGATIVE
// RUN: not relax-opt %s -relax-bind-symbolic-vars="bindings=n=9" 2>&1 | filecheck %s --check-prefix=REFUSED
// RUN: not relax-opt %s -relax-bind-symbolic-vars="bindings=n=3 function=widen" 2>&1 | filecheck %s --check-prefix=KERNEL

// CHECK: @widen(%a: read !tir.buffer<[n, m], f32>
tir.prim_func private @widen(%a: read !tir.buffer<[n, m], f32>, %b: out !tir.buffer<[n, 2*m + 1], f32>)

// CHECK: @main(%x: !relax.tensor<[3, 4], f32>) -> !relax.tensor<[3, 9], f32>
// CHECK-NEXT: relax.call_tir
// RELATED: @main(%x: !relax.tensor<[n, 2*n], f32>) -> !relax.tensor<[n, 4*n + 1], f32>
// MISSING: error: BindSymbolicVars: there is no symbol q in any function
// NEGATIVE: error: BindSymbolicVars: the symbol n needs a non-negative value, not '-1'
// REFUSED: error: 9 rows are too many
// KERNEL: error: BindSymbolicVars: the module has no Relax function 'widen'
relax.func @main(%x: !relax.tensor<[n, m], f32>) -> !relax.tensor<[?, ?], f32> {
  sym.check n <= 8 else "" [n] " rows are too many"
  %y = relax.call_tir @widen(%x) : (!relax.tensor<[n, m], f32>) -> !relax.tensor<[?, ?], f32>
  relax.return %y : !relax.tensor<[?, ?], f32>
}
