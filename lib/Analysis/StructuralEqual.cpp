#include "lib/Analysis/StructuralEqual.h"

#include "lib/Analysis/ExternalKernels.h"
#include "mlir/IR/Matchers.h"

namespace rx {
namespace {

using sym::Expr;

template <typename T>
std::string show(T printable) {
  constexpr size_t limit = 200;
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return text.size() > limit ? text.substr(0, limit) + "..." : text;
}

/// As an `else` that is left out does.
bool doesNothing(Region &branch) {
  return branch.empty() ||
         (llvm::hasSingleElement(branch.front()) && !branch.front().back().getNumOperands());
}

class FunctionComparison {
public:
  std::optional<Difference> run(Operation *left, Operation *right) {
    auto a = dyn_cast<FunctionOpInterface>(left), b = dyn_cast<FunctionOpInterface>(right);
    if (a && b)
      pairSymbols(a.getArgumentTypes(), b.getArgumentTypes());
    StringAttr ours = externalSymbolOf(left), theirs = externalSymbolOf(right);
    if (ours && theirs && ours != theirs)
      return Difference{left, right, "the external symbol: " + show(ours) + " and " + show(theirs)};
    return compare(left, right,
                   {"sym_name", "sym_visibility", "arg_names", "user.global_symbol",
                    externalSymbolAttrName, operatorTagName});
  }

private:
  static void addEquations(TypeRange left, TypeRange right,
                           SmallVectorImpl<sym::Equation> &equations) {
    for (auto [a, b] : llvm::zip(left, right)) {
      if (isa<TupleType>(a) && isa<TupleType>(b))
        addEquations(cast<TupleType>(a).getTypes(), cast<TupleType>(b).getTypes(), equations);
      if (isa<sym::SymbolicType>(a) && isa<sym::SymbolicType>(b))
        for (auto [x, y] :
             llvm::zip(cast<sym::SymbolicType>(a).getDims(), cast<sym::SymbolicType>(b).getDims()))
          equations.push_back({x, y});
    }
  }

  /// Pairs the symbols that two lists of types bind, one to one.
  void pairSymbols(TypeRange left, TypeRange right) {
    SmallVector<sym::Equation> equations;
    addEquations(left, right, equations);
    sym::Substitution solution;
    sym::solve(equations, solution);
    sym::SymbolSet ours, theirs;
    sym::collectSymbols(left, ours);
    sym::collectSymbols(right, theirs);
    for (auto [from, to] : solution)
      if (to.isSymbol() && taken.insert(to).second)
        renaming[from] = to;
    // What solving does not settle, such as the second factor of `n*m`, is paired in order.
    ours.remove_if([&](Expr symbol) { return renaming.contains(symbol); });
    theirs.remove_if([&](Expr symbol) { return taken.contains(symbol); });
    for (auto [from, to] : llvm::zip(ours, theirs)) {
      renaming[from] = to;
      taken.insert(to);
    }
  }

  Type renamed(Type type) { return sym::substitute(type, renaming); }

  Attribute renamed(Attribute attribute) {
    if (auto expr = dyn_cast<Expr>(attribute))
      return sym::substitute(expr, renaming);
    if (auto type = dyn_cast<TypeAttr>(attribute))
      return TypeAttr::get(renamed(type.getValue()));
    if (auto array = dyn_cast<ArrayAttr>(attribute))
      return ArrayAttr::get(array.getContext(), llvm::map_to_vector(array, [&](Attribute item) {
                              return renamed(item);
                            }));
    if (auto dictionary = dyn_cast<DictionaryAttr>(attribute)) {
      SmallVector<NamedAttribute> entries(dictionary.getValue());
      for (NamedAttribute &entry : entries)
        entry.setValue(renamed(entry.getValue()));
      return DictionaryAttr::getWithSorted(dictionary.getContext(), entries);
    }
    return attribute;
  }

