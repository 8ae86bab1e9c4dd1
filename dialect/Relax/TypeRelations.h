// How precise one type is beside another. Devices take no part in that.
#pragma once

#include "dialect/Relax/Relax.h"

namespace rx::relax {

inline TensorType tensorType(Value value) { return cast<TensorType>(value.getType()); }
inline ArrayRef<sym::Expr> dimsOf(Value value) {
  return cast<sym::SymbolicType>(value.getType()).getDims();
}

/// Whether a Relax value can have this type. Buffers can, but not inside tuples.
bool isValueType(Type type);
/// Whether the type has a rank and no `?`, through tuples too.
bool isFullyKnown(Type type);
/// An `i1`, or a bool tensor that may have exactly one element.
bool isCondition(Type type);

/// Whether every value of `type` provably has the type `bound` too.
bool refines(Type type, Type bound);
/// The most precise type that both refine, or null.
Type join(Type a, Type b);
/// `type` with `?` for every size that names one of `symbols`.
Type eraseSymbols(Type type, const sym::SymbolSet &symbols);
/// `type` with the devices of `source`, where that has any.
Type withDevicesOf(Type type, Type source);

/// The type of a kernel or a Relax function.
FuncType functionTypeOf(FunctionOpInterface function);

} // namespace rx::relax
