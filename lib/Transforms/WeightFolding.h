// Folding work on weights, whose elements are outside the IR: the caller computes what is outlined.
#pragma once

#include "dialect/Relax/Relax.h"
#include "mlir/IR/OwningOpRef.h"

namespace rx {

/// A module with the same kernels, and a public function for each tensor that is computed from
/// constants alone and used by something that is not.
OwningOpRef<ModuleOp> outlineFoldable(ModuleOp source);

/// The result of such a function: its elements, or a weight. With neither, its ops stay.
struct Folded {
  ElementsAttr elements;
  std::string weightName, digest;
};

/// `results` are in the order of the functions that `outlineFoldable` gave for this module.
void replaceFoldable(ModuleOp module, ArrayRef<Folded> results);

} // namespace rx