  /// What differs between two lists of values, which from now on stand for each other.
  std::string pairValues(ValueRange left, ValueRange right, StringRef noun) {
    if (left.size() != right.size())
      return ("the number of " + noun + "s: " + Twine(left.size()) + " and " + Twine(right.size()))
          .str();
    for (auto [a, b] : llvm::zip(left, right)) {
      if (renamed(a.getType()) != b.getType())
        return "a type: " + show(a.getType()) + " and " + show(b.getType());
      values[a] = b;
    }
    return "";
  }

  std::string compareAttributes(Operation *left, Operation *right, ArrayRef<StringRef> ignored) {
    for (Operation *op : {left, right}) {
      for (NamedAttribute named : op->getAttrs()) {
        Attribute a = left->getAttr(named.getName()), b = right->getAttr(named.getName());
        if (named.getName() == "operandSegmentSizes" && isa<sym::NamesSymbols>(op))
          continue;
        if (!llvm::is_contained(ignored, named.getName()) && (!a || renamed(a) != b))
          return "the attribute '" + named.getName().str() + "': " + (a ? show(a) : "none") +
                 " and " + (b ? show(b) : "none");
      }
    }
    return "";
  }

  /// Follows expressions down to the values that they are made of.
  std::optional<Difference> compareOperands(Operation *left, Operation *right) {
    for (SmallVector<std::pair<Operation *, Operation *>> pending{{left, right}};
         !pending.empty();) {
      auto [ours, theirs] = pending.pop_back_val();
      Difference difference{ours, theirs, "the operands of " + show(ours->getName())};
      if (ownOperands(ours).size() != ownOperands(theirs).size())
        return difference;
      for (auto [a, b] : llvm::zip(ownOperands(ours), ownOperands(theirs))) {
        if (values.lookup(a) == b ||
            (isa<sym::DimType>(a.getType()) && renamed(a.getType()) == b.getType()))
          continue;
        Operation *x = a.getDefiningOp(), *y = b.getDefiningOp();
        if (!moments.contains(x) || !moments.contains(y))
          return difference;
        if (!equalExpressions.insert({x, y}).second)
          continue;
        if (std::string what = compareExpressions(x, y); !what.empty())
          return Difference{x, y, what};
        pending.push_back({x, y});
      }
    }
    return std::nullopt;
  }

  std::string compareExpressions(Operation *left, Operation *right) {
    Type a = left->getResult(0).getType(), b = right->getResult(0).getType();
    if (left->getName() != right->getName())
      return "the op: " + show(left->getName()) + " and " + show(right->getName());
    if (renamed(a) != b)
      return "a type: " + show(a) + " and " + show(b);
    if (!(isPure(left) && isPure(right)) && moments.lookup(left) != moments.lookup(right))
      return "the place of " + show(left->getName());
    return compareAttributes(left, right, {});
  }

  std::optional<Difference> compareBlocks(Block &left, Block &right) {
    unsigned moment = ++momentCount;
    auto skipExpressions = [&](Block::iterator op, Block &block) {
      for (; op != block.end() && isExpression(&*op); ++op)
        moments[&*op] = moment;
      return op;
    };
    for (auto x = left.begin(), y = right.begin();; ++x, ++y) {
      x = skipExpressions(x, left), y = skipExpressions(y, right);
      if (x == left.end() && y == right.end())
        return std::nullopt;
      if (x == left.end() || y == right.end())
        return Difference{left.getParentOp(), right.getParentOp(), "the number of ops"};
      if (std::optional<Difference> difference = compare(&*x, &*y))
        return difference;
      if (mayWrite(&*x))
        moment = ++momentCount;
    }
  }

