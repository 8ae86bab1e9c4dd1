#include "lib/Analysis/CallGraph.h"
#include "lib/Analysis/Constness.h"
#include "lib/Rewrite/DeadCode.h"
#include "lib/Rewrite/Edits.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Transforms/Passes.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/StringSet.h"

namespace rx {
#define GEN_PASS_DEF_LIFTTRANSFORMPARAMS
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

/// Moves one function's work on its weights, the parameters from `inputCount` on, to another.
class Lifter {
public:
  Lifter(RewriterBase &rewriter, FuncOp function, size_t inputCount)
      : function(function), weights(function.getArguments().drop_front(inputCount)),
        rewriter(rewriter), location(function.getLoc()) {
    SymbolTableCollection tables;
    Constness constness(function, tables, nullptr, inputCount);
    function.walk([&](Operation *op) {
      if (llvm::any_of(op->getResults(), [&](Value x) { return constness.isExpansion(x); }))
        expansions.insert(op);
    });
    sym::collectSymbols(weights.getTypes(), symbols);
  }

  void run(StringRef name) {
    tir::Parameter packed{rewriter.getStringAttr("params"),
                          rewriter.getTupleType(weights.getTypes()), tir::Access::Read, location};
    auto transform = rewriter.create<FuncOp>(location, name, packed, rewriter.getTupleType({}));
    rewriter.modifyOpInPlace(transform, [&] { transform.setVisibility(function.getVisibility()); });
    rewriter.setInsertionPointToEnd(&transform.getBody().front());
    for (auto [index, weight] : llvm::enumerate(weights)) {
      copies.map(weight, rewriter.create<TupleItemOp>(weight.getLoc(), weight.getType(),
                                                      transform.getArgument(0), index));
      fromWeights.insert(weight);
    }
    copyWhatNeedsNoInput(function.getBody().front());

    SmallVector<Value> results = replaceWeights();
    Type type = rewriter.getTupleType(ValueRange(results).getTypes());
    rewriter.create<ReturnOp>(location, rewriter.create<TupleOp>(location, type, results));
    setSignature(rewriter, transform, type);
    eraseDeadOps(transform);
  }

private:
  bool needsNoInput(Operation *op) {
    sym::SymbolSet named;
    op->walk([&](Operation *part) { sym::collectSymbols(part, named); });
    SetVector<Value> used(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), used);
    return (op->getNumRegions() == 0 || isa<CompositeOp>(op)) &&
           !op->hasTrait<OpTrait::IsTerminator>() && isMemoryEffectFree(op) &&
           !expansions.contains(op) &&
           llvm::all_of(used, [&](Value value) { return copies.contains(value); }) &&
           llvm::all_of(named, [&](sym::Expr symbol) { return symbols.contains(symbol); });
  }

  /// What a branch or a loop holds may never run, and so stays.
  void copyWhatNeedsNoInput(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      if (auto dataflow = dyn_cast<DataflowOp>(op)) {
        copyThrough(dataflow);
      } else if (needsNoInput(&op)) {
        rewriter.clone(op, copies);
        op.walk([&](Operation *part) { copied.insert(part); });
        if (llvm::any_of(op.getOperands(), [&](Value x) { return fromWeights.contains(x); }))
          fromWeights.insert(op.result_begin(), op.result_end());
      } else if (auto composite = dyn_cast<CompositeOp>(op)) {
        copyParts(composite);
      }
    }
  }

  /// A composite that works on its weights alone before it meets an input is dissolved.
  void copyParts(CompositeOp composite) {
    size_t known = fromWeights.size();
    copyWhatNeedsNoInput(composite.getBody().front());
    OpBuilder::InsertionGuard guard(rewriter);
    if (fromWeights.size() > known)
      dissolve(rewriter, composite);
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
          name = rewriter.getStringAttr(fresh);
      Location at = NameLoc::get(name, originOf(copy.getLoc()));
      parameters.push_back({name, copy.getType(), tir::Access::Read, at});
      results.push_back(copy);
      return body.addArgument(copy.getType(), at);
    };

    rewriter.startOpModification(function);
    for (Value value : fromWeights) {
      auto stays = [&](Operation *user) { return !copied.contains(user); };
      if (llvm::none_of(value.getUsers(), stays) && !yieldedToStay.contains(value))
        continue;
      auto weight = dyn_cast<BlockArgument>(value);
      rewriter.replaceAllUsesWith(
          value,
          addParameter(copies.lookup(value), weight ? old[weight.getArgNumber()].name : nullptr));
    }
    eraseDeadOps(function);
    function.removeArgAttrsAttr();
    body.eraseArguments(inputCount, oldCount - inputCount);
    // The rest of the function may still name a size of a weight that it no longer takes.
    if (!symbols.empty())
      addParameter(rewriter.create<ShapeOp>(location, symbols.getArrayRef()), nullptr);
    tir::setParameters(function, parameters);
    rewriter.finalizeOpModification(function);
    return results;
  }

  FuncOp function;
  ValueRange weights;
  RewriterBase &rewriter;
  Location location;
  sym::SymbolSet symbols;
  IRMapping copies;
  SetVector<Value> fromWeights;
  DenseSet<Value> yieldedToStay;
  DenseSet<Operation *> copied;
  /// These would hand over far more bytes than the weights that they read, and would hide that
  /// those are integers. `relax-lift-to-load-time` still moves the ones that are worth it.
  DenseSet<Operation *> expansions;
};

struct LiftWeights : OpRewritePattern<FuncOp> {
  LiftWeights(MLIRContext *context, RelaxCallGraph &graph, SymbolTable &table)
      : OpRewritePattern(context), graph(graph), table(table) {}

  LogicalResult matchAndRewrite(FuncOp function, PatternRewriter &rewriter) const override {
    auto refuse = [&](const char *why) { return rewriter.notifyMatchFailure(function, why); };
    std::optional<size_t> count = countInputs(function);
    if (!count)
      return refuse("no attribute 'num_input' says where the weights start");
    if (!graph.callsOf(function).empty() || graph.escapes(function))
      return refuse("the function has callers");
    std::string name = transformNameOf(function);
    if (table.lookup(name))
      return refuse("the function was lifted before");
    ArrayRef<Type> weights = function.getArgumentTypes().drop_front(*count);
    if (llvm::any_of(weights, llvm::IsaPred<tir::BufferType>))
      return refuse("a weight is a buffer");
    if (!sym::undeterminedSymbols(weights).empty())
      return refuse("the weights do not determine their own symbols");
    Lifter(rewriter, function, *count).run(name);
    return success();
  }

  RelaxCallGraph &graph;
  SymbolTable &table;
};

struct LiftTransformParams : impl::LiftTransformParamsBase<LiftTransformParams> {
  void runOnOperation() override {
    RelaxCallGraph graph(getOperation());
    SymbolTable table(getOperation());
    InOrderRewriter::with<LiftWeights>(&getContext(), graph, table)
        .rewriteOutermostFirst<FuncOp>(getOperation());
  }
};

} // namespace
} // namespace rx
