// RUN: relax-opt %s -relax-lower-precision="precision=bf16 cpu=x86-64-v3" | filecheck %s --check-prefixes=BF16,BOTH
// RUN: relax-opt %s -relax-lower-precision="precision=int8-weights cpu=x86-64-v3" | filecheck %s --check-prefixes=INT8,BOTH
// RUN: not relax-opt %s -relax-lower-precision=precision=f8 2>&1 | filecheck %s --check-prefix=UNKNOWN
// RUN: not relax-opt %s -relax-lower-precision="precision=bf16 cpu=z80" 2>&1 | filecheck %s --check-prefix=X86
// RUN: not relax-opt %s -relax-lower-precision="precision=bf16 cpu=aarch64:z80" 2>&1 | filecheck %s --check-prefix=ARM

// UNKNOWN: error: unknown precision 'f8'; try f32, bf16
// X86: error: unknown CPU 'z80'; try native, x86-64-v3 (AVX2) or x86-64-v4 (AVX-512)
// ARM: error: unknown AArch64 CPU 'z80'; try generic or cortex-a76

!rows = !relax.tensor<[n, 64], f32>
!matrix = !relax.tensor<[64, 64], f32>

// BF16-LABEL: @dense
// BF16: relax.astype %w {dtype = bf16}
// BF16-NEXT: relax.call_tir {{.*}} : (!relax.tensor<[n, 64], f32>, !relax.tensor<[64, 64], bf16>)
// INT8-LABEL: @dense
// INT8: relax.round
// INT8: relax.astype {{.*}} {dtype = i8}
// INT8: relax.call_tir {{.*}} : (!relax.tensor<[n, 64], f32>, !relax.tensor<[64, 64], i8>
relax.func @dense(%x: !rows) -> !rows {
  %w = relax.weight "w" digest "ab" : !matrix
  %y = relax.matmul %x, %w : !rows, !matrix -> !rows
  relax.return %y : !rows
}

// BOTH-LABEL: @small
// BOTH-NOT: relax.astype
relax.func @small(%x: !rows) -> !relax.tensor<[n, 4], f32> {
  %w = relax.weight "narrow" digest "cd" : !relax.tensor<[64, 4], f32>
  %y = relax.matmul %x, %w : !rows, !relax.tensor<[64, 4], f32> -> !relax.tensor<[n, 4], f32>
  relax.return %y : !relax.tensor<[n, 4], f32>
}
