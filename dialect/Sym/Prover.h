#pragma once

#include "dialect/Sym/Sym.h"

namespace rx::sym {

/// `Yes` and `No` hold for all values of the symbols.
enum class Truth : uint8_t { No, Yes, Unknown };

/// Decides comparisons of expressions: soundly, incompletely and in bounded time.
class Prover {
public:
  /// Assumes `0 <= index < extent` of a symbol. The extent may name earlier indices.
  void assumeIndex(Expr index, Expr extent);
  void assumeNonNegative(Expr fact);

  bool provesNonNegative(Expr expr) const;
  Truth equal(Expr a, Expr b) const;
  Truth atMost(Expr a, Expr b) const;

private:
  friend class ProofSearch;
  SmallVector<std::pair<Expr, Expr>> indices;
  SmallVector<Expr> facts;
};

inline bool provesEqual(Expr a, Expr b) { return Prover().equal(a, b) == Truth::Yes; }
inline bool provesAtMost(Expr a, Expr b) { return Prover().provesNonNegative(b - a); }
inline bool provesEqual(ArrayRef<Expr> a, ArrayRef<Expr> b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](Expr x, Expr y) { return provesEqual(x, y); });
}

} // namespace rx::sym
