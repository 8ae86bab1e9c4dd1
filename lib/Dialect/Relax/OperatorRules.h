// Pieces that the shape rules of several operators share.
#pragma once

#include "dialect/Relax/Operators.h"

namespace rx::relax {

/// Requires that `tensors` have one element type, and that it is among the accepted ones.
LogicalResult expectDType(Derivation &derivation, ValueRange tensors, DTypes accepted);

/// Requires distinct axes in `[-rank, rank)`.
LogicalResult expectAxes(Derivation &derivation, ArrayRef<int64_t> axes, int64_t rank);

/// NumPy's broadcast of two shapes, aligned at their ends.
FailureOr<sym::Dims> broadcastShapes(Derivation &derivation, ArrayRef<sym::Expr> a,
                                     ArrayRef<sym::Expr> b, Value culprit);

/// Requires that an axis of `size` can be repeated to `target`: it equals that, or is 1.
LogicalResult expectStretches(Derivation &derivation, sym::Expr size, sym::Expr target,
                              Derivation::Describe describe, Value culprit);

inline bool allRanked(ValueRange values) {
  return llvm::all_of(values.getTypes(),
                      [](Type t) { return cast<sym::SymbolicType>(t).hasRank(); });
}

} // namespace rx::relax
