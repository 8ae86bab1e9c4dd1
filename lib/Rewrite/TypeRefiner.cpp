#include "lib/Rewrite/TypeRefiner.h"

#include "lib/Analysis/CallGraph.h"
#include "lib/Dialect/SilencedDiagnostics.h"
#include "lib/Rewrite/Edits.h"

namespace rx {
namespace {

using namespace relax;
using sym::Expr;

/// Trying a narrower type for a loop refines its body again, so nesting multiplies the work.
constexpr int maxNestedTrials = 3;

Type withFreshSymbols(Type type, Type formal, sym::SymbolSet &taken, sym::Dims &fresh) {
  MLIRContext *context = type.getContext();
  auto next = [&] { return fresh.emplace_back(sym::freshSymbol(context, "d", taken)); };
  if (auto tuple = dyn_cast_or_null<TupleType>(formal)) {
    SmallVector<Type> items;
    for (auto [item, formalItem] : llvm::zip(cast<TupleType>(type), tuple))
      items.push_back(withFreshSymbols(item, formalItem, taken, fresh));
    return TupleType::get(context, items);
  }
  auto wanted = dyn_cast_or_null<sym::SymbolicType>(formal);
  if (type.isSignlessInteger(64) && wanted)
    return sym::DimType::get(next());
  auto given = dyn_cast<sym::SymbolicType>(type);
  if (!given || (formal ? !wanted || !wanted.hasRank() : !given.hasRank()))
    return type;
  sym::Dims dims = given.hasRank() ? sym::Dims(given.getDims())
                                   : sym::Dims(wanted.getDims().size(), Expr::unknown(context));
  for (auto [axis, dim] : llvm::enumerate(dims))
    if (!dim.isKnown() && (!wanted || wanted.getDims()[axis].isKnown()))
      dim = next();
  return given.withDims(dims);
}

/// `target`, with what `source` knows wherever it says `?` or gives no rank.
Type fillUnknown(Type target, Type source) {
  if (auto tuple = dyn_cast<TupleType>(target)) {
    SmallVector<Type> items;
    for (auto [item, sourceItem] : llvm::zip(tuple, cast<TupleType>(source)))
      items.push_back(fillUnknown(item, sourceItem));
    return TupleType::get(target.getContext(), items);
  }
  auto loose = dyn_cast<sym::SymbolicType>(target), known = dyn_cast<sym::SymbolicType>(source);
  if (!loose || !known || !known.hasRank())
    return target;
  sym::Dims dims(known.getDims());
  for (auto [dim, given] : llvm::zip(dims, loose.getDims()))
    if (given.isKnown())
      dim = given;
  return loose.withDims(dims);
}

LogicalResult eraseProvedCheck(sym::CheckOp check, PatternRewriter &rewriter) {
  sym::Condition condition = check.getCondition();
  if (sym::decide(condition.lhs, condition.relation, condition.rhs) != sym::Truth::Yes)
    return rewriter.notifyMatchFailure(check, "the condition is not proved");
  rewriter.eraseOp(check);
  return success();
}

LogicalResult eraseIdleCast(MatchCastOp cast, PatternRewriter &rewriter) {
  Type source = cast.getSource().getType(), target = cast.getValue().getType();
  if (!cast.getBound().empty())
    return rewriter.notifyMatchFailure(cast, "the cast binds a symbol");
  if (!refines(source, target))
    return rewriter.notifyMatchFailure(cast,
                                       "the cast checks what its source's type does not show");
  if (withDevicesOf(source, target) != source)
    return rewriter.notifyMatchFailure(cast, "the cast names a device");
  rewriter.replaceOp(cast, cast.getSource());
  return success();
}

class FunctionRefiner {
public:
  FunctionRefiner(FuncOp function, SymbolTableCollection &symbols, RefineOptions options,
                  InOrderRewriter &rewriter)
      : function(function), symbols(symbols), options(options), rewriter(rewriter),
        taken(allSymbols(function)) {}

  LogicalResult run() {
    if (failed(refine(function.getBody().front())))
      return failure();
    narrowResultType(rewriter, function);
    attachSymbolOperands(function);
    return success();
  }

private:
  LogicalResult refine(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block))
      if (failed(refine(&op)))
        return failure();
    named.erase(&block);
    return success();
  }

