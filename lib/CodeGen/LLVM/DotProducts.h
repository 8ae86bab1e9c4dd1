#pragma once

#include "lib/Target/Cpu.h"

namespace llvm {
class Function;
}

namespace rx::codegen {

/// Replaces sums of adjacent products of 16-bit lanes by the processor's instruction for them, if
/// it has one. It must run before LLVM's optimisations, which take the pattern apart.
void useDotProducts(llvm::Function &function, const Cpu &cpu);

} // namespace rx::codegen
