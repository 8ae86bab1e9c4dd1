#pragma once

#include "lib/Analysis/LaneAnalysis.h"
#include "mlir/IR/IRMapping.h"

namespace rx {

/// A value, and the ops of a block that compute it, in order.
struct Slice {
  Value value;
  SmallVector<Operation *> ops;
  /// What they use from outside themselves: axes, buffers and the like.
  SetVector<Value> inputs;

  static Slice of(Value value, tir::BlockOp block);
  Value clone(OpBuilder &builder, IRMapping &mapping) const;
  /// Whether it has a vector form without gathers.
  bool isDense(const LaneAnalysis &analysis) const;
};

/// Whether `op` and all before it in its block can neither write nor fail, so that they may be
/// evaluated early, or more than once.
bool onlyReadsUpTo(Operation *op);

} // namespace rx
