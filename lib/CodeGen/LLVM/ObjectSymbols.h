#pragma once

#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace rx::codegen {

struct ObjectSymbols {
  /// `object`, `archive` or `shared`.
  std::string kind;
  /// The global symbols that it defines. A weak one may be defined again.
  std::vector<std::string> strong, weak;
};

/// Reads an x86-64 object file, a static library or a shared one.
llvm::Expected<ObjectSymbols> readSymbols(llvm::StringRef bytes);

} // namespace rx::codegen
