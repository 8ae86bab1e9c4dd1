// What the patterns that raise spelled-out operators share.
#pragma once

#include "lib/Optimize/GraphRewriter.h"
#include "mlir/IR/IRMapping.h"

namespace rx {

void populateAttentionRaising(RewritePatternSet &patterns, GraphRewriter &graph);
void populateNormRaising(RewritePatternSet &patterns, GraphRewriter &graph);
void populateRotaryRaising(RewritePatternSet &patterns, GraphRewriter &graph);
void populateDequantizationRaising(RewritePatternSet &patterns, GraphRewriter &graph);

/// Replaces `root` by a composite whose body is a copy of the ops between `args` and `root`. If an
/// argument is new, `bind` builds from it what those ops used, and maps that.
using BindArguments = function_ref<void(GraphBuilder &, IRMapping &)>;
relax::CompositeOp raise(GraphBuilder &builder, RewriterBase &rewriter, Operation *root,
                         StringRef name, ValueRange args, ArrayRef<NamedAttribute> options,
                         BindArguments bind = nullptr);

/// The one value of a tensor that has a single element, or repeats one, if that is known.
std::optional<double> knownNumber(Value tensor);

/// Calls `match(a, b)` on the operands of the `Op` that gives `value`, in both orders.
template <typename Op>
bool matchEitherOrder(Value value, function_ref<bool(Value, Value)> match) {
  auto op = value.getDefiningOp<Op>();
  return op && hasKnownShapes(op) &&
         (match(op.getLhs(), op.getRhs()) || match(op.getRhs(), op.getLhs()));
}

/// If `value` is `x * c`, `c * x` or `x / c` with a known number that leaves the shape alone: `x`,
/// and the factor.
std::optional<std::pair<Value, double>> matchScaling(Value value);

/// The composite of this name that gives `value`, or null.
relax::CompositeOp compositeNamed(Value value, StringRef name);

} // namespace rx
