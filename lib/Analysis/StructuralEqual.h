#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

struct Difference {
  Operation *left, *right;
  std::string what;
};

/// The first difference between two modules, or two functions. Locations, the order of functions,
/// and the names of values, parameters and symbols make none. Nor do the names and the visibility
/// of two functions that are compared directly.
std::optional<Difference> findDifference(Operation *left, Operation *right);

/// Equal for two functions between which there is no difference.
llvm::hash_code structuralHash(Operation *function);

} // namespace rx
