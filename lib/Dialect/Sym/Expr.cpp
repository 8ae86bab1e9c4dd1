// The canonical form: a sorted polynomial whose atoms are symbols, floordiv, min, max and
// broadcast.
#include "lib/Dialect/Sym/Polynomial.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace rx::sym {
namespace {

/// Deeper expressions could be printed but not parsed again.
constexpr int maxAtomDepth = 48;

/// A total order that does not depend on addresses, so that printing is reproducible.
int compare(Expr a, Expr b);

int compare(ArrayRef<Expr> a, ArrayRef<Expr> b) {
  for (auto [x, y] : llvm::zip(a, b))
    if (int order = compare(x, y))
      return order;
  return static_cast<int>(a.size()) - static_cast<int>(b.size());
}

int compare(Expr a, Expr b) {
  if (a == b)
    return 0;
  // Constants go last, as people write them: min(n, 512).
  auto rank = [](Expr e) { return e.getConstant() ? 100 : static_cast<int>(e.getKind()); };
  if (rank(a) != rank(b))
    return rank(a) - rank(b);
  if (a.isSymbol())
    return a.getName().getValue().compare(b.getName().getValue());
  if (int order = compare(a.getOperands(), b.getOperands()))
    return order;
  return a.getValue() < b.getValue() ? -1 : 1;
}

bool precedes(Expr a, Expr b) { return compare(a, b) < 0; }

bool isAtom(Expr expr) {
  return expr.getKind() >= ExprKind::Symbol && expr.getKind() <= ExprKind::Broadcast;
}

int atomDepth(ArrayRef<Expr> operands) {
  int depth = 0;
  for (Expr operand : operands)
    depth = std::max(depth, isAtom(operand) + atomDepth(operand.getOperands()));
  return depth;
}

Expr makeNode(MLIRContext *context, ExprKind kind, int64_t value, ArrayRef<Expr> operands) {
  int64_t nodes = 1;
  for (Expr operand : operands) {
    if (!operand.isKnown())
      return operand;
    nodes += operand.getNodeCount();
  }
  if (nodes > maxExprNodes || (nodes > maxAtomDepth && atomDepth(operands) > maxAtomDepth))
    return Expr::invalid(context);
  return Expr::get(context, kind, value, StringAttr(), operands, nodes);
}

/// What any operation on these gives if one of them is not known; otherwise null.
Expr propagated(Expr a, Expr b) {
  if (a.isKnown() && b.isKnown())
    return {};
  return a.getKind() > b.getKind() ? a : b;
}

Dims flatten(ExprKind kind, Expr a, Expr b) {
  Dims operands;
  for (Expr side : {a, b}) {
    // A constant moves inside, so that max(max(n - 1, 0) - 1, 0) is max(n - 2, 0).
    bool isShifted = side.getKind() == ExprKind::Sum && side.getOperands().size() == 1 &&
                     kind != ExprKind::Broadcast;
    Expr inner = isShifted ? side.getOperands()[0] : side;
    if (inner.getKind() != kind)
      operands.push_back(side);
    else
      for (Expr operand : inner.getOperands())
        operands.push_back(isShifted ? operand + side.getValue() : operand);
  }
  llvm::sort(operands, precedes);
  operands.erase(std::unique(operands.begin(), operands.end()), operands.end());
  return operands;
}

Expr extremum(ExprKind kind, Expr a, Expr b) {
  if (Expr result = propagated(a, b))
    return result;
  auto makesRedundant = [&](Expr winner, Expr loser) {
    Expr low = kind == ExprKind::Min ? winner : loser,
         high = kind == ExprKind::Min ? loser : winner;
    if (low.getConstant() && high.getConstant())
      return low.getValue() <= high.getValue();
    return isEvidentlyNonNegative(high - low);
  };
  if (makesRedundant(a, b))
    return a;
  if (makesRedundant(b, a))
    return b;
  Dims kept;
  for (Expr operand : flatten(kind, a, b)) {
    if (llvm::any_of(kept, [&](Expr other) { return makesRedundant(other, operand); }))
      continue;
    llvm::erase_if(kept, [&](Expr other) { return makesRedundant(operand, other); });
    kept.push_back(operand);
  }
  return kept.size() == 1 ? kept[0] : makeNode(a.getContext(), kind, 0, kept);
}

Expr floorDivByPositive(Expr a, int64_t divisor) {
  MLIRContext *context = a.getContext();
  Terms whole, left;
  int64_t remainder = 0, common = divisor;
  for (Term &term : termsOf(a)) {
    if (term.atoms.empty()) {
      whole.push_back({llvm::divideFloorSigned(term.coefficient, divisor), {}});
      remainder = llvm::mod(term.coefficient, divisor);
    } else if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, term.atoms});
    } else {
      common = std::gcd(common, term.coefficient % divisor);
      left.push_back(term);
    }
  }
  Expr quotient = sumOf(context, whole);
  if (left.empty())
    return quotient;

  for (Term &term : left)
    term.coefficient /= common;
  Expr dividend = sumOf(context, left);
  Expr reduced = Expr::constant(context, divisor / common);
  remainder /= common;
  if (dividend.getKind() == ExprKind::FloorDiv && dividend.getOperands()[1].getConstant()) {
    Expr inner = dividend.getOperands()[1];
    return quotient + floorDiv(dividend.getOperands()[0] + inner * remainder, inner * reduced);
  }
  return quotient + makeNode(context, ExprKind::FloorDiv, 0, {dividend + remainder, reduced});
}

} // namespace

