// Preloaded, it gives a processor the instructions of AMX, as Intel's manual defines them. They
// arrive as SIGILL. A use that would fault on a real one ends the process.
//
// With REFUSE_TILES in the environment, it acts as a system that does not permit them.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

/// How many products of tiles were taken, and how many threads hold a configuration.
atomic_long products, configured;
static atomic_int isPermitted;

static __thread __attribute__((tls_model("initial-exec"))) struct {
  uint8_t palette, firstRow, reserved[14];
  uint16_t bytes[16];
  uint8_t rows[16];
  union {
    uint8_t bytes[64];
    uint16_t halves[32];
    int32_t words[16];
    float floats[16];
  } tiles[8][16];
} unit;

long syscall(long number, ...) {
  long x[6];
  va_list list;
  va_start(list, number);
  for (int i = 0; i < 6; ++i)
    x[i] = va_arg(list, long);
  va_end(list);
  int asks = number == SYS_arch_prctl && (int)x[0] == 0x1023 && (int)x[1] == 18;
  if (asks && getenv("REFUSE_TILES"))
    return errno = ENOSPC, -1;
  long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
  long result = real(number, x[0], x[1], x[2], x[3], x[4], x[5]);
  return asks ? isPermitted = 1, 0 : result;
}

/// The pool's threads block all signals.
int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
  sigset_t others;
  if (set)
    others = *set, sigdelset(&others, SIGILL);
  return sigprocmask(how, set ? &others : NULL, old) ? errno : 0;
}

static void require(int holds) {
  if (!holds)
    abort();
}

static float widen(uint16_t half) {
  union {
    uint32_t bits;
    float value;
  } number = {half & 0x7F80 ? (uint32_t)half << 16 : 0};
  return number.value;
}

enum { NONE, P66, PF3, PF2 };

static void multiply(int opcode, int prefix, int c, int a, int b) {
  require(c != a && c != b && a != b && unit.rows[c] == unit.rows[a] &&
          unit.bytes[c] == unit.bytes[b] && unit.bytes[a] == 4 * unit.rows[b]);
  int isASigned = prefix == PF2 || prefix == PF3, isBSigned = prefix == PF2 || prefix == P66;
  for (int m = 0; m < unit.rows[c]; ++m)
    for (int n = 0; n < unit.bytes[c] / 4; ++n)
      for (int k = 0; k < unit.rows[b]; ++k)
        for (int i = 0; i < (opcode == 0x5C ? 2 : 4); ++i) {
          uint8_t x = unit.tiles[a][m].bytes[4 * k + i], y = unit.tiles[b][k].bytes[4 * n + i];
          if (opcode == 0x5C)
            unit.tiles[c][m].floats[n] += widen(unit.tiles[a][m].halves[2 * k + i]) *
                                          widen(unit.tiles[b][k].halves[2 * n + i]);
          else
            unit.tiles[c][m].words[n] += (isASigned ? (int8_t)x : x) * (isBSigned ? (int8_t)y : y);
        }
  ++products;
}

static void configure(const uint8_t *memory) {
  configured -= unit.palette;
  memset(&unit, 0, sizeof unit);
  if (memory)
    memcpy(&unit, memory, 64);
  require(unit.palette <= 1 && !unit.firstRow && !memcmp(unit.reserved, (char[14]){0}, 14));
  for (int i = 0; i < 16; ++i)
    require(unit.bytes[i] <= 64 * (i < 8) && unit.rows[i] <= 16 && !unit.bytes[i] == !unit.rows[i]);
  configured += unit.palette;
}

static void interpret(int signal, siginfo_t *info, void *context) {
  static const int order[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                              REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                              REG_R12, REG_R13, REG_R14, REG_R15};
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  const uint8_t *code = (const uint8_t *)registers[REG_RIP], *next = code + 5;
  require(isPermitted && code[0] == 0xC4 && (code[1] & 31) == 2);
  int prefix = code[2] & 3, opcode = code[3], mode = code[4] >> 6, tile = code[4] >> 3 & 7;
  int base = code[4] & 7, isRelative = mode == 0 && base == 5;
  int64_t stride = 0, offset = 0;
  if (mode < 3 && base == 4) {
    int index = (*next >> 3 & 7) | (code[1] & 0x40 ? 0 : 8);
    stride = index == 4 ? 0 : registers[order[index]] * (1 << (*next >> 6));
    base = *next++ & 7;
  }
  if (mode == 1)
    offset = (int8_t)*next++;
  if (mode == 2 || isRelative)
    offset = *(const int32_t *)next, next += 4;
  uint8_t *memory =
      (uint8_t *)(isRelative ? (greg_t)next : registers[order[base | (code[1] & 0x20 ? 0 : 8)]]) +
      offset;
  registers[REG_RIP] = (greg_t)next;

  if (opcode == 0x49 && prefix == NONE)
    return configure(mode == 3 ? NULL : memory + stride);
  require(unit.palette && unit.rows[tile]);
  if (opcode == 0x49 && prefix == PF2)
    memset(unit.tiles[tile], 0, sizeof *unit.tiles);
  else if (opcode == 0x4B)
    for (int row = 0; row < unit.rows[tile]; ++row, memory += stride)
      prefix == PF3 ? memcpy(memory, &unit.tiles[tile][row], unit.bytes[tile])
                    : memcpy(&unit.tiles[tile][row], memory, unit.bytes[tile]);
  else if (opcode == 0x5E || (opcode == 0x5C && prefix == PF3))
    multiply(opcode, prefix, tile, base, ~code[2] >> 3 & 15);
  else
    abort();
}

__attribute__((constructor)) static void install(void) {
  sigaction(SIGILL, &(struct sigaction){.sa_sigaction = interpret, .sa_flags = SA_SIGINFO}, NULL);
}
