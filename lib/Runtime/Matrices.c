#include "Matrices.h"

#include "Model/Model.h"

#if defined(__x86_64__)
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

/// Linux ends a process that touches a tile without asking first. It refuses if there are no tiles,
/// or a thread's signal stack is too small for them. Its answer holds for all threads, and after
/// `fork`.
static bool mayUseTiles(void) {
  enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
  static atomic_int answer;
  if (!answer)
    answer =
        rx_is_hidden("amx-tile") || syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) ? -1 : 1;
  return answer > 0;
}

static const struct {
  _Alignas(64) uint8_t palette;
  uint8_t reserved[15];
  uint16_t bytesInRow[16];
  uint8_t rows[16];
} wholeTiles = {1, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};

// GCC's own macros do not say that they touch memory.
#define TILE(text, ...) __asm__ volatile(text ::__VA_ARGS__ : "memory")
#define LOAD(tile, words, stride) TILE("tileloadd (%0,%1,4), %%tmm" #tile, "r"(words), "r"(stride))
#define STORE(tile, words) TILE("tilestored %%tmm" #tile ", (%0,%1,4)", "r"(words), "r"(columns))
#define START(tile, words)                                                                         \
  do {                                                                                             \
    if (resumes)                                                                                   \
      LOAD(tile, words, columns);                                                                  \
    else                                                                                           \
      TILE("tilezero %%tmm" #tile, );                                                              \
  } while (0)
#define DOT(name, sum, a, b) TILE(name " %%tmm" #b ", %%tmm" #a ", %%tmm" #sum, )
#define MULTIPLY(sum, a, b)                                                                        \
  do {                                                                                             \
    if (factors == RX_UNSIGNED_BY_SIGNED)                                                          \
      DOT("tdpbusd", sum, a, b);                                                                   \
    else if (factors == RX_SIGNED_BY_UNSIGNED)                                                     \
      DOT("tdpbsud", sum, a, b);                                                                   \
    else                                                                                           \
      DOT("tdpbf16ps", sum, a, b);                                                                 \
  } while (0)

/// Two tiles by two, so that each load serves two products. The last rows or columns may be one.
static inline void multiplySquare(int64_t factors, uint32_t *sums, const uint32_t *a,
                                  const uint32_t *b, int64_t columns, int64_t steps, bool resumes,
                                  bool isTall, bool isWide) {
  const int64_t right = RX_TILE_SIDE, down = RX_TILE_SIDE * columns;
  START(0, sums);
  if (isWide)
    START(1, sums + right);
  if (isTall)
    START(2, sums + down);
  if (isTall && isWide)
    START(3, sums + down + right);
  for (const uint32_t *end = a + steps; a < end; a += right, b += down) {
    LOAD(4, a, steps);
    LOAD(6, b, columns);
    MULTIPLY(0, 4, 6);
    if (isWide) {
      LOAD(7, b + right, columns);
      MULTIPLY(1, 4, 7);
    }
    if (isTall) {
      LOAD(5, a + RX_TILE_SIDE * steps, steps);
      MULTIPLY(2, 5, 6);
    }
    if (isTall && isWide)
      MULTIPLY(3, 5, 7);
  }
  STORE(0, sums);
  if (isWide)
    STORE(1, sums + right);
  if (isTall)
    STORE(2, sums + down);
  if (isTall && isWide)
    STORE(3, sums + down + right);
}

int64_t rx_multiply_matrices(int64_t factors, uint32_t *sums, const uint32_t *a, const uint32_t *b,
                             int64_t rows, int64_t columns, int64_t steps, int64_t resumes) {
  if ((rows | columns | steps) % RX_TILE_SIDE || !mayUseTiles())
    return 0;
  // Each thread has its own configuration, which other libraries change. Tiles that stay in use
  // keep a core from sleeping, and add 8 KB to each switch of threads.
  TILE("ldtilecfg %0", "m"(wholeTiles));
  for (int64_t row = 0; row < rows; row += 2 * RX_TILE_SIDE)
    for (int64_t column = 0; column < columns; column += 2 * RX_TILE_SIDE)
      multiplySquare(factors, sums + row * columns + column, a + row * steps, b + column, columns,
                     steps, resumes, rows - row > RX_TILE_SIDE, columns - column > RX_TILE_SIDE);
  TILE("tilerelease", );
  return 1;
}
#else
int64_t rx_multiply_matrices(int64_t factors, uint32_t *sums, const uint32_t *a, const uint32_t *b,
                             int64_t rows, int64_t columns, int64_t steps, int64_t resumes) {
  return 0;
}
#endif
