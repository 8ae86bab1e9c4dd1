// Proving that a mask which is computed from positions is a causal one.
#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

/// A tensor whose element `[..., i, j]` is `inside` if `i + offset - window < j <= i + offset`, and
/// `outside` otherwise. Without a window, that is null. True is 1.
struct Band {
  sym::Expr offset, window;
  double inside, outside;
};

/// `mask` is broadcast to `queries` rows and `keys` columns.
std::optional<Band> proveBand(Value mask, sym::Expr queries, sym::Expr keys);

} // namespace rx
