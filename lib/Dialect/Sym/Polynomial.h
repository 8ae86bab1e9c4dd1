// An expression taken apart into its terms, for the files that implement the dialect.
#pragma once

#include "dialect/Sym/Sym.h"

namespace rx::sym {

/// `coefficient` times the sorted `atoms`. The constant term has none.
struct Term {
  int64_t coefficient;
  SmallVector<Expr, 2> atoms;
};
using Terms = SmallVector<Term, 4>;

Terms termsOf(Expr expr);
/// The canonical sum of terms that come in any order.
Expr sumOf(MLIRContext *context, Terms terms);

/// Whether the signs of the parts alone show that the value is never negative.
bool isEvidentlyNonNegative(Expr expr);
/// Far cheaper than substituting, since it makes no expressions. Missing if it overflows, divides
/// by what is not positive, or broadcasts.
std::optional<int64_t> evaluate(Expr expr, function_ref<int64_t(Expr)> valueOf);

} // namespace rx::sym
