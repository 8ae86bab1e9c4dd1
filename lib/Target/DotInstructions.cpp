#include "lib/Target/DotInstructions.h"

#include "llvm/ADT/StringExtras.h"

namespace rx {
namespace {

constexpr Lane s8 = Lane::S8, u8 = Lane::U8, s16 = Lane::S16, bf16 = Lane::BF16;
constexpr auto products = DotInstruction::Products, lanes = DotInstruction::Accumulates,
               words = DotInstruction::AccumulatesWords;

// The first that fits is taken. SSE4A stands for AMD's cores: an Emerald Rapids runs `vdpbf16ps` at
// half the rate of FMA, so there it only takes the few rows that the matrix unit leaves.
constexpr DotInstruction instructions[] = {
    {"vpdpwssd", s16, s16, 256, "avxvnni", "llvm.x86.avx512.vpdpwssd.256", words},
    {"vpdpwssd", s16, s16, 512, "avx512vnni", "llvm.x86.avx512.vpdpwssd.512", words},
    {"pmaddwd", s16, s16, 128, "sse2", "llvm.x86.sse2.pmadd.wd", products},
    {"vpmaddwd", s16, s16, 256, "avx2", "llvm.x86.avx2.pmadd.wd", products},
    {"vpmaddwd", s16, s16, 512, "avx512bw", "llvm.x86.avx512.pmaddw.d.512", products},
    {"pmaddubsw", u8, s8, 128, "ssse3", "llvm.x86.ssse3.pmadd.ub.sw.128", products, 16},
    {"vpmaddubsw", u8, s8, 256, "avx2", "llvm.x86.avx2.pmadd.ub.sw", products, 16},
    {"vpmaddubsw", u8, s8, 512, "avx512bw", "llvm.x86.avx512.pmaddubs.w.512", products, 16},
    {"vpdpbusd", u8, s8, 256, "avxvnni", "llvm.x86.avx512.vpdpbusd.256", words},
    {"vpdpbusd", u8, s8, 512, "avx512vnni", "llvm.x86.avx512.vpdpbusd.512", words},
    {"vpdpbssd", s8, s8, 256, "avxvnniint8", "llvm.x86.avx2.vpdpbssd.256", words},
    {"vpdpbuud", u8, u8, 256, "avxvnniint8", "llvm.x86.avx2.vpdpbuud.256", words},
    {"vdpbf16ps", bf16, bf16, 512, "avx512bf16,sse4a", "llvm.x86.avx512bf16.dpbf16ps.512", lanes},
    {"vdpbf16ps", bf16, bf16, 512, "avx512bf16,amx-bf16", "llvm.x86.avx512bf16.dpbf16ps.512",
     lanes},
    {"sdot", s8, s8, 128, "dotprod", "llvm.aarch64.neon.sdot.v4i32.v16i8", lanes},
    {"udot", u8, u8, 128, "dotprod", "llvm.aarch64.neon.udot.v4i32.v16i8", lanes},
    {"usdot", u8, s8, 128, "i8mm", "llvm.aarch64.neon.usdot.v4i32.v16i8", lanes},
};

} // namespace

const DotInstruction *findDotInstruction(const Cpu &cpu, Lane lhs, Lane rhs, unsigned vectorBits,
                                         unsigned sumBits) {
  for (const DotInstruction &each : instructions)
    if (std::minmax(each.lhs, each.rhs) == std::minmax(lhs, rhs) && each.sumBits == sumBits &&
        each.vectorBits == (vectorBits ? vectorBits : cpu.getVectorBits()) &&
        llvm::all_of(llvm::split(each.features, ','),
                     [&](llvm::StringRef feature) { return cpu.has(feature); }))
      return &each;
  return nullptr;
}

std::optional<Lane> findByteLane(const Cpu &cpu) {
  if (cpu.hasByteProducts() || findDotInstruction(cpu, u8, s8, 0, /*sumBits=*/16))
    return u8;
  return findDotInstruction(cpu, s8, s8) ? std::optional(s8) : std::nullopt;
}

bool Cpu::hasFastBFloat16() const { return findDotInstruction(*this, bf16, bf16) && has("sse4a"); }

bool Cpu::hasByteProducts() const { return findDotInstruction(*this, u8, s8); }

} // namespace rx
