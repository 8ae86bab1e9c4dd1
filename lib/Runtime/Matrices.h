// Products of matrices in the processor's own unit for them, which is Intel's AMX.
#pragma once

#include <stdint.h>

/// A tile has so many rows, each of so many words of 32 bits.
enum { RX_TILE_SIDE = 16 };

/// What a word of each factor holds: four bytes, or two `bfloat16`.
typedef enum RxFactors {
  RX_UNSIGNED_BY_SIGNED,
  RX_SIGNED_BY_UNSIGNED,
  RX_BFLOAT16_PAIRS
} RxFactors;

/// Sets `sums[rows][columns]` to the product of `a[rows][steps]` and `b[steps][columns]`, which are
/// words, or adds that to them if it `resumes`. Returns zero and does nothing unless the sizes are
/// whole tiles, and the system lets this process use the unit.
int64_t rx_multiply_matrices(int64_t factors, uint32_t *sums, const uint32_t *a, const uint32_t *b,
                             int64_t rows, int64_t columns, int64_t steps, int64_t resumes);
