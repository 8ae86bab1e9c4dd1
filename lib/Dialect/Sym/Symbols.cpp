#include "dialect/Sym/Sym.h"

#include "mlir/IR/AttrTypeSubElements.h"

namespace rx::sym {

void collectSymbols(Attribute attribute, SymbolSet &symbols) {
  if (auto expr = dyn_cast<Expr>(attribute)) {
    if (expr.isSymbol())
      symbols.insert(expr);
    for (Expr operand : expr.getOperands())
      collectSymbols(operand, symbols);
    return;
  }
  attribute.walkImmediateSubElements([&](Attribute part) { collectSymbols(part, symbols); },
                                     [&](Type part) { collectSymbols(part, symbols); });
}

void collectSymbols(Type type, SymbolSet &symbols) {
  if (!type.hasTrait<OwnSymbolScope>())
    type.walkImmediateSubElements([&](Attribute part) { collectSymbols(part, symbols); },
                                  [&](Type part) { collectSymbols(part, symbols); });
}

void collectSymbols(TypeRange types, SymbolSet &symbols) {
  for (Type type : types)
    collectSymbols(type, symbols);
}

void collectSymbols(Operation *op, SymbolSet &symbols) {
  for (NamedAttribute attribute : op->getAttrs())
    collectSymbols(attribute.getValue(), symbols);
  collectSymbols(TypeRange(op->getResultTypes()), symbols);
  for (Region &region : op->getRegions())
    for (BlockArgument argument : region.getArguments())
      collectSymbols(argument.getType(), symbols);
}

Expr substitute(Expr expr, const Substitution &substitution) {
  return replaceAtoms(expr, [&](Expr atom) { return substitution.lookup(atom); });
}

static void addReplacements(AttrTypeReplacer &replacer, const Substitution &substitution) {
  replacer.addReplacement([&](Expr expr) {
    return std::pair<Attribute, WalkResult>(substitute(expr, substitution), WalkResult::skip());
  });
  replacer.addReplacement([](Type type) -> std::optional<std::pair<Type, WalkResult>> {
    if (!type.hasTrait<OwnSymbolScope>())
      return std::nullopt;
    return std::pair(type, WalkResult::skip());
  });
}

Type substitute(Type type, const Substitution &substitution) {
  if (substitution.empty())
    return type;
  AttrTypeReplacer replacer;
  addReplacements(replacer, substitution);
  return replacer.replace(type);
}

void substitute(Operation *root, const Substitution &substitution) {
  if (substitution.empty())
    return;
  AttrTypeReplacer replacer;
  addReplacements(replacer, substitution);
  replacer.recursivelyReplaceElementsIn(root, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

Expr freshSymbol(MLIRContext *context, StringRef stem, SymbolSet &taken) {
  Expr symbol = Expr::symbol(StringAttr::get(context, stem));
  // Counting from the number taken keeps a long run of fresh symbols linear.
  for (size_t suffix = taken.size(); !taken.insert(symbol); ++suffix)
    symbol = Expr::symbol(StringAttr::get(context, stem + "_" + Twine(suffix)));
  return symbol;
}

/// Solves the equation if it has exactly one open symbol and is linear in it.
static bool solveOne(Equation equation, Substitution &solution, bool symbolicDivisor) {
  SymbolSet open;
  collectSymbols(equation.formal, open);
  open.remove_if([&](Expr symbol) { return solution.contains(symbol); });
  if (open.size() != 1)
    return false;
  std::optional<Linear> linear = asLinear(equation.formal, open[0]);
  if (!linear || (!symbolicDivisor && !linear->coefficient.getConstant()))
    return false;
  Expr value = floorDiv(equation.actual - substitute(linear->rest, solution),
                        substitute(linear->coefficient, solution));
  solution[open[0]] = value;
  return true;
}

void solve(ArrayRef<Equation> equations, Substitution &solution) {
  for (Equation equation : equations)
    if (equation.formal.isSymbol() && equation.actual.isKnown())
      solution.insert({equation.formal, equation.actual});
  // Prefer what is known to `?`, and a constant divisor to one that may be zero.
  auto solveAny = [&](bool known, bool symbolicDivisor) {
    return llvm::any_of(equations, [&](Equation equation) {
      return equation.actual.isKnown() == known && solveOne(equation, solution, symbolicDivisor);
    });
  };
  while (solveAny(true, false) || solveAny(false, false) || solveAny(true, true) ||
         solveAny(false, true)) {
  }
}

static void addOwnEquations(Type type, SmallVectorImpl<Equation> &equations) {
  if (auto tuple = dyn_cast<TupleType>(type))
    for (Type item : tuple)
      addOwnEquations(item, equations);
  if (auto symbolic = dyn_cast<SymbolicType>(type))
    for (Expr dim : symbolic.getDims())
      equations.push_back({dim, dim});
}

SymbolSet undeterminedSymbols(TypeRange types) {
  SmallVector<Equation> equations;
  for (Type type : types)
    addOwnEquations(type, equations);
  Substitution solution;
  solve(equations, solution);
  SymbolSet symbols;
  collectSymbols(types, symbols);
  symbols.remove_if([&](Expr symbol) { return solution.contains(symbol); });
  return symbols;
}

} // namespace rx::sym
