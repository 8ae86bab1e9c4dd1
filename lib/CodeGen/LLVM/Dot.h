// `tir.dot` is a call of a small function, whose body is right on any processor. So a module in the
// LLVM dialect stays portable, and the instruction is chosen only with the machine code.
#pragma once

#include "lib/CodeGen/LLVM/Emitter.h"
#include "lib/Target/Cpu.h"

namespace llvm {
class Module;
}

namespace rx::codegen {

/// `operands` are lowered.
Value emitDot(Emitter &emitter, tir::DotOp dot, ValueRange operands);

/// Gives each of those functions the processor's instruction for a body, if there is one, and
/// inlines it.
void selectDotInstructions(llvm::Module &module, const Cpu &cpu);

} // namespace rx::codegen
