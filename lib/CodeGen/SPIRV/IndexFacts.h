// What is evident of an integer from the ops that compute it.
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx::vulkan {

class IndexFacts {
public:
  /// Whether it lies in `[0, 2^32)`, where a GPU divides much faster.
  bool isSmall(Value value) { return of(value).most <= UINT32_MAX; }
  bool isNatural(Value value) { return of(value).most <= INT64_MAX; }
  /// Whether the offset of an element is a multiple of `count`, which is a power of two.
  bool isAligned(ArrayRef<sym::Expr> shape, ValueRange indices, int64_t count);

private:
  struct Facts {
    /// Of the value as an unsigned number.
    uint64_t most = UINT64_MAX;
    /// How many of its low bits are zero.
    unsigned zeros = 0;
  };
  Facts of(Value value);
  Facts derive(Value value);
  Facts deriveFromOperands(Operation *op);

  DenseMap<Value, Facts> known;
  unsigned depth = 0;
};

} // namespace rx::vulkan