  LogicalResult refine(Operation *op) {
    if (!resolved.empty())
      substituteSymbols(rewriter, op, resolved);
    rewriter.setInsertionPoint(op);
    if (auto cast = dyn_cast<MatchCastOp>(op))
      return refineCast(cast);
    if (auto check = dyn_cast<sym::CheckOp>(op))
      return refineCheck(check);
    if (!isa<DerivesTypes>(op))
      return verifySizes(op);

    if (options.needsNamedSizes && options.needsNamedSizes(op) && failed(nameOperandSizes(op)))
      return failure();
    if (auto loop = dyn_cast<LoopOp>(op))
      narrowCarriedTypes(loop);
    for (Region &region : op->getRegions())
      if (failed(refine(region.front())))
        return failure();
    if (auto loop = dyn_cast<LoopOp>(op))
      castToCarriedTypes(loop);

    FailureOr<Derivation> derivation = derive(op, symbols);
    if (failed(derivation))
      return failure();
    for (auto [result, type] : llvm::zip(op->getResults(), derivation->types))
      setType(rewriter, result, type);
    if (options.rewriter)
      options.rewriter->rewrite(op);
    return success();
  }

  /// A written type may have become impossible through the values of its symbols.
  LogicalResult verifySizes(Operation *op) {
    auto emit = [&] { return emitError(op->getLoc()); };
    for (Type type : op->getResultTypes())
      if (auto array = dyn_cast<sym::ArrayType>(type))
        if (failed(tir::verifyArrayType(emit, array.getDims(), array.getDType())))
          return failure();
    return success();
  }

  LogicalResult refineCheck(sym::CheckOp check) {
    if (rewriter.rewrite(check))
      return success();
    sym::Condition condition = check.getCondition();
    sym::Truth truth = sym::decide(condition.lhs, condition.relation, condition.rhs);
    // A branch or a loop body may never run.
    bool alwaysRuns = !check->getParentOfType<IfOp>() && !check->getParentOfType<LoopOp>();
    if (truth == sym::Truth::No && alwaysRuns)
      return emitError(check.getLoc()) << condition.message.str();
    return success();
  }

  /// The same cast, binding only those of its symbols that `values` does not give.
  MatchCastOp unbind(MatchCastOp cast, const sym::Substitution &values) {
    sym::Dims kept = cast.getBoundSymbols();
    llvm::erase_if(kept,
                   [&](Expr symbol) { return !symbol.isSymbol() || values.contains(symbol); });
    if (kept.size() == cast.getBound().size())
      return cast;
    auto rebuilt = rewriter.create<MatchCastOp>(
        cast.getLoc(), cast.getSource(), sym::substitute(cast.getValue().getType(), values), kept);
    SmallVector<Value> replacements{rebuilt.getValue()};
    auto stillBound = rebuilt.getBound().begin();
    for (Type type : cast.getBound().getTypes())
      replacements.push_back(llvm::is_contained(rebuilt.getBound().getTypes(), type)
                                 ? Value(*stillBound++)
                                 : rewriter.create<sym::ValueOp>(originOf(cast.getLoc()),
                                                                 sym::substitute(type, values),
                                                                 ValueRange()));
    rewriter.replaceOp(cast, replacements);
    rewriter.setInsertionPoint(rebuilt);
    return rebuilt;
  }

  LogicalResult refineCast(MatchCastOp cast) {
    cast = unbind(cast, {});
    sym::Requirements requirements(originOf(cast.getLoc()));
    FailureOr<sym::Substitution> values = cast.match(requirements);
    if (failed(values))
      return failure();
    values->remove_if([](auto &entry) { return !entry.second.isKnown(); });
    if (!values->empty()) {
      // The new type no longer shows, for one, that a symbol's value has to be non-negative.
      requirements.emitChecks(rewriter);
      cast = unbind(cast, *values);
      for (auto entry : *values)
        resolved.insert(entry);
    }

    Type source = cast.getSource().getType(), target = cast.getValue().getType();
    if (!rewriter.rewrite(cast))
      setType(rewriter, cast.getValue(),
              withDevicesOf(withDevicesOf(fillUnknown(target, source), source), target));
    return success();
  }

  LogicalResult nameOperandSizes(Operation *op) {
    SmallVector<Type> formals(op->getNumOperands());
    if (isa<CallTIROp, CallTIRInplaceOp>(op)) {
      sym::Requirements unused(op->getLoc());
      FailureOr<KernelCall> call = matchKernelCall(op, symbols, unused);
      if (failed(call))
        return failure();
      llvm::erase_if(call->slots, [](auto &slot) { return !slot.operand; });
      for (auto [formal, slot] : llvm::zip(formals, call->slots))
        formal = slot.parameter.type;
    }
    for (auto [operand, formal] : llvm::zip(op->getOpOperands(), formals)) {
      Value value = operand.get(), cast;
      if (isFullyKnown(value.getType()) && !isa_and_nonnull<sym::DimType>(formal))
        continue;
      // One name for each size, so that later ops can tell that they are equal.
      for (Block *block = op->getBlock(); block && !cast; block = block->getParentOp()->getBlock())
        cast = named[block].lookup(value);
      if (!cast)
        cast = nameUnknownSizes(rewriter, originOf(op->getLoc()), value, formal, taken);
      if (cast != value && cast.getParentBlock() == op->getBlock())
        named[op->getBlock()][value] = cast;
      setOperand(rewriter, operand, cast);
    }
    return success();
  }

