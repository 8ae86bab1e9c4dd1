// The keys or the values of attention, read one row at a time along their width.
#pragma once

#include "lib/Analysis/OnlineSoftmax.h"
#include "lib/Schedule/Loops/LoopBuilder.h"

namespace rx::schedule {

class KeyedFactor {
public:
  /// `across` is the axis along a row.
  KeyedFactor(LoopBuilder &builder, const OnlineSoftmax &softmax, const Slice &factor,
              BlockArgument across, int64_t lanes);

  /// Adds to `axes` what all of the vector of keys from `first` on have in common, such as their
  /// page of a cache.
  IRMapping enter(IRMapping axes, Value first) const;
  /// A vector of the row of one of those keys. Lanes that are masked off hold anything.
  Value read(IRMapping entered, Value key, Value start, Value mask) const;
  /// Asks for the rows of `count` keys from `first` on, which need not exist.
  void prefetch(IRMapping axes, Value first, int64_t count) const;

  const LaneAnalysis alongRow;

private:
  LoopBuilder &b;
  const BlockArgument keyAxis;
  Slice common, own;
  /// The addresses of the loads that go along a row.
  SmallVector<Slice> rows;
};

} // namespace rx::schedule
