// RUN: relax-opt %s -relax-legalize -relax-quantize-products="precision=int8 cpu=x86-64-v3" | filecheck %s --check-prefixes=INT8,ALL
// RUN: relax-opt %s -relax-legalize -relax-quantize-products="precision=int4 cpu=x86-64-v3" | filecheck %s --check-prefixes=INT4,ALL
// RUN: relax-opt %s -relax-legalize -relax-quantize-products="cpu=x86-64-v3" | filecheck %s --check-prefixes=STORED,ALL
// RUN: relax-opt %s -relax-legalize -relax-quantize-products="precision=int8 cpu=x86-64-v3" -relax-schedule=cpu=x86-64-v3 | filecheck %s --check-prefix=PAIRS
// RUN: relax-opt %s -relax-legalize -relax-quantize-products="precision=int8 cpu=znver4" -relax-schedule=cpu=znver4 | filecheck %s --check-prefix=VNNI
// RUN: relax-opt %s -relax-legalize -relax-quantize-products="precision=int8 gpu=true" 2>&1 | filecheck %s --check-prefix=GPU
// RUN: not relax-opt %s -relax-quantize-products=precision=bf16 2>&1 | filecheck %s --check-prefix=UNKNOWN

// UNKNOWN: error: 'bf16' is no precision of blocks; try int8, int4 or int8-activations
// GPU: warning: precision 'int8' changed nothing: only a CPU sums in blocks
// PAIRS: tir.dot {{.*}} : vector<16xi16>, vector<32xi8>
// VNNI-NOT: xi16>
// VNNI: tir.dot {{.*}} : vector<16xi32>, vector<64xi8>

!rows = !relax.tensor<[n, 64], f32>
!matrix = !relax.tensor<[64, 64], f32>

// ALL-LABEL: relax.func @floats
// INT8: relax.call_tir @pack_codes{{.*}} -> !relax.tensor<[4, 2, 8, 64], i8>
// INT8-NEXT: relax.call_tir @quantize(%x) {{.*}}[n, 2, 32], i8>
// INT8-NEXT: relax.call_tir @matmul_blocks
// INT4: relax.call_tir @pack_codes{{.*}} -> !relax.tensor<[4, 4, 2, 64], i8>
// INT4-NEXT: relax.call_tir @quantize(%x) {{.*}}[n, 4, 16], i8>
// STORED: relax.call_tir @matmul(%x, %w)
relax.func @floats(%x: !rows) -> !rows {
  %w = relax.weight "w" digest "ab" : !matrix
  %y = relax.matmul %x, %w : !rows, !matrix -> !rows
  relax.return %y : !rows
}

// Integers are packed as they are, unless they have more bits than were asked for.
// ALL-LABEL: relax.func @integers
// INT4: relax.call_tir @choose_scales
// INT8-NOT: @choose_scales
// STORED-NOT: @choose_scales
// ALL: relax.call_tir @matmul_blocks
relax.func @integers(%x: !rows) -> !rows {
  %codes = relax.weight "codes" digest "cd" : !relax.tensor<[64, 64], i8>
  %scales = relax.weight "scales" digest "ef" : !relax.tensor<[64], f32>
  %wide = relax.astype %codes {dtype = f32} : !relax.tensor<[64, 64], i8> -> !matrix
  %w = relax.multiply %scales, %wide : !relax.tensor<[64], f32>, !matrix -> !matrix
  %y = relax.matmul %x, %w : !rows, !matrix -> !rows
  relax.return %y : !rows
}

// ALL-LABEL: relax.func @computed
// ALL-NEXT: relax.call_tir @matmul{{(_[0-9]+)?}}(%x, %w)
relax.func @computed(%x: !rows, %w: !matrix) -> !rows {
  %y = relax.matmul %x, %w : !rows, !matrix -> !rows
  relax.return %y : !rows
}
