// Proves `e >= 0` by eliminating one loop index or atom at a time, in favour of its bounds.
#include "lib/Dialect/Sym/Polynomial.h"
#include "lib/Dialect/Sym/ProofCache.h"

#include <numeric>

namespace rx::sym {

class ProofSearch {
public:
  explicit ProofSearch(const Prover &prover) : indices(prover.indices), facts(prover.facts) {
    for (Expr fact : facts) {
      Terms terms = termsOf(fact);
      if (terms.size() == 2 && terms[1].atoms.empty() && terms[1].coefficient < 0 &&
          (fact - terms[1].coefficient).isSymbol())
        shifted.insert({terms[0].atoms[0], terms[0].atoms[0] - terms[1].coefficient});
    }
  }

  bool prove(Expr expr) {
    if (isEvidentlyNonNegative(expr))
      return true;
    if (!expr.isKnown() || --steps < 0)
      return false;
    if (expr.getConstant())
      return false;
    if (!shifted.empty() && isEvidentlyNonNegative(substitute(expr, shifted)))
      return true;
    if (llvm::any_of(facts, [&](Expr fact) { return isEvidentlyNonNegative(expr - fact); }))
      return true;
    return byIndex(expr) || byAtom(expr) || byFact(expr);
  }

private:
  bool byIndex(Expr expr) {
    for (auto [index, extent] : llvm::reverse(indices)) {
      if (!contains(expr, index))
        continue;
      std::optional<Linear> linear = asLinear(expr, index);
      if (!linear)
        return false;
      if (prove(linear->coefficient))
        return prove(linear->rest);
      return prove(-linear->coefficient) &&
             prove(linear->coefficient * (extent - 1) + linear->rest);
    }
    return false;
  }

  /// Eliminates the largest atom, since it may contain the others.
  bool byAtom(Expr expr) {
    Expr atom;
    for (const Term &term : termsOf(expr))
      for (Expr candidate : term.atoms)
        if (candidate.getNodeCount() > (atom ? atom.getNodeCount() : 1))
          atom = candidate;
    if (!atom)
      return false;
    switch (atom.getKind()) {
    case ExprKind::FloorDiv:
      return byQuotient(expr, atom);
    case ExprKind::Broadcast:
      return prove(replace(expr, atom, Expr::constant(expr.getContext(), 0))) &&
             llvm::all_of(atom.getOperands(),
                          [&](Expr operand) { return prove(replace(expr, atom, operand)); });
    case ExprKind::Min:
    case ExprKind::Max:
      return byExtremum(expr, atom);
    case ExprKind::Constant:
    case ExprKind::Symbol:
    case ExprKind::Sum:
    case ExprKind::Product:
    case ExprKind::Unknown:
    case ExprKind::Invalid:
      break;
    }
    return false;
  }

  bool byExtremum(Expr expr, Expr atom) {
    int64_t sign = atom.getKind() == ExprKind::Max ? 1 : -1;
    // Where the atom's own direction helps, any one operand is a bound.
    std::optional<Linear> linear = asLinear(expr, atom);
    if (linear && prove(linear->coefficient * sign) &&
        llvm::any_of(atom.getOperands(),
                     [&](Expr operand) { return prove(replace(expr, atom, operand)); }))
      return true;
    return llvm::all_of(atom.getOperands(), [&](Expr chosen) {
      size_t outerFacts = facts.size();
      for (Expr other : atom.getOperands())
        if (other != chosen)
          facts.push_back((chosen - other) * sign);
      bool proved = prove(replace(expr, atom, chosen));
      facts.truncate(outerFacts);
      return proved;
    });
  }

  /// With `q = floordiv(a, d)` and `d > 0`: `a - d < d*q <= a`, and `e >= 0` if `d*e > -d`.
  bool byQuotient(Expr expr, Expr atom) {
    Expr dividend = atom.getOperands()[0], divisor = atom.getOperands()[1];
    std::optional<Linear> linear = asLinear(expr, atom);
    if (!linear)
      return false;
    auto [coefficient, rest] = *linear;
    bool increasing = prove(coefficient);
    if (!increasing && !prove(-coefficient))
      return false;
    if (prove(divisor - 1)) {
      Expr bound = increasing ? dividend - divisor + 1 : dividend;
      if (prove(divisor * rest + coefficient * bound + divisor - 1))
        return true;
    }
    return prove(divisor) && prove(dividend) &&
           prove(increasing ? rest : rest + coefficient * dividend);
  }

  bool byFact(Expr expr) {
    if (usingFact)
      return false;
    usingFact = true;
    bool proved = false;
    for (size_t i = 0; i < facts.size() && !proved; ++i)
      proved = prove(expr - facts[i] * multiplier(expr, facts[i]));
    usingFact = false;
    return proved;
  }