  std::optional<Difference> compare(Operation *left, Operation *right,
                                    ArrayRef<StringRef> ignored = {}) {
    auto differ = [&](const std::string &what) { return Difference{left, right, what}; };
    if (left->getName() != right->getName() || left->getNumRegions() != right->getNumRegions())
      return differ("the op: " + show(left->getName()) + " and " + show(right->getName()));
    if (std::optional<Difference> difference = compareOperands(left, right))
      return difference;
    if (auto binder = dyn_cast<relax::MatchCastOp>(left))
      pairSymbols(binder.getBound().getTypes(),
                  cast<relax::MatchCastOp>(right).getBound().getTypes());

    for (auto [a, b] : llvm::zip(left->getRegions(), right->getRegions())) {
      if (isa<scf::IfOp>(left) && doesNothing(a) && doesNothing(b))
        continue;
      if (a.getBlocks().size() != b.getBlocks().size())
        return differ("the body of " + show(left->getName()));
      for (auto [ours, theirs] : llvm::zip(a, b)) {
        if (std::string what = pairValues(ours.getArguments(), theirs.getArguments(), "parameter");
            !what.empty())
          return differ(what);
        if (std::optional<Difference> difference = compareBlocks(ours, theirs))
          return difference;
      }
    }
    std::string what = pairValues(left->getResults(), right->getResults(), "result");
    if (what.empty())
      what = compareAttributes(left, right, ignored);
    return what.empty() ? std::nullopt : std::optional(differ(what));
  }

  DenseMap<Value, Value> values;
  sym::Substitution renaming;
  DenseSet<Expr> taken;
  /// For each expression, a number for the stretch between two writes in which it stands.
  DenseMap<Operation *, unsigned> moments;
  unsigned momentCount = 0;
  DenseSet<std::pair<Operation *, Operation *>> equalExpressions;
};

} // namespace

bool isExpression(Operation *op) {
  if (op->getNumResults() != 1 || op->getNumRegions() || op->use_empty())
    return false;
  if (isa<relax::ConstantOp, relax::WeightOp, relax::ScalarOp, relax::ShapeOp, sym::ValueOp>(op))
    return true;
  return (isa<tir::LoadOp>(op) || (isMemoryEffectFree(op) && !isa<tir::ViewOp>(op))) &&
         op->getParentOfType<tir::PrimFuncOp>();
}

OperandRange ownOperands(Operation *op) {
  auto user = dyn_cast<sym::NamesSymbols>(op);
  return op->getOperands().drop_back(user ? user.getSymbolsMutable().size() : 0);
}

bool mayWrite(Operation *op) {
  std::optional<SmallVector<MemoryEffects::EffectInstance>> effects = getEffectsRecursively(op);
  return !effects || llvm::any_of(*effects, [](const MemoryEffects::EffectInstance &effect) {
    return isa<MemoryEffects::Write>(effect.getEffect());
  });
}

std::optional<Difference> findDifference(Operation *left, Operation *right) {
  if (!isa<ModuleOp>(left) || !isa<ModuleOp>(right))
    return FunctionComparison().run(left, right);
  if (left->getAttrDictionary() != right->getAttrDictionary())
    return Difference{left, right,
                      "the module's attributes: " + show(Attribute(left->getAttrDictionary())) +
                          " and " + show(Attribute(right->getAttrDictionary()))};
  for (auto [ours, theirs] : {std::pair(left, right), std::pair(right, left)}) {
    SymbolTable others(theirs);
    for (auto function : cast<ModuleOp>(ours).getOps<SymbolOpInterface>()) {
      auto other = others.lookup<SymbolOpInterface>(function.getNameAttr());
      std::string name = "'" + function.getName().str() + "'";
      if (!other)
        return Difference{left, right, "only one module has " + name};
      if (ours != left)
        continue;
      if (function.isPrivate() != other.isPrivate())
        return Difference{function, other, name + " is private in only one module"};
      if (std::optional<Difference> difference = FunctionComparison().run(function, other)) {
        difference->what += ", in " + name;
        return difference;
      }
    }
  }
  return std::nullopt;
}

llvm::hash_code structuralHash(Operation *function) {
  llvm::hash_code hash(0);
  for (Type type : cast<FunctionOpInterface>(function).getArgumentTypes())
    if (auto symbolic = dyn_cast<sym::SymbolicType>(type))
      for (Expr dim : symbolic.getDims())
        hash = llvm::hash_combine(hash, dim.getConstant().value_or(-1));
  function->walk([&](Operation *op) {
    Attribute constant;
    matchPattern(op, m_Constant(&constant));
    hash = llvm::hash_combine(hash, op->getName(), op->getNumOperands(), constant);
  });
  return hash;
}

} // namespace rx
