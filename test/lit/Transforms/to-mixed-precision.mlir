// RUN: relax-opt %s -relax-to-mixed-precision | filecheck %s
// RUN: relax-opt %s -relax-to-mixed-precision='out-dtype=float16 fp16-input-names=x' | filecheck %s --check-prefix=HALF
// RUN: not relax-opt %s -relax-to-mixed-precision=out-dtype=int8 2>&1 | filecheck %s --check-prefix=BAD

!m = !relax.tensor<[4, 4], f32>

// CHECK: relax.matmul {{.*}}out_dtype = f32{{.*}}f16>
// CHECK: relax.relu {{.*}}f16>
// CHECK: relax.exp {{.*}}f32>
// HALF: @main(%x: !relax.tensor<[4, 4], f16>, %w: !relax.tensor<[4, 4], f32>) -> !relax.tensor<[4, 4], f32>
// HALF: relax.matmul %x, {{.*}}out_dtype = f16
// BAD: out-dtype must be float32 or float16
relax.func @main(%x: !m, %w: !m) -> !m {
  %0 = relax.matmul %x, %w : !m
  %1 = relax.relu %0 : !m
  %2 = relax.exp %1 : !m
  relax.return %2 : !m
}
