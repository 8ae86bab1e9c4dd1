// Recognising a sum of products by its structure, whatever operator or TE it came from. Fusion, the
// CPU's tiles and the GPU's all ask here.
#pragma once

#include "lib/Analysis/Slice.h"

namespace rx {

/// The multiplication in a reduction that is `carried + lhs * rhs`; otherwise null.
Operation *findProduct(tir::ReduceOp reduce);

/// The sum of integer products that is the one reduction inside `outer`; otherwise null.
tir::ReduceOp findBlockSum(tir::ReduceOp outer);
/// Whether `root` holds a reduction with such a sum inside.
bool sumsInBlocks(Operation *root);

/// `sum over k of a[batch, m, k] * b[batch, k, n]` in a block. A factor may be any computation.
struct Contraction {
  /// Missing unless some axis of the block moves just one factor, so that the other is reused.
  static std::optional<Contraction> match(tir::BlockOp block, tir::ReduceOp reduce);
  /// The same for a block that has one reduction.
  static std::optional<Contraction> match(tir::BlockOp block);

  Type elementType() const { return b.value.getType(); }
  /// Whether some axis moves both factors.
  bool isBatched() const;

  mutable tir::BlockOp block;
  mutable tir::ReduceOp reduce;
  /// Only `b` depends on the column axis.
  Slice a, b;
  /// The axis along which the result is stored consecutively, or else one along which a packed
  /// factor is decoded. Null if it moves both factors or neither.
  BlockArgument column;
  /// The other axes: those that `b` does not depend on, and those that it does.
  SmallVector<BlockArgument> rowAxes, batchAxes;
};

} // namespace rx
