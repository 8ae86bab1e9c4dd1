// One invocation's work on a few neighbours along an axis. A GPU computes in scalars, but moves
// memory fastest 16 bytes at a time, so only loads and stores become vectors.
#pragma once

#include "lib/Analysis/Slice.h"
#include "lib/Schedule/Loops/LoopBuilder.h"

namespace rx::schedule {

/// Whether so many elements make a vector that a shader can load.
bool isPackable(Type element, int64_t count);
/// The vector of several values, or the one value.
Value pack(LoopBuilder &builder, ValueRange lanes);
Values unpack(LoopBuilder &builder, Value packed);
/// What `pack` gives for so many elements.
Type packedType(Type element, int64_t count);
inline int64_t lanesOf(Type packed) {
  return isa<VectorType>(packed) ? cast<VectorType>(packed).getNumElements() : 1;
}

class Lanes {
public:
  /// `first` maps the axis to a multiple of `count`. With one lane there need be no axis.
  Lanes(LoopBuilder &builder, const IRMapping &first, BlockArgument axis, int64_t count);

  void copy(Operation *op);
  /// Gives its lanes, packed.
  Value copy(const Slice &slice);
  /// Copies a block's body. For its reduction, `results` gets a lane and the values of its `inits`.
  void copyAround(tir::ReduceOp reduce, function_ref<Values(int64_t, ValueRange)> results);

private:
  Values get(Value value);
  void set(Value value, ValueRange lanes);
  Value getPacked(Value value);
  void setPacked(Value value, Value packed);
  bool copyAsVector(Operation *op);
  void copyReduction(tir::ReduceOp reduce);
  void copyByLane(Operation *op);

  LoopBuilder &b;
  const int64_t count;
  std::optional<LaneAnalysis> analysis;
  SmallVector<IRMapping, 0> mappings;
  IRMapping vectors;
};

} // namespace rx::schedule