Expr Expr::constant(MLIRContext *context, int64_t value) {
  return makeNode(context, ExprKind::Constant, value, {});
}
Expr Expr::symbol(StringAttr name) {
  return get(name.getContext(), ExprKind::Symbol, 0, name, {}, 1);
}
Expr Expr::unknown(MLIRContext *context) { return makeNode(context, ExprKind::Unknown, 0, {}); }
Expr Expr::invalid(MLIRContext *context) { return makeNode(context, ExprKind::Invalid, 0, {}); }

std::optional<int64_t> Expr::getConstant() const {
  return getKind() == ExprKind::Constant ? std::optional(getValue()) : std::nullopt;
}

Terms termsOf(Expr expr) {
  auto termOf = [](Expr e) {
    return e.getKind() == ExprKind::Product
               ? Term{e.getValue(), SmallVector<Expr, 2>(e.getOperands())}
               : Term{1, {e}};
  };
  if (expr.getKind() != ExprKind::Sum && !expr.getConstant())
    return {termOf(expr)};
  Terms terms(llvm::map_range(expr.getOperands(), termOf));
  if (expr.getValue() != 0)
    terms.push_back({expr.getValue(), {}});
  return terms;
}

Expr sumOf(MLIRContext *context, Terms terms) {
  llvm::sort(terms, [](const Term &a, const Term &b) {
    return a.atoms.size() != b.atoms.size() ? a.atoms.size() > b.atoms.size()
                                            : compare(a.atoms, b.atoms) < 0;
  });
  Dims operands;
  int64_t constant = 0;
  for (size_t i = 0; i < terms.size();) {
    Term &term = terms[i];
    for (++i; i < terms.size() && terms[i].atoms == term.atoms; ++i)
      if (llvm::AddOverflow(term.coefficient, terms[i].coefficient, term.coefficient))
        return Expr::invalid(context);
    if (term.atoms.empty())
      constant = term.coefficient;
    else if (term.coefficient == 1 && term.atoms.size() == 1)
      operands.push_back(term.atoms[0]);
    else if (term.coefficient != 0)
      operands.push_back(makeNode(context, ExprKind::Product, term.coefficient, term.atoms));
  }
  if (operands.empty())
    return Expr::constant(context, constant);
  if (operands.size() == 1 && constant == 0)
    return operands[0];
  return makeNode(context, ExprKind::Sum, constant, operands);
}

Expr operator+(Expr a, Expr b) {
  if (Expr result = propagated(a, b))
    return result;
  Terms terms = termsOf(a);
  llvm::append_range(terms, termsOf(b));
  return sumOf(a.getContext(), std::move(terms));
}

Expr operator*(Expr a, Expr b) {
  if (Expr result = propagated(a, b))
    return result;
  Terms left = termsOf(a), right = termsOf(b), terms;
  if (left.size() * right.size() > static_cast<size_t>(maxExprNodes))
    return Expr::invalid(a.getContext());
  for (const Term &x : left) {
    for (const Term &y : right) {
      Term &term = terms.emplace_back();
      if (llvm::MulOverflow(x.coefficient, y.coefficient, term.coefficient))
        return Expr::invalid(a.getContext());
      std::merge(x.atoms.begin(), x.atoms.end(), y.atoms.begin(), y.atoms.end(),
                 std::back_inserter(term.atoms), precedes);
    }
  }
  return sumOf(a.getContext(), std::move(terms));
}

Expr floorDiv(Expr a, Expr b) {
  if (Expr result = propagated(a, b))
    return result;
  if (a.isConstant(0) || b.isConstant(0))
    return Expr::constant(a.getContext(), 0);
  if (std::optional<int64_t> divisor = b.getConstant())
    return *divisor > 0 ? floorDivByPositive(a, *divisor) : floorDiv(-a, -b);
  return makeNode(a.getContext(), ExprKind::FloorDiv, 0, {a, b});
}

