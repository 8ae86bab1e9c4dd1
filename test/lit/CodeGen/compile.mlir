// RUN: relax-opt %s --relax-compile=cpu=x86-64-v4 | filecheck %s --check-prefix=AVX512
// RUN: relax-opt %s --relax-compile=cpu=x86-64-v3 | filecheck %s --check-prefix=AVX2
// RUN: relax-opt %s --relax-compile=schedule=false | filecheck %s --check-prefix=PLAIN
// RUN: not relax-opt %s --relax-compile=cpu=z80 2>&1 | filecheck %s --check-prefix=UNKNOWN

// AVX512: llvm.intr.fmuladd{{.*}}vector<16xf32>
// AVX2: llvm.intr.fmuladd{{.*}}vector<16xf32>
// PLAIN-NOT: vector<
// PLAIN: llvm.intr.exp
// PLAIN-NOT: vector<
// UNKNOWN: unknown CPU 'z80'
relax.func @main(%x: !relax.tensor<[n], f32>) -> !relax.tensor<[n], f32> {
  %y = relax.exp %x : !relax.tensor<[n], f32>
  relax.return %y : !relax.tensor<[n], f32>
}
