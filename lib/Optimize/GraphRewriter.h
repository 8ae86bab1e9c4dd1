// The driver of the patterns that choose faster forms of operators.
#pragma once

#include "dialect/Relax/Composites.h"
#include "lib/Analysis/Constness.h"
#include "lib/Optimize/GraphBuilder.h"
#include "lib/Rewrite/KernelDraft.h"
#include "lib/Rewrite/Notes.h"

namespace rx {

/// Offers each op of a module once. A pattern may look into composites with `yieldedFor` and use
/// what it finds there: those are then dissolved, as is one whose part is replaced.
class GraphRewriter : public RewriterBase::Listener {
public:
  enum class Order : uint8_t {
    /// Operands first, parts of composites included.
    Forward,
    /// Users first, and no parts. A match then starts at its last op, and dead ops go at once.
    BackwardOverWholes,
  };

  explicit GraphRewriter(ModuleOp module) : adder(module, symbols), module(module) {}

  /// Makes each of the `Patterns` from this and the `arguments`. Returns whether any applied.
  template <typename... Patterns, typename... Arguments>
  bool apply(Arguments &...arguments) {
    RewritePatternSet patterns(getContext());
    patterns.add<Patterns...>(*this, arguments...);
    return apply(std::move(patterns), Order::Forward);
  }
  bool apply(RewritePatternSet patterns, Order order);

  MLIRContext *getContext() { return module.getContext(); }
  /// Of the function that is being rewritten.
  Constness &getConstness();

  SymbolTableCollection symbols;
  FunctionAdder adder;

protected:
  /// Whether the function is worth going through.
  virtual bool beginFunction(relax::FuncOp) { return true; }
  void notifyOperationErased(Operation *op) override;

private:
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override;
  void notifyMatchFailure(Location location, function_ref<void(Diagnostic &)> describe) override;
  void openComposites(RewriterBase &rewriter, Operation *parent);

  ModuleOp module;
  relax::FuncOp function;
  std::optional<Constness> constness;
  /// Null unless refusals are printed.
  RewriterBase::Listener *printer = nullptr;
  SmallVector<Operation *> made;
  DenseSet<Operation *> erased;
};

template <typename Op>
class GraphPattern : public OpRewritePattern<Op> {
public:
  explicit GraphPattern(GraphRewriter &graph)
      : OpRewritePattern<Op>(graph.getContext()), graph(graph) {}

protected:
  GraphRewriter &graph;
};

/// The op that computes `value`, be it a part of a composite.
template <typename Op>
Op producerOf(Value value) {
  return relax::yieldedFor(value).getDefiningOp<Op>();
}

/// Gives `result` the type and the uses of the one result of `op`, and erases that. A new op that
/// gives it also gets the name of `op`, and the note that it is computed by `path`.
void replaceResult(RewriterBase &rewriter, Operation *op, Value result, StringRef path = "");

/// Emits the run-time checks of `op` before it, for a pattern whose replacement has none.
LogicalResult keepChecks(RewriterBase &rewriter, Operation *op, SymbolTableCollection &symbols);

} // namespace rx
