// MLIR's parser recurses and allocates as the text tells it to, so text is measured first.
#pragma once

#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>

namespace rx {

/// The deepest nesting of brackets, aliases and signs.
constexpr size_t maxSourceNesting = 256;
/// The longest text, in bytes.
constexpr size_t maxSourceBytes = size_t{1} << 31;

/// `name:line:column: error: ...` if parsing `text` could exhaust the stack or memory.
std::optional<std::string> findExceededLimit(llvm::StringRef text, llvm::StringRef name);

} // namespace rx
