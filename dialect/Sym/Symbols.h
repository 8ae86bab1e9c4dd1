// Finding, replacing and solving for the symbols in expressions, types and ops.
#pragma once

#include "dialect/Sym/Sym.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace rx::sym {

/// Symbols in order of first appearance.
using SymbolSet = llvm::SmallSetVector<Expr, 8>;
/// From symbols to their replacements, which are applied all at once.
using Substitution = llvm::SmallMapVector<Expr, Expr, 8>;

void collectSymbols(Attribute attribute, SymbolSet &symbols);
void collectSymbols(Type type, SymbolSet &symbols);
void collectSymbols(TypeRange types, SymbolSet &symbols);
/// Those in the op's own attributes, result types and block arguments.
void collectSymbols(Operation *op, SymbolSet &symbols);

Expr substitute(Expr expr, const Substitution &substitution);
Type substitute(Type type, const Substitution &substitution);
/// Rewrites every type and attribute in and under `root`.
void substitute(Operation *root, const Substitution &substitution);

/// A symbol named like `stem` that is not in `taken`, to which it is added.
Expr freshSymbol(MLIRContext *context, StringRef stem, SymbolSet &taken);

/// Says that `formal`, over one scope's symbols, has the value `actual`, over another's.
struct Equation {
  Expr formal, actual;
};

/// Adds to `solution` each symbol of the formals that the equations determine: `n` from `n`, from
/// `4*n + 1`, or from `n*m` once `m` is known. A symbol that only a `?` determines maps to `?`. The
/// caller still has to check every equation, and that no solution is negative.
void solve(ArrayRef<Equation> equations, Substitution &solution);

/// The symbols of `types` that values of those types would leave undetermined.
SymbolSet undeterminedSymbols(TypeRange types);

} // namespace rx::sym
