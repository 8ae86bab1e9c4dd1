#pragma once

#include "lib/Analysis/LaneAnalysis.h"
#include "mlir/IR/IRMapping.h"

namespace rx {

/// A value, and the ops inside some loop or kernel that compute it, in order.
struct Slice {
  Value value;
  SmallVector<Operation *> ops;
  /// What they use from outside themselves: axes, buffers and the like.
  SetVector<Value> inputs;

  /// The slice ends at the values that are `given`, and at the edge of `scope`.
  static Slice of(Value value, Operation *scope, ValueRange given = {});
  bool dependsOn(Value input) const { return inputs.contains(input); }
  Value clone(OpBuilder &builder, IRMapping &mapping) const;
  /// Whether it has a vector form without gathers.
  bool isDense(const LaneAnalysis &analysis) const;
  /// All of them, nested ones too.
  SmallVector<tir::LoadOp> getLoads() const;
};

/// Whether `op` and all before it in its block can neither write nor fail, so that they may be
/// evaluated early, or more than once.
bool onlyReadsUpTo(Operation *op);

/// Of an axis of a `tir.block` or a `tir.reduce`. It is not negative.
sym::Expr extentOf(BlockArgument axis);

} // namespace rx
