// The composites that passes know by name, and ways to see into any composite.
#pragma once

#include "dialect/Relax/Relax.h"

namespace rx::relax {

/// `softmax(mask(softcap(scale * query @ key'))) @ value`, over `[batch..., heads, length, width]`.
///
/// The operands have the result's rank, which is at least 2, except that the mask may have fewer
/// axes. Along the batch axes, the heads, the queries and the keys, each broadcasts to `scores`.
/// Scores, sums and the softmax are in at least 32 bits.
struct Attention {
  static constexpr StringLiteral name = "relax.nn.scaled_dot_product_attention";

  /// Fails, without a diagnostic, on any other op, and where sizes are unknown or do not fit.
  static FailureOr<Attention> match(Operation *op);
  DictionaryAttr getOptions() const;
  /// On the composite: the factors of both products may be rounded to `bfloat16`.
  static constexpr StringLiteral bfloat16AttrName = "relax.bf16_products";

  Value query, key, value;
  /// Null, or bools that are false where a key is hidden, or floats to add to the scores.
  Value mask;
  /// `[batch..., heads, queries, keys]`.
  sym::Dims scores;
  /// So many neighbouring query heads share a head of the key and of the value. It is 1 where the
  /// heads simply broadcast.
  int64_t group = 1;

  /// Missing for `1 / sqrt(width)`.
  std::optional<double> scale;
  /// A score `s` becomes `softcap * tanh(s / softcap)` before it is masked.
  std::optional<double> softcap;
  /// The score of a key for which a bool mask is false.
  double maskValue = -std::numeric_limits<double>::infinity();
  /// Unless it is null, query `i` sees only the keys up to `i + causalOffset`. It may be negative.
  sym::Expr causalOffset;
  /// Unless it is null, a query sees only the last so many of those.
  sym::Expr windowSize;
  /// Whether a query whose scores are all minus infinity gives zeros, rather than NaN.
  bool zeroesEmptyRows = true;
  /// Whether any query whose softmax is NaN does, as it is if one score is.
  bool zeroesNaNRows = false;
};

/// Whether legalisation goes by the name of this composite, so that its body is not worth changing.
bool isLoweredByName(Operation *op);

/// Emits what the body of a composite checks at run time, for a pass that replaces it by name.
/// Fails, having emitted nothing, if the body binds symbols.
LogicalResult emitChecksOfBody(OpBuilder &builder, CompositeOp composite,
                               SymbolTableCollection &symbols);

/// The part that computes `value`, if that comes out of a composite whose parts may be relied on.
/// Otherwise `value` itself.
Value yieldedFor(Value value);

/// The ops that compute with `value`: parts, and never the composites that hold them.
SmallVector<Operation *> usersOf(Value value);

} // namespace rx::relax
