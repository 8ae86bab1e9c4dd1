#pragma once

#include "lib/Analysis/Slice.h"
#include "lib/Schedule/Loops/LoopBuilder.h"

namespace rx::schedule {

/// Copies scalar ops as vector ops, for one group of lanes.
class Widener {
public:
  /// `scalars` maps the other axes, and `first` is the index of the first lane. `mask` is null, or
  /// has a lane on, so that what is uniform may run.
  Widener(LoopBuilder &builder, const LaneAnalysis &analysis, IRMapping scalars, Value first,
          Value mask);

  void widen(Operation *op);
  /// Widens all but the terminator, and returns what that yields.
  Values widen(Block &block);
  Value widen(const Slice &slice);
  Value vectorOf(Value value);
  void setVector(Value value, Value vector) { vectors.map(value, vector); }
  /// Promises that these comparisons hold in every lane.
  void assume(ValueRange comparisons) { assumed = comparisons; }

private:
  Values vectorsOf(ValueRange values);
  Values indicesOf(Operation *access);
  Value widenLoad(tir::LoadOp load);
  Value loadRuns(tir::LoadOp load, ArrayRef<LaneAnalysis::Run> runs);
  Value lookUp(tir::LoadOp load);
  Values widenLoop(Operation *loop);
  Values widenBranch(scf::IfOp branch);
  Values widenUnderMasks(scf::IfOp branch);
  Value computeByLane(const Slice &slice);
  Value holdsInAllLanes(Value condition);
  Values widenElementwise(Operation *op);
  SmallVector<Type> vectorTypes(TypeRange types) const;

  LoopBuilder &b;
  const LaneAnalysis &analysis;
  IRMapping scalars, vectors;
  Value mask;
  Values assumed;
};

} // namespace rx::schedule