Expr exactDiv(Expr a, Expr b) {
  if (Expr result = propagated(a, b))
    return result;
  Terms dividend = termsOf(a), divisor = termsOf(b);
  if (divisor.size() != 1) {
    // A multiple of a sum shows its factor in the leading terms, if that is a single term.
    if (divisor.empty() || dividend.size() != divisor.size())
      return floorDiv(a, b);
    Expr guess =
        exactDiv(sumOf(a.getContext(), {dividend[0]}), sumOf(a.getContext(), {divisor[0]}));
    return guess * b == a ? guess : floorDiv(a, b);
  }
  llvm::erase_if(divisor[0].atoms, [&](Expr atom) {
    if (!llvm::all_of(dividend, [&](Term &term) { return llvm::is_contained(term.atoms, atom); }))
      return false;
    for (Term &term : dividend)
      term.atoms.erase(llvm::find(term.atoms, atom));
    return true;
  });
  return floorDiv(sumOf(a.getContext(), dividend), sumOf(a.getContext(), divisor));
}

Expr min(Expr a, Expr b) { return extremum(ExprKind::Min, a, b); }
Expr max(Expr a, Expr b) { return extremum(ExprKind::Max, a, b); }

Expr broadcast(Expr a, Expr b) {
  if (Expr result = propagated(a, b))
    return result;
  Dims operands;
  int64_t largest = 1;
  for (Expr operand : flatten(ExprKind::Broadcast, a, b)) {
    if (!operand.getConstant())
      operands.push_back(operand);
    else if (operand.getValue() <= 0)
      return Expr::constant(a.getContext(), 0);
    else
      largest = std::max(largest, operand.getValue());
  }
  if (largest > 1 || operands.empty())
    operands.push_back(Expr::constant(a.getContext(), largest));
  return operands.size() == 1 ? max(operands[0], 0)
                              : makeNode(a.getContext(), ExprKind::Broadcast, 0, operands);
}

Expr product(MLIRContext *context, ArrayRef<Expr> factors) {
  return std::accumulate(factors.begin(), factors.end(), Expr::constant(context, 1),
                         [](Expr a, Expr b) { return a * b; });
}

bool allKnown(ArrayRef<Expr> dims) {
  return llvm::all_of(dims, [](Expr dim) { return dim.isKnown(); });
}

bool contains(Expr expr, Expr part) {
  return expr == part ||
         llvm::any_of(expr.getOperands(), [&](Expr operand) { return contains(operand, part); });
}

std::optional<Linear> asLinear(Expr expr, Expr atom) {
  if (!expr.isKnown())
    return std::nullopt;
  Terms coefficient, rest;
  for (Term &term : termsOf(expr)) {
    auto *found = llvm::find(term.atoms, atom);
    bool isFactor = found != term.atoms.end();
    if (isFactor)
      term.atoms.erase(found);
    if (llvm::any_of(term.atoms, [&](Expr other) { return contains(other, atom); }))
      return std::nullopt;
    (isFactor ? coefficient : rest).push_back(term);
  }
  return Linear{sumOf(expr.getContext(), coefficient), sumOf(expr.getContext(), rest)};
}

Expr replaceAtoms(Expr expr, function_ref<Expr(Expr)> replacement) {
  if (isAtom(expr))
    if (Expr replaced = replacement(expr))
      return replaced;
  Dims operands;
  for (Expr operand : expr.getOperands())
    operands.push_back(replaceAtoms(operand, replacement));
  if (ArrayRef(operands) == expr.getOperands())
    return expr;

  auto fold = [&](Expr (*combine)(Expr, Expr)) {
    return std::accumulate(operands.begin() + 1, operands.end(), operands[0], combine);
  };
  switch (expr.getKind()) {
  case ExprKind::FloorDiv:
    return fold(floorDiv);
  case ExprKind::Min:
    return fold(min);
  case ExprKind::Max:
    return fold(max);
  case ExprKind::Broadcast:
    return fold(broadcast);
  case ExprKind::Product:
    return fold(operator*) * expr.getValue();
  case ExprKind::Sum:
    return fold(operator+) + expr.getValue();
  case ExprKind::Constant:
  case ExprKind::Symbol:
  case ExprKind::Unknown:
  case ExprKind::Invalid:
    break;
  }
  return expr;
}

ArrayAttr toArrayAttr(MLIRContext *context, ArrayRef<Expr> dims) {
  return ArrayAttr::get(context, SmallVector<Attribute>(dims.begin(), dims.end()));
}

} // namespace rx::sym
