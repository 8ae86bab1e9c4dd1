// A factor as arithmetic on the least data that determines it.
//
// Whatever the layout in which a model keeps its weights, the factor
//
//   (float(words[n, k / 8] >> 4 * (k % 8) & 15) - 8) * float(scales[n, k / 32])
//
// has two fields: the masked value, which has 4 bits, and the scale, which has 16 and lasts for 32
// steps. They can be stored in any order, at 4.5 bits a weight.
#pragma once

#include "lib/Analysis/Contraction.h"

namespace rx {

struct Field {
  Value value;
  /// The width of its type, or else 1, 2, 4 or 8 for `value - least`.
  unsigned bits;
  int64_t least;
  /// For each axis of the reduction, how many steps share a value. Zero if all do.
  SmallVector<int64_t, 2> periods;

  bool isSubByte() const { return bits < 8 && !value.getType().isInteger(1); }
};

/// The fields of `b` that take the fewest bytes. The rest of `b` is cheap arithmetic on them, and
/// on what is the same in every column.
SmallVector<Field> findFields(const Contraction &contraction);
/// The same for a part of a factor that changes seldom, such as a scale. Each integer that has at
/// most 256 values counts as one byte, `value - least`.
SmallVector<Field> findByteFields(const Slice &part, Value column, BlockArgument step);

/// For how many steps of the axis the value stays the same. Zero if it always does.
int64_t findPeriod(const Slice &slice, BlockArgument step);

/// Whether a float is computed from integers that have fewer than 8 bits.
bool decodesBits(const Slice &slice);

/// Whether `result` has just the elements of `sources`, as a concatenation does.
bool joins(TypeRange sources, Type result);

/// Whether computing `result` from `sources` unpacks integers that hold several elements each, in
/// about a byte or less, or widens a large matrix of 16-bit floats. Such a result is never worth
/// storing. The types are tensors or buffers.
bool unpacks(TypeRange sources, Type result);

} // namespace rx
