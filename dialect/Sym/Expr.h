// Arithmetic on expressions. Every result is canonical; `?` and invalid operands propagate.
#pragma once

#include "dialect/Sym/Sym.h"

namespace rx::sym {

/// The most nodes in one expression, and the most axes in one shape.
constexpr int64_t maxExprNodes = 4096;
constexpr size_t maxRank = 64;

using Dims = SmallVector<Expr, 4>;

Expr operator+(Expr a, Expr b);
Expr operator*(Expr a, Expr b);
inline Expr operator+(Expr a, int64_t b) { return a + Expr::constant(a.getContext(), b); }
inline Expr operator*(Expr a, int64_t b) { return a * Expr::constant(a.getContext(), b); }
inline Expr operator-(Expr a) { return a * -1; }
inline Expr operator-(Expr a, Expr b) { return a + -b; }
inline Expr operator-(Expr a, int64_t b) { return a - Expr::constant(a.getContext(), b); }

Expr floorDiv(Expr a, Expr b);
inline Expr floorDiv(Expr a, int64_t b) { return floorDiv(a, Expr::constant(a.getContext(), b)); }
inline Expr floorMod(Expr a, Expr b) { return a - floorDiv(a, b) * b; }
inline Expr ceilDiv(Expr a, int64_t b) { return floorDiv(a + (b - 1), b); }
/// `a / b`, for a `b` that is not zero and divides `a`. Unlike `floorDiv` it cancels symbols.
Expr exactDiv(Expr a, Expr b);

Expr min(Expr a, Expr b);
Expr max(Expr a, Expr b);
inline Expr min(Expr a, int64_t b) { return min(a, Expr::constant(a.getContext(), b)); }
inline Expr max(Expr a, int64_t b) { return max(a, Expr::constant(a.getContext(), b)); }
Expr broadcast(Expr a, Expr b);

Expr product(MLIRContext *context, ArrayRef<Expr> factors);
bool allKnown(ArrayRef<Expr> dims);

/// Whether `part`, an atom, occurs anywhere in `expr`.
bool contains(Expr expr, Expr part);

/// `coefficient * atom + rest`, where neither of the two contains the atom.
struct Linear {
  Expr coefficient, rest;
};
std::optional<Linear> asLinear(Expr expr, Expr atom);

/// Rebuilds `expr` with every atom for which `replacement` is not null replaced, all at once.
Expr replaceAtoms(Expr expr, function_ref<Expr(Expr)> replacement);

raw_ostream &operator<<(raw_ostream &os, Expr expr);
std::string toString(Expr expr);
std::string toString(ArrayRef<Expr> dims);

ParseResult parseExpr(AsmParser &parser, Expr &expr);
/// `[n, 4]`.
ParseResult parseDims(AsmParser &parser, SmallVectorImpl<Expr> &dims);
LogicalResult verifyDims(function_ref<InFlightDiagnostic()> emitError, ArrayRef<Expr> dims);

ArrayAttr toArrayAttr(MLIRContext *context, ArrayRef<Expr> dims);
inline Dims fromArrayAttr(ArrayAttr dims) { return Dims(dims.getAsRange<Expr>()); }

} // namespace rx::sym
