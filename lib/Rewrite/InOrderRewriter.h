#pragma once

#include "dialect/Relax/Relax.h"
#include "mlir/Rewrite/PatternApplicator.h"

namespace rx {

/// Offers each op to the patterns once, in program order. Unlike the greedy driver this takes
/// linear time, and neither folds nor hoists. A pattern may replace only the op that it matched,
/// and those before it.
class InOrderRewriter : public PatternRewriter {
public:
  explicit InOrderRewriter(RewritePatternSet patterns);
  /// Makes each of the `Patterns` from the context and the `arguments`.
  template <typename... Patterns, typename... Arguments>
  static InOrderRewriter with(MLIRContext *context, Arguments &&...arguments) {
    RewritePatternSet patterns(context);
    patterns.add<Patterns...>(context, arguments...);
    return InOrderRewriter(std::move(patterns));
  }

  /// Returns whether a pattern took the op.
  bool rewrite(Operation *op);
  /// Offers the ops of one kind, each before those that it holds. Returns whether any changed.
  template <typename Op>
  bool rewriteOutermostFirst(Operation *root) {
    SmallVector<Operation *> ops;
    root->walk<WalkOrder::PreOrder>([&](Op op) { ops.push_back(op); });
    return llvm::count_if(ops, [&](Operation *op) { return rewrite(op); });
  }
  /// Rewrites a whole function, and gives the new ops their symbol operands.
  void rewriteBody(relax::FuncOp function);

  /// Makes every refusal a remark. It is the flag `--relax-print-refusals` of `relax-opt`.
  static inline bool printsRefusals = false;

private:
  FrozenRewritePatternSet frozen;
  PatternApplicator applicator;
};

/// Replaces the uses of `from` by `to`, through a `match_cast` if they would lose a device.
void replaceKeepingDevices(RewriterBase &rewriter, Value from, Value to);

/// Moves the body of a dataflow region or a composite in front of it, and erases the op.
void dissolve(RewriterBase &rewriter, relax::DataflowOp dataflow);
void dissolve(RewriterBase &rewriter, relax::CompositeOp composite);

} // namespace rx
