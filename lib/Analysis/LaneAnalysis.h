// How the values under a loop differ between neighbouring indices of one of its axes.
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx {

/// Considers groups of `lanes` consecutive indices that start at a multiple of `lanes`.
class LaneAnalysis {
public:
  using Offsets = SmallVector<int64_t, 16>;
  /// Consecutive elements, from `start` past the one that `lane` reads.
  struct Run {
    int64_t lane, start, length;
    /// For each lane, its place in the run, or -1 if another run has it.
    Offsets places;
  };

  /// `axis` belongs to a `tir.block` or a `tir.reduce`.
  LaneAnalysis(BlockArgument axis, int64_t lanes);

  /// The difference from one lane to the next: zero for a uniform value, none if it is irregular.
  std::optional<int64_t> strideOf(Value value) const;
  bool isUniform(Value value) const { return strideOf(value) == 0; }
  /// Each lane less the first, if those are constants, as they are for `i / 2` or `i % 3`.
  std::optional<Offsets> offsetsOf(Value value) const;
  /// Whether the op needs a vector form. Any other runs once, for the first lane.
  bool isWide(Operation *op) const { return wide.contains(op); }
  /// Whether a load or store touches consecutive elements.
  bool isContiguous(Operation *access) const;
  /// A few runs that hold all that a load reads, and nothing beyond its outermost elements. Empty
  /// if there are none.
  SmallVector<Run> findRuns(Operation *load) const;
  /// Whether it picks among one or two vectors of words, by an index that comes from data.
  bool readsSmallTable(Operation *load) const;
  /// Whether anything that it found holds only for groups that start at a multiple of `lanes`.
  bool assumesAlignment() const { return hasDivided; }
  bool needsGather(Operation *op) const;
  /// Whether the op, with all that it holds, has a vector form where it needs one.
  bool canWiden(Operation *op) const;

  /// No divisor is a multiple of so many lanes, so strides hold along the whole axis.
  static constexpr int64_t wholeAxis = std::numeric_limits<int32_t>::max();

  const BlockArgument axis;
  const int64_t lanes;

private:
  /// A value of the first lane is `remainder` plus a multiple of `modulus`.
  struct Congruence {
    int64_t modulus = 1, remainder = 0;
    bool isNatural = false;
  };
  /// Where a lane is from the first: along the axes of unknown stride, and then in elements.
  using Distance = std::pair<Offsets, int64_t>;

  void visit(Operation *op);
  bool analyzeArithmetic(Operation *op);
  bool analyzeDivision(Operation *op, int64_t divisor);
  void record(Value value, const Offsets &offsets);
  Congruence congruenceOf(Value value, int depth = 0) const;
  SmallVector<Distance> findDistances(Operation *access) const;

  DenseMap<Value, std::optional<int64_t>> strides;
  /// Of the values that have no stride.
  DenseMap<Value, Offsets> irregular;
  DenseMap<Value, Congruence> congruences;
  DenseSet<Operation *> wide;
  bool hasDivided = false;
};

/// The buffer and the indices of a load or a store; null for any other op.
std::pair<TypedValue<tir::BufferType>, ValueRange> accessOf(Operation *op);
MutableOperandRange mutableIndices(Operation *access);

} // namespace rx