  /// The types that the body would yield if it carried `types`, found on a copy of the loop.
  std::optional<SmallVector<Type>> tryCarrying(LoopOp loop, ArrayRef<Type> types) {
    SilencedDiagnostics quiet(loop.getContext());
    OpBuilder::InsertionGuard guard(rewriter);
    auto copy = cast<LoopOp>(rewriter.clone(*loop));
    Block &body = copy.getBody().front();
    for (auto [argument, type] : llvm::zip(body.getArguments(), types))
      setType(rewriter, argument, type);
    sym::Substitution outer = resolved;
    ++nestedTrials;
    std::optional<SmallVector<Type>> yielded;
    if (succeeded(refine(body))) {
      sym::SymbolSet local = symbolsBoundIn(copy.getBody());
      yielded = llvm::map_to_vector(body.getTerminator()->getOperands().drop_front().getTypes(),
                                    [&](Type type) { return eraseSymbols(type, local); });
    }
    --nestedTrials;
    resolved = std::move(outer);
    copy.walk([&](Block *block) { named.erase(block); });
    rewriter.eraseOp(copy);
    return yielded;
  }

  /// Starts from the initial values' types and widens them until the body keeps to them.
  void narrowCarriedTypes(LoopOp loop) {
    Block &body = loop.getBody().front();
    SmallVector<Type> types(loop.getInits().getTypes());
    auto isNarrower = [&] {
      bool narrower = false;
      for (auto [type, declared] : llvm::zip(types, body.getArgumentTypes())) {
        if (!type || !refines(type, declared))
          return false;
        type = withDevicesOf(type, declared);
        narrower |= !refines(declared, type);
      }
      return narrower;
    };
    while (nestedTrials < maxNestedTrials && isNarrower()) {
      std::optional<SmallVector<Type>> yielded = tryCarrying(loop, types);
      if (!yielded)
        return;
      if (std::equal(yielded->begin(), yielded->end(), types.begin(), refines)) {
        for (auto [argument, type] : llvm::zip(body.getArguments(), types))
          setType(rewriter, argument, type);
        return;
      }
      for (auto [type, next] : llvm::zip(types, *yielded))
        type = join(type, next);
    }
  }

  /// After a substitution the prover may no longer see that a value has its carried type.
  void castToCarriedTypes(LoopOp loop) {
    Block &body = loop.getBody().front();
    for (Operation *op : {loop.getOperation(), body.getTerminator()}) {
      rewriter.setInsertionPoint(op);
      for (auto [operand, type] :
           llvm::zip(op->getOpOperands().drop_front(), body.getArgumentTypes()))
        if (!refines(operand.get().getType(), type))
          setOperand(
              rewriter, operand,
              rewriter.create<MatchCastOp>(originOf(op->getLoc()), operand.get(), type).getValue());
    }
  }

  FuncOp function;
  SymbolTableCollection &symbols;
  RefineOptions options;
  InOrderRewriter &rewriter;
  sym::SymbolSet taken;
  /// Symbols that a cast bound, and whose values its source turned out to show.
  sym::Substitution resolved;
  /// For each block that is being refined, the casts in it that name a value's sizes.
  DenseMap<Block *, DenseMap<Value, Value>> named;
  int nestedTrials = 0;
};

} // namespace

Value nameUnknownSizes(OpBuilder &builder, Location location, Value value, Type formal,
                       sym::SymbolSet &taken) {
  sym::Dims fresh;
  Type type = withFreshSymbols(value.getType(), formal, taken, fresh);
  if (type == value.getType())
    return value;
  return builder.create<MatchCastOp>(location, value, type, fresh).getValue();
}

bool computesOnSizes(Operation *op) {
  return op->hasTrait<Operator>() || isa<CallTIROp, CallTIRInplaceOp>(op);
}

LogicalResult refineTypes(ModuleOp module, RefineOptions options) {
  SymbolTableCollection symbols;
  RelaxCallGraph graph(module);
  RewritePatternSet patterns(module.getContext());
  patterns.add(eraseProvedCheck).add(eraseIdleCast);
  InOrderRewriter rewriter(std::move(patterns));
  for (FuncOp function : graph.calleesFirst())
    if (failed(FunctionRefiner(function, symbols, options, rewriter).run()))
      return failure();
  return success();
}

} // namespace rx
