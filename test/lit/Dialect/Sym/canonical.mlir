// RUN: relax-opt %s | relax-opt | filecheck %s

// CHECK-LABEL: @forms
relax.func @forms(%x: !relax.tensor<[n, m, "a b", "min"], f32>) -> tuple<> {
  // CHECK: <[4*n + 1, n*n - m*m, 0, -n, n - m - 1]>
  %0 = relax.shape : !relax.shape<[1 + n*3 + n, (n + m)*(n - m), n - n, -(n), -1 - m + n]>
  // CHECK: <[2*n + 3, floordiv(n, 6), floordiv(n + 1, 2) - 2, floordiv(n, m), 0]>
  %1 = relax.shape : !relax.shape<[floordiv(4*n + 7, 2), floordiv(floordiv(n, 2), 3), floordiv(n - 3, 2), floordiv(n, m), floordiv(n, 0)]>
  // CHECK: <[min(m, n, 8), n + 1, m*n, broadcast(m, n), n]>
  %2 = relax.shape : !relax.shape<[min(8, min(n, m), 9), max(n, n + 1), max(n*m, 0), broadcast(n, 1, m, n), broadcast(n, 1)]>
  // CHECK: <["a b" + "min", -9223372036854775808]>
  %3 = relax.shape : !relax.shape<["min" + "a b", -9223372036854775808]>
  // CHECK: sym.check n <= 512 else "too long: " [n] " > 512"
  sym.check n <= 512 else "too long: " [n] " > 512"
  // CHECK: sym.value : !sym.dim<2*n>
  %4 = sym.value : !sym.dim<n + n>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}