  /// The non-negative factor by which `fact` cancels a term of `expr`, or else 1.
  static Expr multiplier(Expr expr, Expr fact) {
    for (const Term &term : termsOf(fact)) {
      if (term.atoms.size() != 1)
        continue;
      std::optional<Linear> linear = asLinear(expr, term.atoms[0]);
      if (!linear || linear->coefficient.isConstant(0))
        continue;
      Expr factor = floorDiv(linear->coefficient, term.coefficient);
      if (isEvidentlyNonNegative(factor))
        return factor;
    }
    return Expr::constant(expr.getContext(), 1);
  }

  static Expr replace(Expr expr, Expr atom, Expr value) {
    return replaceAtoms(expr, [&](Expr candidate) { return candidate == atom ? value : Expr(); });
  }

  ArrayRef<std::pair<Expr, Expr>> indices;
  SmallVector<Expr> facts;
  /// `n -> n + c` for each fact `n >= c`, after which the bound is part of being a symbol.
  Substitution shifted;
  int steps = 300;
  bool usingFact = false;
};

void Prover::assumeIndex(Expr index, Expr extent) {
  if (!extent.isKnown())
    return;
  indices.push_back({index, extent});
  if (extent.getConstant())
    return;
  // A loop that runs has a positive extent, and so has each factor of that extent.
  Terms terms = termsOf(extent);
  if (terms.size() == 1 && llvm::all_of(terms[0].atoms, isEvidentlyNonNegative)) {
    for (Expr factor : terms[0].atoms)
      assumeNonNegative(factor - 1);
  } else {
    assumeNonNegative(extent - 1);
  }
}

void Prover::assumeNonNegative(Expr fact) {
  if (fact.isKnown() && !isEvidentlyNonNegative(fact) && !llvm::is_contained(facts, fact))
    facts.push_back(fact);
}

/// Whether `expr` is negative for large sizes and first indices, where every assumption holds.
static bool hasCounterexample(Expr expr, ArrayRef<std::pair<Expr, Expr>> indices,
                              ArrayRef<Expr> facts) {
  Expr first = Expr::constant(expr.getContext(), 0), large = first + 1024;
  auto sample = [&](Expr atom) {
    if (!atom.isSymbol())
      return Expr();
    return llvm::is_contained(llvm::make_first_range(indices), atom) ? first : large;
  };
  auto valueOf = [&](Expr whole) { return replaceAtoms(whole, sample).getConstant(); };
  return valueOf(expr).value_or(0) < 0 &&
         llvm::all_of(
             llvm::make_second_range(indices),
             [&](Expr extent) { return valueOf(extent).value_or(0) > 0; }) &&
         llvm::all_of(facts, [&](Expr fact) { return valueOf(fact).value_or(-1) >= 0; });
}

bool Prover::provesNonNegative(Expr expr) const {
  if (isEvidentlyNonNegative(expr))
    return true;
  if (expr.getConstant())
    return false;
  SmallVector<Attribute, 16> question{expr};
  for (auto [index, extent] : indices)
    question.append({index, extent});
  question.push_back(UnitAttr::get(expr.getContext()));
  question.append(facts.begin(), facts.end());
  auto *cache = expr.getDialect().getRegisteredInterface<ProofCache>();
  return cache->answer(ArrayAttr::get(expr.getContext(), question), [&] {
    // Most claims that reach here are false, and the search would spend all its steps on them.
    return !hasCounterexample(expr, indices, facts) && ProofSearch(*this).prove(expr);
  });
}

Truth Prover::atMost(Expr a, Expr b) const {
  if (a.getConstant() && b.getConstant())
    return a.getValue() <= b.getValue() ? Truth::Yes : Truth::No;
  if (provesNonNegative(b - a))
    return Truth::Yes;
  return provesNonNegative(a - b - 1) ? Truth::No : Truth::Unknown;
}

Truth Prover::equal(Expr a, Expr b) const {
  if (!a.isKnown() || !b.isKnown())
    return Truth::Unknown;
  if (a == b)
    return Truth::Yes;
  if (a.getConstant() && b.getConstant())
    return Truth::No;
  Expr difference = a - b;
  if (!difference.isKnown())
    return Truth::Unknown;

  // 2*n is never 2*m + 1.
  uint64_t divisor = 0, constant = 0;
  for (const Term &term : termsOf(difference)) {
    auto bits = static_cast<uint64_t>(term.coefficient);
    uint64_t magnitude = term.coefficient < 0 ? -bits : bits;
    if (term.atoms.empty())
      constant = magnitude;
    else
      divisor = std::gcd(divisor, magnitude);
  }
  if (divisor == 0 || constant % divisor != 0)
    return Truth::No;

  Truth below = atMost(a, b), above = below == Truth::No ? Truth::No : atMost(b, a);
  if (above == Truth::No)
    return Truth::No;
  return below == Truth::Yes && above == Truth::Yes ? Truth::Yes : Truth::Unknown;
}

} // namespace rx::sym
