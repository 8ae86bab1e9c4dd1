// Exact products of unsigned with signed bytes, by an instruction that adds two in 16 bits.
//
// Such sums overflow unless one of the factors is small. Weights are if those of either sign in a
// sum total at most 128. The other bytes are if they total at most 256, as most do after a
// rectifier. So both are scanned, which leaves a bit for each step of four bytes, and a tile takes
// each step in the fastest way that the bits allow:
//
//   two steps share their 16-bit sums     5 instructions for 8 bytes
//   one step has its own                  6
//   the bytes are widened first           10
#pragma once

#include "lib/Schedule/Loops/LoopBuilder.h"

namespace rx::schedule {

class BytePairs {
public:
  /// Consecutive steps, at one point of the reduction's other axes.
  struct Run {
    ValueRange at;
    Value steps;
  };
  /// The weights of each vector of columns at a step.
  using Weights = function_ref<Values(Value step)>;
  /// Those of one tile.
  struct Rows {
    Value tile;
    int64_t count;
    /// The bytes of so many steps.
    function_ref<Value(int64_t row, Value first, int64_t steps)> read;
  };
  /// Is told how many steps are done, and how many come next.
  using Progress = function_ref<void(Value, int64_t)>;

  /// Allocates the bits of so many tiles and of one panel, for a reduction of these extents.
  BytePairs(LoopBuilder &builder, int64_t tiles, ArrayRef<sym::Expr> extents);

  /// These two take all steps for large unless `looks` holds. The first returns how many are.
  Value scan(Run run, Rows rows, Value looks);
  void scan(Run run, Weights weights, Value looks);
  /// Adds the products of a run to `sums`, which has a vector for each row and weight.
  Values accumulate(Run run, Values sums, Weights weights, Rows rows, Progress progress);
  /// The same for one step of one row, which needs no scan.
  Values addWidened(Values sums, ValueRange weights, Value row);

private:
  /// Of the weights in each 16-bit sum: their total, and that of their magnitudes.
  struct Totals {
    Values plain, magnitudes;
  };
  Totals addUp(ValueRange weights);
  Value areLarge(const Totals &totals);
  Values addPairs(Values sums, ValueRange steps, Weights weights, Rows rows);

  /// Gets the first of a word's steps, their number, the word's indices and the carried values.
  using WordBody = function_ref<Values(Value, Value, Values, ValueRange)>;
  Values foldWords(Run run, ValueRange inits, WordBody body);
  Value word(int64_t bits) { return b.integer(b.getI64Type(), bits); }
  Value firstBits(Value count);
  Value countBits(Value bits);
  Value flip(Value bits, Value others, Value place);

  LoopBuilder &b;
  /// The steps that cannot share their sums for all that a tile's rows tell, or the weights do, and
  /// those whose weights are too large for a sum of their own.
  Value crowdedRows, crowdedWeights, largeWeights;
};

} // namespace rx::schedule
