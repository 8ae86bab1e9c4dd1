// The instruction sets of this CPU, of those that LLVM picks by itself.
#include "Model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>

typedef enum Leaf { BASIC, STRUCTURED, STRUCTURED_1, EXTENDED, LEAVES } Leaf;
typedef enum Register { EAX, EBX, ECX, EDX } Register;
/// The bits of XCR0 that say that the system saves the registers.
typedef enum State { PLAIN = 0, YMM = 0x6, ZMM = 0xE6, APX = 1 << 19 } State;

/// Not in GCC 13's header.
static const unsigned bitApx = 1 << 21, bitVnniInt16 = 1 << 10;

static const struct {
  const char *name;
  Leaf leaf;
  Register word;
  unsigned bit;
  State state;
} known[] = {
    {"sse3", BASIC, ECX, bit_SSE3, PLAIN},
    {"ssse3", BASIC, ECX, bit_SSSE3, PLAIN},
    {"sse4.1", BASIC, ECX, bit_SSE4_1, PLAIN},
    {"sse4.2", BASIC, ECX, bit_SSE4_2, PLAIN},
    {"movbe", BASIC, ECX, bit_MOVBE, PLAIN},
    {"popcnt", BASIC, ECX, bit_POPCNT, PLAIN},
    {"avx", BASIC, ECX, bit_AVX, YMM},
    {"fma", BASIC, ECX, bit_FMA, YMM},
    {"f16c", BASIC, ECX, bit_F16C, YMM},
    {"bmi", STRUCTURED, EBX, bit_BMI, PLAIN},
    {"bmi2", STRUCTURED, EBX, bit_BMI2, PLAIN},
    {"gfni", STRUCTURED, ECX, bit_GFNI, PLAIN},
    {"avx2", STRUCTURED, EBX, bit_AVX2, YMM},
    {"avx512f", STRUCTURED, EBX, bit_AVX512F, ZMM},
    {"avx512bw", STRUCTURED, EBX, bit_AVX512BW, ZMM},
    {"avx512cd", STRUCTURED, EBX, bit_AVX512CD, ZMM},
    {"avx512dq", STRUCTURED, EBX, bit_AVX512DQ, ZMM},
    {"avx512vl", STRUCTURED, EBX, bit_AVX512VL, ZMM},
    {"avx512ifma", STRUCTURED, EBX, bit_AVX512IFMA, ZMM},
    {"avx512vbmi", STRUCTURED, ECX, bit_AVX512VBMI, ZMM},
    {"avx512vbmi2", STRUCTURED, ECX, bit_AVX512VBMI2, ZMM},
    {"avx512vnni", STRUCTURED, ECX, bit_AVX512VNNI, ZMM},
    {"avx512bitalg", STRUCTURED, ECX, bit_AVX512BITALG, ZMM},
    {"avx512vpopcntdq", STRUCTURED, ECX, bit_AVX512VPOPCNTDQ, ZMM},
    {"avx512fp16", STRUCTURED, EDX, bit_AVX512FP16, ZMM},
    {"avx512bf16", STRUCTURED_1, EAX, bit_AVX512BF16, ZMM},
    {"avxvnni", STRUCTURED_1, EAX, bit_AVXVNNI, YMM},
    {"avxifma", STRUCTURED_1, EAX, bit_AVXIFMA, YMM},
    {"avxvnniint8", STRUCTURED_1, EDX, bit_AVXVNNIINT8, YMM},
    {"avxvnniint16", STRUCTURED_1, EDX, bitVnniInt16, YMM},
    {"avxneconvert", STRUCTURED_1, EDX, bit_AVXNECONVERT, YMM},
    {"egpr", STRUCTURED_1, EDX, bitApx, APX},
    {"lzcnt", EXTENDED, ECX, bit_ABM, PLAIN},
    {"sse4a", EXTENDED, ECX, bit_SSE4a, PLAIN},
    {"tbm", EXTENDED, ECX, bit_TBM, PLAIN},
    {"xop", EXTENDED, ECX, bit_XOP, YMM},
    {"fma4", EXTENDED, ECX, bit_FMA4, YMM},
};

static void findPresent(bool present[]) {
  static const unsigned queries[LEAVES][2] = {{1, 0}, {7, 0}, {7, 1}, {0x80000001, 0}};
  unsigned words[LEAVES][4] = {0}, saved = 0;
  for (int leaf = 0; leaf < LEAVES; ++leaf)
    if (leaf != STRUCTURED_1 || words[STRUCTURED][EAX] >= 1)
      __get_cpuid_count(queries[leaf][0], queries[leaf][1], &words[leaf][EAX], &words[leaf][EBX],
                        &words[leaf][ECX], &words[leaf][EDX]);
  if (words[BASIC][ECX] & bit_OSXSAVE)
    __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");

  for (size_t index = 0; index < sizeof known / sizeof *known; ++index)
    present[index] = words[known[index].leaf][known[index].word] & known[index].bit &&
                     (saved & known[index].state) == known[index].state;
}
#else
#include <sys/auxv.h>

/// The bits are Linux's, of which the oldest headers that serve have only some.
static const struct {
  const char *name;
  unsigned long word;
  int bit;
} known[] = {
    {"lse", AT_HWCAP, 8},      {"fullfp16", AT_HWCAP, 10},  {"rdm", AT_HWCAP, 12},
    {"jsconv", AT_HWCAP, 13},  {"complxnum", AT_HWCAP, 14}, {"rcpc", AT_HWCAP, 15},
    {"sha3", AT_HWCAP, 17},    {"dotprod", AT_HWCAP, 20},   {"sve", AT_HWCAP, 22},
    {"fp16fml", AT_HWCAP, 23}, {"rcpc-immo", AT_HWCAP, 26}, {"sve2", AT_HWCAP2, 1},
    {"fptoint", AT_HWCAP2, 8}, {"i8mm", AT_HWCAP2, 13},     {"bf16", AT_HWCAP2, 14},
    {"cssc", AT_HWCAP2, 34},   {"sve2p1", AT_HWCAP2, 36},   {"mops", AT_HWCAP2, 43},
};

static void findPresent(bool present[]) {
  for (size_t index = 0; index < sizeof known / sizeof *known; ++index)
    present[index] = getauxval(known[index].word) >> known[index].bit & 1;
}
#endif

static bool isListed(const char *name, const char *list) {
  size_t length = strlen(name);
  for (; list; list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL)
    if (strcspn(list, ",") == length && !strncmp(list, name, length))
      return true;
  return false;
}

bool rx_is_hidden(const char *feature) {
  return isListed(feature, getenv("RELAX_DISABLE_CPU_FEATURES"));
}

bool rx_cpu_has(const char *features, RxError *lacking) {
  bool present[sizeof known / sizeof *known];
  findPresent(present);
  int used = 0;
  for (size_t index = 0; index < sizeof known / sizeof *known; ++index) {
    const char *name = known[index].name;
    bool isPresent = present[index] && !rx_is_hidden(name);
    if (!isPresent && isListed(name, features))
      used += snprintf(lacking->message + used, sizeof lacking->message - (size_t)used, "%s%s",
                       used ? ", " : "", name);
  }
  return !used;
}
