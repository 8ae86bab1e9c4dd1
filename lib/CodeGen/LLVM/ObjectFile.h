#pragma once

#include "lib/Target/Cpu.h"
#include "mlir/IR/BuiltinOps.h"

namespace rx::codegen {

/// Object files that together hold a module in the LLVM dialect. A large module is cut into
/// several, which up to `threads` threads compile; the result does not depend on their number.
/// `suffix` ends every symbol that they define. It fails with no error once `isInterrupted`.
FailureOr<std::vector<std::string>> emitObjectFiles(ModuleOp source, const Cpu &cpu,
                                                    unsigned threads, StringRef suffix,
                                                    function_ref<bool()> isInterrupted);

} // namespace rx::codegen
