// Writing a tool's result.
#pragma once

#include "llvm/ADT/StringRef.h"

#include <system_error>

namespace rx {

/// "-" is standard output. A file is replaced once the new one is whole, and keeps its permissions
/// and the symbolic links to it. A pipe or a device is written to.
std::error_code writeOutput(llvm::StringRef name, llvm::StringRef contents);

} // namespace rx
