// Moving a function, with all that it calls, into another module.
#pragma once

#include "dialect/Relax/Relax.h"
#include "mlir/IR/OwningOpRef.h"

#include <map>

namespace rx {

/// A module with the function first, then what it calls.
OwningOpRef<ModuleOp> extractFunction(ModuleOp source, StringRef name);

/// Moves what `extractFunction` gave into `target`. The first function takes `name`, and replaces
/// any of that name. A callee is dropped if the target has its equal, and is renamed if its name
/// means something else there.
void linkFunction(SymbolTable &target, ModuleOp extracted, StringRef name);

void renameWeights(ModuleOp module, const std::map<std::string, std::string> &names);

} // namespace rx
