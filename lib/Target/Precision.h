#pragma once

#include "llvm/ADT/StringRef.h"

namespace rx {

/// Smaller weights cost little, and are often the ones that need their precision.
constexpr int64_t fewestSideToNarrow = 32;

/// Whether a precision asks for sums of integers in blocks, which are made of kernels rather than
/// of operators.
inline bool isInBlocks(llvm::StringRef precision) {
  return precision == "int8" || precision == "int4" || precision == "int8-activations";
}

} // namespace rx
