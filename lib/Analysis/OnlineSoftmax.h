// Recognising attention by its structure: a reduction over keys with three coupled carries.
//
//   score = visible ? f(sum over k of query[.., i, k] * key[.., j, k]) : -inf
//   peak' = max(peak, score)
//   total' = total * exp(peak - peak') + exp(score - peak')
//   sum'   = sum   * exp(peak - peak') + exp(score - peak') * value[.., j, d]
//
// The factors, `f`, `visible` and the block's epilogue may be any computations.
#pragma once

#include "lib/Analysis/Slice.h"

namespace rx {

struct OnlineSoftmax {
  /// The block's one reduction must carry the peak, the total and the sum in that order, from a
  /// finite constant and two zeros, and have a merge region.
  static std::optional<OnlineSoftmax> match(tir::BlockOp block);

  /// One of the conditions that make a key visible, if it is `lhs - rhs >= margin` with both sides
  /// linear in the indices of the query and the key.
  struct Bound {
    Slice lhs, rhs;
    int64_t margin;
    /// Whether it hides the later keys, rather than the earlier ones.
    bool isUpper;
  };

  /// The `bfloat16` that a factor is widened from; otherwise null.
  static Value narrowOf(Value factor);
  /// Whether all four factors are such, the weights included, so that two steps can go at once.
  bool multipliesBFloat16() const;

  Type elementType() const { return value.value.getType(); }
  BlockArgument keyAxis() const { return reduce.getAxes().front(); }
  BlockArgument widthAxis() const { return dot.getAxes().front(); }

  mutable tir::BlockOp block;
  /// Over the keys, and inside it over the width of a key.
  mutable tir::ReduceOp reduce, dot;
  Slice query, key, value;
  /// What multiplies the value: `exp(score - peak')`, perhaps rounded to `bfloat16`.
  Value weight;
  /// `f`, which is given the result of `dot`.
  Slice score;
  /// The conditions that together make a key visible: those that `bounds` describe, and the others.
  SmallVector<Slice> limits, masks;
  SmallVector<Bound> bounds;

  /// The axis along a value, on which no score depends.
  BlockArgument featureAxis;
  /// The other axes: those that share keys and values, and those that do not.
  SmallVector<BlockArgument> rowAxes, batchAxes;
  /// The last of the former that moves the query; null if none does.
  BlockArgument queryAxis;
};

} // namespace rx
