// The instructions that add several products of narrow lanes to each wider lane.
#pragma once

#include "lib/Target/Cpu.h"

namespace rx {

enum class Lane : uint8_t { S8, U8, S16, U16, BF16, F16 };

/// How many of them lie in the place of one sum of 32 bits.
inline int64_t stepsIn(Lane lane) { return lane <= Lane::U8 ? 4 : 2; }

struct DotInstruction {
  /// How LLVM's intrinsic takes its operands.
  enum Form : uint8_t {
    /// The factors alone. It gives the sums of their products.
    Products,
    /// The sums, and the factors as lanes of their own type.
    Accumulates,
    /// The sums, and the factors as lanes like those of the sums.
    AccumulatesWords,
  };

  llvm::StringLiteral mnemonic;
  Lane lhs, rhs;
  unsigned vectorBits;
  /// What the processor needs, as LLVM names it, with commas between.
  llvm::StringLiteral features;
  llvm::StringLiteral intrinsic;
  Form form;
  /// With 16, what a sum gains saturates.
  unsigned sumBits = 32;
};

/// The processor's instruction for factors of these kinds, in either order; null if it has none.
/// `vectorBits` defaults to the width of its registers.
const DotInstruction *findDotInstruction(const Cpu &cpu, Lane lhs, Lane rhs,
                                         unsigned vectorBits = 0, unsigned sumBits = 32);

/// The kind of bytes that the processor multiplies by signed ones, if it has any way to.
std::optional<Lane> findByteLane(const Cpu &cpu);

} // namespace rx
