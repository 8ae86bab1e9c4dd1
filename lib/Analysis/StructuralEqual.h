#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

/// The attribute by which a legalised kernel names its operator. It makes no difference.
constexpr StringLiteral operatorTagName = "relax.operator";

struct Difference {
  Operation *left, *right;
  std::string what;
};

/// Whether `op` counts only by the value that it gives its users, not by where it stands or how
/// many share it: a constant, weight, shape or scalar, or a kernel's arithmetic and loads. One that
/// reads memory, or may trap, has to stand between the same writes.
bool isExpression(Operation *op);
/// Without the `using` operands, which follow from the types.
OperandRange ownOperands(Operation *op);
/// Whether `op`, with its regions, may write memory or fail.
bool mayWrite(Operation *op);

/// The first difference between two modules, or two functions. Locations, the order of functions,
/// and the names of values, parameters and symbols make none. Nor do the names and the visibility
/// of two functions that are compared directly.
std::optional<Difference> findDifference(Operation *left, Operation *right);

/// Equal for two functions that were built alike.
llvm::hash_code structuralHash(Operation *function);

} // namespace rx
