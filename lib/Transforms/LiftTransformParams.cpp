#include "lib/Analysis/CallGraph.h"
#include "lib/Rewrite/DeadCode.h"
#include "lib/Transforms/Passes.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/StringSet.h"

namespace rx {
#define GEN_PASS_DEF_LIFTTRANSFORMPARAMS
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

constexpr StringLiteral inputCountAttrName = "user.num_input";

/// Moves one function's work on its weights, the parameters from `inputCount` on, to another.
class Lifter {
public:
  Lifter(FuncOp function, size_t inputCount)
      : function(function), weights(function.getArguments().drop_front(inputCount)),
        builder(function), location(function.getLoc()) {
    sym::collectSymbols(weights.getTypes(), symbols);
  }

  bool isPossible() {
    return llvm::none_of(weights.getTypes(), llvm::IsaPred<tir::BufferType>) &&
           sym::undeterminedSymbols(weights.getTypes()).empty();
  }

  FuncOp run(StringRef name) {
    tir::Parameter packed{builder.getStringAttr("params"), builder.getTupleType(weights.getTypes()),
                          tir::Access::Read, location};
    auto transform = builder.create<FuncOp>(location, name, packed, builder.getTupleType({}));
    transform.setVisibility(function.getVisibility());
    builder.setInsertionPointToEnd(&transform.getBody().front());
    for (auto [index, weight] : llvm::enumerate(weights)) {
      copies.map(weight, builder.create<TupleItemOp>(weight.getLoc(), weight.getType(),
                                                     transform.getArgument(0), index));
      fromWeights.insert(weight);
    }
    copyWhatNeedsNoInput(function.getBody().front());

    SmallVector<Value> results = replaceWeights();
    Type type = builder.getTupleType(ValueRange(results).getTypes());
    builder.create<ReturnOp>(location, builder.create<TupleOp>(location, type, results));
    transform.setFunctionType(builder.getFunctionType(packed.type, type));
    eraseDeadOps(transform);
    return transform;
  }

private:
  bool needsNoInput(Operation *op) {
    sym::SymbolSet named;
    sym::collectSymbols(op, named);
    return op->getNumRegions() == 0 && !op->hasTrait<OpTrait::IsTerminator>() &&
           isMemoryEffectFree(op) &&
           llvm::all_of(op->getOperands(), [&](Value value) { return copies.contains(value); }) &&
           llvm::all_of(named, [&](sym::Expr symbol) { return symbols.contains(symbol); });
  }

  /// What a branch or a loop holds may never run, and so stays.
  void copyWhatNeedsNoInput(Block &block) {
    for (Operation &op : block) {
      if (auto dataflow = dyn_cast<DataflowOp>(op)) {
        copyThrough(dataflow);
      } else if (needsNoInput(&op)) {
        builder.clone(op, copies);
        copied.insert(&op);
        if (llvm::any_of(op.getOperands(), [&](Value x) { return fromWeights.contains(x); }))
          fromWeights.insert(op.result_begin(), op.result_end());
      }
    }
  }

  void copyThrough(DataflowOp dataflow) {
    Block &body = dataflow->getRegion(0).front();
    copyWhatNeedsNoInput(body);
    copied.insert(body.getTerminator());
    for (auto [result, inner] :
         llvm::zip(dataflow.getResults(), body.getTerminator()->getOperands())) {
      if (copies.contains(inner) && result.getType() == inner.getType()) {
        copies.map(result, copies.lookup(inner));
        if (fromWeights.contains(inner))
          fromWeights.insert(result);
      } else {
        yieldedToStay.insert(inner);
      }
    }
  }

  /// Gives the function a parameter for each lifted value that it uses, and returns their copies.
  SmallVector<Value> replaceWeights() {
    size_t oldCount = function.getNumArguments(), inputCount = oldCount - weights.size();
    SmallVector<tir::Parameter> old = tir::getParameters(function);
    SmallVector<tir::Parameter> parameters(old.begin(), old.begin() + inputCount);
    llvm::StringSet<> names;
    for (const tir::Parameter &parameter : old)
      names.insert(parameter.name);
    SmallVector<Value> results;
    Block &body = function.getBody().front();
    auto addParameter = [&](Value copy, StringAttr name) {
      for (size_t suffix = results.size(); !name; ++suffix)
        if (std::string fresh = "transformed_" + std::to_string(suffix); names.insert(fresh).second)
          name = builder.getStringAttr(fresh);
      Location at = NameLoc::get(name, originOf(copy.getLoc()));
      parameters.push_back({name, copy.getType(), tir::Access::Read, at});
      results.push_back(copy);
      return body.addArgument(copy.getType(), at);
    };

    for (Value value : fromWeights) {
      auto stays = [&](Operation *user) { return !copied.contains(user); };
      if (llvm::none_of(value.getUsers(), stays) && !yieldedToStay.contains(value))
        continue;
      auto weight = dyn_cast<BlockArgument>(value);
      value.replaceAllUsesWith(
          addParameter(copies.lookup(value), weight ? old[weight.getArgNumber()].name : nullptr));
    }
    eraseDeadOps(function);
    function.removeArgAttrsAttr();
    body.eraseArguments(inputCount, oldCount - inputCount);
    // The rest of the function may still name a size of a weight that it no longer takes.
    if (!symbols.empty())
      addParameter(builder.create<ShapeOp>(location, symbols.getArrayRef()), nullptr);
    tir::setParameters(function, parameters);
    return results;
  }

  FuncOp function;
  ValueRange weights;
  OpBuilder builder;
  Location location;
  sym::SymbolSet symbols;
  IRMapping copies;
  SetVector<Value> fromWeights;
  DenseSet<Value> yieldedToStay;
  DenseSet<Operation *> copied;
};

struct LiftTransformParams : impl::LiftTransformParamsBase<LiftTransformParams> {
  void runOnOperation() override {
    RelaxCallGraph graph(getOperation());
    SymbolTable table(getOperation());
    for (FuncOp function : llvm::to_vector(getOperation().getOps<FuncOp>())) {
      auto count = function->getAttrOfType<IntegerAttr>(inputCountAttrName);
      std::string name = (function.getName() + "_transform_params").str();
      if (!count || count.getValue().ugt(function.getNumArguments()) ||
          !graph.callsOf(function).empty() || table.lookup(name))
        continue;
      if (Lifter lifter(function, count.getValue().getZExtValue()); lifter.isPossible())
        lifter.run(name);
    }
  }
};

} // namespace
} // namespace rx
