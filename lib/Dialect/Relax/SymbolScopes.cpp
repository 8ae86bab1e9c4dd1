// A symbol is bound once, by the signature or by a match_cast, and every op that names one of the
// second kind depends on it through an operand.
#include "dialect/Relax/Relax.h"

namespace rx::relax {
namespace {

using sym::Expr;

/// Visits ops in order, knowing the value of each symbol in scope.
class ScopeWalker {
public:
  using Visit = function_ref<LogicalResult(Operation *, ArrayRef<Expr> needed)>;

  explicit ScopeWalker(FuncOp function) {
    sym::collectSymbols(TypeRange(function.getArgumentTypes()), signature);
  }

  bool inScope(Expr symbol) const { return signature.contains(symbol) || values.contains(symbol); }
  Value valueOf(Expr symbol) const { return values.lookup(symbol); }

  /// `needed` lists the symbols that an op names and the signature does not bind, less its own.
  LogicalResult walk(Block &block, Visit visit) {
    SmallVector<Expr> introduced;
    auto introduce = [&](Value value) {
      introduced.push_back(cast<sym::DimType>(value.getType()).getExpr());
      values[introduced.back()] = value;
    };
    for (Operation &op : block) {
      for (Region &region : op.getRegions())
        if (failed(walk(region.front(), visit)))
          return failure();
      if (isa<DataflowOp>(op))
        for (Value result : op.getResults())
          if (auto dim = dyn_cast<sym::DimType>(result.getType()))
            if (dim.getExpr().isSymbol() && !inScope(dim.getExpr()))
              introduce(result);

      sym::SymbolSet needed;
      sym::collectSymbols(&op, needed);
      auto binder = dyn_cast<MatchCastOp>(op);
      sym::Dims own = binder ? binder.getBoundSymbols() : sym::Dims();
      needed.remove_if([&](Expr s) { return signature.contains(s) || llvm::is_contained(own, s); });
      if (failed(visit(&op, needed.getArrayRef())))
        return failure();
      if (binder)
        llvm::for_each(binder.getBound(), introduce);
    }
    for (Expr symbol : introduced)
      values.erase(symbol);
    return success();
  }

  sym::SymbolSet signature;

private:
  DenseMap<Expr, Value> values;
};

sym::SymbolSet namedByOperands(Operation *op) {
  sym::SymbolSet symbols;
  sym::collectSymbols(TypeRange(op->getOperandTypes()), symbols);
  return symbols;
}

} // namespace

sym::SymbolSet symbolsBoundIn(Region &region) {
  sym::SymbolSet symbols;
  region.walk([&](MatchCastOp op) {
    for (Expr symbol : op.getBoundSymbols())
      symbols.insert(symbol);
  });
  return symbols;
}

sym::SymbolSet allSymbols(Operation *function) {
  sym::SymbolSet symbols;
  sym::collectSymbols(function, symbols);
  symbols.set_union(symbolsBoundIn(function->getRegion(0)));
  return symbols;
}

void attachSymbolOperands(FuncOp function) {
  ScopeWalker walker(function);
  (void)walker.walk(function.getBody().front(), [&](Operation *op, ArrayRef<Expr> needed) {
    auto user = dyn_cast<sym::NamesSymbols>(op);
    if (!user || (needed.empty() && user.getSymbolsMutable().empty()))
      return success();
    user.getSymbolsMutable().clear();
    sym::SymbolSet named = namedByOperands(op);
    for (Expr symbol : needed)
      if (Value value = walker.valueOf(symbol); value && !named.contains(symbol))
        user.getSymbolsMutable().append(value);
    return success();
  });
}

LogicalResult verifySymbolScopes(FuncOp function) {
  ScopeWalker walker(function);
  sym::SymbolSet bound = walker.signature;
  size_t inSignature = bound.size();
  sym::collectSymbols(function.getResultType(), bound);
  if (bound.size() > inSignature)
    return emitError(function.getLoc())
           << "the result of '" << function.getName() << "' names the symbol "
           << toString(bound[inSignature]) << ", which no parameter binds";

  auto verifyOp = [&](Operation *op, ArrayRef<Expr> needed) -> LogicalResult {
    if (auto binder = dyn_cast<MatchCastOp>(op))
      for (Expr symbol : binder.getBoundSymbols())
        if (!bound.insert(symbol))
          return emitError(op->getLoc()) << "the symbol " << toString(symbol) << " is bound twice";
    if (needed.empty())
      return success();
    sym::SymbolSet named = namedByOperands(op);
    for (Expr symbol : needed) {
      if (!walker.inScope(symbol))
        return emitError(op->getLoc()) << "the symbol " << toString(symbol)
                                       << " is not bound by a parameter or an earlier match_cast";
      if (op->getNumRegions() == 0 && !named.contains(symbol))
        return op->emitOpError("names the symbol ")
               << toString(symbol) << ", so it needs that symbol's value as a 'using' operand";
    }
    return success();
  };
  return walker.walk(function.getBody().front(), verifyOp);
}

} // namespace rx::relax
