// What the two forms of attention share.
#pragma once

#include "lib/Analysis/OnlineSoftmax.h"
#include "lib/Dialect/TIR/Marks.h"
#include "lib/Schedule/Loops/Widener.h"

namespace rx::schedule {

/// Each emits all of the block's work where `builder` points.
void attendInTiles(LoopBuilder &builder, const OnlineSoftmax &softmax, const Hint &hint);
void attendByRows(LoopBuilder &builder, const OnlineSoftmax &softmax, const Hint &hint);

class SoftmaxEmitter {
protected:
  SoftmaxEmitter(LoopBuilder &builder, const OnlineSoftmax &softmax, const Hint &hint);

  /// The keys from `first` up to `end`.
  struct Keys {
    Value first, end;
  };
  /// The keys that the bounds leave to the row at `axes`.
  Keys findKeys(IRMapping axes);
  /// Whether the masks leave any of the keys to that row. They start at a whole vector.
  Value seesAny(const IRMapping &axes, Keys keys);

  /// The scores of a vector of products, with minus infinity where a mask hides one, or with
  /// `limited` a bound. Loads that are `staged` have their vectors set in the widener.
  Value emitScores(Widener &widener, Value products, bool limited,
                   ArrayRef<Operation *> staged = {});

  /// The greater, or `peak` if `score` is NaN, whose weight then makes the result NaN anyway.
  Value raise(Value peak, Value score);
  /// `exp(score - peak)` of vectors, where `peak` is the greater.
  Value weigh(Value score, Value peak);
  Value fma(Value x, Value y, Value z);
  Value add(Value x, Value y) { return b.create<arith::AddFOp>(x, y); }
  Value zeros() { return b.zero(VectorType::get(lanes, type)); }
  Value lowestPeaks();
  Value minusInfinities();
  Value load(Value buffer, ValueRange indices) { return b.loadVector(buffer, indices, lanes); }
  Value loadSplat(Value buffer, ValueRange indices);
  void store(Value value, Value buffer, ValueRange indices);
  sym::Expr inVectors(sym::Expr extent) { return sym::ceilDiv(extent, lanes) * lanes; }

  /// Spreads a block that does the reduction's work over the threads.
  void spread(tir::BlockOp pieces);

  LoopBuilder &b;
  const OnlineSoftmax &s;
  const Hint &hint;
  const int64_t lanes;
  const Type type;
  const sym::Expr keyCount, width, features;
  const LaneAnalysis alongKeys, alongFeatures;
};

} // namespace rx::schedule
