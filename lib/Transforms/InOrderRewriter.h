#pragma once

#include "dialect/Relax/Relax.h"
#include "mlir/Rewrite/PatternApplicator.h"

namespace rx {

/// Offers each op to the patterns once, in program order. Unlike the greedy driver this takes
/// linear time, and neither folds nor hoists. A pattern may replace only the op that it matched.
class InOrderRewriter : public PatternRewriter {
public:
  explicit InOrderRewriter(RewritePatternSet patterns);

  void rewrite(Operation *op);
  /// Rewrites a whole function, and gives the new ops their symbol operands.
  void rewriteBody(relax::FuncOp function);

private:
  FrozenRewritePatternSet frozen;
  PatternApplicator applicator;
};

/// Replaces the uses of `from` by `to`, through a `match_cast` if they would lose a device.
void replaceKeepingDevices(RewriterBase &rewriter, Value from, Value to);

/// Moves the body of a dataflow region in front of it, and erases the region.
void dissolve(RewriterBase &rewriter, relax::DataflowOp dataflow);

} // namespace rx
