// Moving a function, with all that it calls, into another module.
#pragma once

#include "dialect/Relax/Relax.h"
#include "mlir/IR/OwningOpRef.h"

namespace rx::python {

/// A module in `context` with the function first, then what it calls. Null after an error.
OwningOpRef<ModuleOp> extractFunction(ModuleOp source, StringRef name, MLIRContext &context);

/// Moves what `extractFunction` gave into `target`. The first function takes `name`, and replaces
/// any of that name. A callee is dropped if the target has its equal, and is renamed if its name
/// means something else there.
void linkFunction(SymbolTable &target, ModuleOp extracted, StringRef name);

/// The text of a module with its locations, from which it is parsed back exactly.
std::string printWithLocations(Operation *op);

} // namespace rx::python
