// The keys or the values of attention, read one row at a time. They are taken in runs, which start
// at a multiple of their length, so that what a run has in common is computed once.
#pragma once

#include "lib/Analysis/OnlineSoftmax.h"
#include "lib/Schedule/Loops/LoopBuilder.h"

namespace rx::schedule {

class KeyedFactor {
public:
  /// `across` is the axis along a row.
  KeyedFactor(LoopBuilder &builder, const OnlineSoftmax &softmax, const Slice &factor,
              BlockArgument across, int64_t lanes, int64_t run);

  /// Adds to `axes` what is common to the run from `first` on, such as its page of a cache.
  IRMapping enter(IRMapping axes, Value first) const;
  /// A vector of the row of one of that run's keys. Lanes that are masked off hold anything.
  Value read(IRMapping entered, Value key, Value start, Value mask) const;

  /// Where some rows lie, if they are evenly spaced.
  struct Rows {
    Value buffer, offset, stride;
  };
  /// The rows from `first` on, which need not exist, in each buffer that is worth prefetching
  /// when so many heads use each load.
  SmallVector<Rows> locate(IRMapping axes, Value first, int64_t readers) const;
  /// Asks for the `index`th of the pieces, of which each row has so many.
  void prefetch(ArrayRef<Rows> located, Value index, int64_t pieces = 1) const;

  const LaneAnalysis alongRow;

private:
  LoopBuilder &b;
  const BlockArgument keyAxis;
  Slice common, own;
  SmallVector<Slice> loadsOfRows;
};

} // namespace rx::schedule
