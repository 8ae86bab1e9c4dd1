// RUN: relax-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{a size overflows 64 bits}}
!t = !sym.dim<9223372036854775807*2>

// -----
// expected-error @+1 {{its expression is too large}}
!t = !sym.dim<(a+b+c+d+e+f)*(g+h+i+j+k+l)*(m+n+o+p+q+r)*(s+t+u+v+w+x)>

// -----
// expected-error @+1 {{expected a size: a number, a symbol or '?'}}
!t = !sym.dim<n +>

// -----
// expected-error @+1 {{wrong number of operands for 'floordiv'}}
!t = !sym.dim<floordiv(n)>

// -----
tir.prim_func @f() {
  // expected-error @+1 {{needs a known expression}}
  %0 = sym.value : !sym.dim<?>
  tir.return
}

// -----
tir.prim_func @f() {
  // expected-error @+1 {{needs known expressions}}
  sym.check ? == 1 else "no"
  tir.return
}
