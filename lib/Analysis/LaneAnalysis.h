// How the values under a loop differ between neighbouring indices of one of its axes.
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx {

/// Considers groups of `lanes` consecutive indices that start at a multiple of `lanes`.
class LaneAnalysis {
public:
  /// `axis` belongs to a `tir.block` or a `tir.reduce`.
  LaneAnalysis(BlockArgument axis, int64_t lanes);

  /// The difference from one lane to the next: zero for a uniform value, none if it is irregular.
  std::optional<int64_t> strideOf(Value value) const;
  bool isUniform(Value value) const { return strideOf(value) == 0; }
  /// Whether the op needs a vector form. Any other runs once, for the first lane.
  bool isWide(Operation *op) const { return wide.contains(op); }
  /// Whether a load or store touches consecutive elements.
  bool isContiguous(Operation *access) const;
  /// Whether it is a load of every other element, which two vectors and a shuffle can do.
  bool readsEveryOther(Operation *access) const;
  bool needsGather(Operation *op) const;
  /// Whether the op, with all that it holds, has a vector form where it needs one.
  bool canWiden(Operation *op) const;

  /// No divisor is a multiple of so many lanes, so strides hold along the whole axis.
  static constexpr int64_t wholeAxis = std::numeric_limits<int32_t>::max();

  const BlockArgument axis;
  const int64_t lanes;

private:
  void visit(Operation *op);
  std::optional<int64_t> strideOfResult(Operation *op);

  DenseMap<Value, std::optional<int64_t>> strides;
  /// Values of stride one whose first lane is a multiple of `lanes`.
  DenseSet<Value> aligned;
  DenseSet<Operation *> wide;
};

/// The buffer and the indices of a load or a store; null for any other op.
std::pair<TypedValue<tir::BufferType>, ValueRange> accessOf(Operation *op);
MutableOperandRange mutableIndices(Operation *access);

} // namespace rx
