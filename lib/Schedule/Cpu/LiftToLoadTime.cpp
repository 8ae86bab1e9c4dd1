#include "lib/Analysis/Constness.h"
#include "lib/Rewrite/DeadCode.h"
#include "lib/Schedule/Cpu/Passes.h"

namespace rx::schedule {

#define GEN_PASS_DEF_LIFTTOLOADTIME
#include "lib/Schedule/Cpu/Passes.h.inc"

namespace {

using namespace relax;

/// Moves each kept value of one function to its stage.
class Lifter {
public:
  Lifter(FuncOp function, SymbolTableCollection &symbols)
      : function(function), symbols(symbols), transform(findTransform(function, symbols)),
        constness(function, symbols,
                  [&symbols](Operation *op) { return canRunEarly(op, symbols); }) {}

  void run() {
    SmallVector<Operation *> early;
    function.getBody().walk([&](Operation *op) {
      if (op->getNumResults() && constness.isKnownBefore(op->getResult(0), op))
        early.push_back(op);
    });
    for (Operation *op : early)
      if (constness.stageOf(op->getResult(0)) >= Constness::inEachCall && constness.isKept(op))
        moveOutOfLoops(op);

    // Users come first, so that what only a lifted value needs is not stored too.
    SmallVector<std::pair<Value, SetVector<Operation *>>> lifted;
    DenseSet<Operation *> gone;
    for (Operation *op : llvm::reverse(early)) {
      bool stays = false;
      for (Value value : op->getResults()) {
        if (llvm::all_of(value.getUsers(), [&](Operation *user) { return gone.contains(user); }))
          continue;
        SetVector<Operation *> producers;
        if (constness.isConstant(value) && !constness.staysPacked(value))
          producers = collectProducers(value);
        if (llvm::any_of(producers, llvm::IsaPred<CallTIROp>))
          lifted.emplace_back(value, std::move(producers));
        else
          stays = true;
      }
      if (!stays)
        gone.insert(op);
    }
    if (lifted.empty())
      return;

    for (auto &[value, producers] : llvm::reverse(lifted)) {
      Value replacement = constness.stageOf(value) == Constness::atLoad
                              ? callAtLoad(value, producers)
                              : passAsParameter(value, producers);
      value.replaceUsesWithIf(replacement,
                              [&](OpOperand &use) { return !gone.contains(use.getOwner()); });
    }
    for (Operation *op : llvm::reverse(early))
      if (gone.contains(op))
        op->erase();
    if (!prepared.empty())
      finishTransform();
  }

private:
  /// Along with the producers that are too cheap or too large to keep.
  void moveOutOfLoops(Operation *op) {
    Operation *loop = op;
    while (Constness::placeOf(loop) > constness.stageOf(op->getResult(0)))
      loop = loop->getParentOfType<LoopOp>();
    auto isInside = [&](Operation *producer) { return loop->isProperAncestor(producer); };
    for (Operation *producer : collectProducers(op->getResult(0), isInside))
      producer->moveBefore(loop);
  }

  Value callAtLoad(Value value, const SetVector<Operation *> &producers) {
    OpBuilder builder(value.getContext());
    auto loader = builder.create<FuncOp>(value.getLoc(), "at_load", ArrayRef<tir::Parameter>(),
                                         value.getType());
    loader->setAttr(RelaxDialect::atLoadAttrName, builder.getUnitAttr());
    builder.setInsertionPointToEnd(&loader.getBody().front());
    IRMapping mapping;
    for (Operation *op : producers) {
      builder.clone(*op, mapping);
      // What is stored anyway is not computed again.
      for (Value result : op->getResults())
        if (loaders.contains(result))
          mapping.map(result, callLoader(builder, result));
    }
    builder.create<ReturnOp>(value.getLoc(), mapping.lookup(value));
    eraseDeadOps(loader);
    symbols.getSymbolTable(function->getParentOp()).insert(loader, function->getIterator());
    loaders[value] = loader;
    builder.setInsertionPoint(value.getDefiningOp());
    return callLoader(builder, value);
  }

  Value callLoader(OpBuilder &builder, Value value) {
    return builder.create<CallOp>(value.getLoc(), value.getType(), loaders[value].getName(),
                                  ValueRange(), builder.getArrayAttr({}));
  }

  Value passAsParameter(Value value, const SetVector<Operation *> &producers) {
    OpBuilder builder(transform.getBody().front().getTerminator());
    if (prepared.empty()) {
      Value tuple = transform.getReturnedValue();
      for (auto [index, type] : llvm::enumerate(cast<TupleType>(tuple.getType())))
        prepared.push_back(
            builder.createOrFold<TupleItemOp>(transform.getLoc(), type, tuple, index));
      inTransform.map(function.getArguments().take_back(prepared.size()), prepared);
    }
    for (Operation *op : producers)
      if (!inTransform.contains(op->getResult(0)))
        builder.clone(*op, inTransform);
    prepared.push_back(inTransform.lookup(value));
    return function.getBody().addArgument(value.getType(), originOf(value.getLoc()));
  }

  /// Hands the new values over, in place of the weights that only they needed.
  void finishTransform() {
    Block &body = function.getBody().front();
    OpBuilder builder(transform.getBody().front().getTerminator());
    SmallVector<tir::Parameter> old = tir::getParameters(function), parameters;
    size_t inputs = *countInputs(function), suffix = 0;
    auto freshName = [&] {
      StringAttr name;
      while (!name || llvm::is_contained(function.getArgNames(), name))
        name = builder.getStringAttr("prepared_" + Twine(suffix++));
      return name;
    };
    SmallVector<Value> items;
    llvm::BitVector unused(body.getNumArguments());
    for (auto [index, argument] : llvm::enumerate(body.getArguments())) {
      if ((unused[index] = argument.use_empty() && constness.isConstant(argument)))
        continue;
      parameters.push_back(index < old.size()
                               ? old[index]
                               : tir::Parameter{freshName(), argument.getType(), tir::Access::Read,
                                                argument.getLoc()});
      if (index >= inputs)
        items.push_back(prepared[index - inputs]);
    }
    body.eraseArguments(unused);
    function.removeArgAttrsAttr();
    tir::setParameters(function, parameters);

    Type type = builder.getTupleType(ValueRange(items).getTypes());
    builder.getInsertionPoint()->setOperand(
        0, builder.create<TupleOp>(transform.getLoc(), type, items));
    transform.setFunctionType(builder.getFunctionType(transform.getArgumentTypes(), type));
    eraseDeadOps(transform);
  }

  FuncOp function;
  SymbolTableCollection &symbols;
  FuncOp transform;
  Constness constness;
  DenseMap<Value, FuncOp> loaders;
  /// In `transform`, the value of each of the function's weights.
  SmallVector<Value> prepared;
  IRMapping inTransform;
};

struct LiftToLoadTime : impl::LiftToLoadTimeBase<LiftToLoadTime> {
  void runOnOperation() override {
    SymbolTableCollection symbols;
    for (auto function : llvm::to_vector(getOperation().getOps<FuncOp>()))
      if (!function->hasAttr(RelaxDialect::atLoadAttrName))
        Lifter(function, symbols).run();
  }
};

} // namespace
} // namespace rx::schedule
