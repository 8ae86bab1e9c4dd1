// The integer values of a kernel as expressions, and what is known of them at each op.
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx::tir {

/// One axis of a `tir.block`, `tir.reduce` or `tir.for`.
struct LoopAxis {
  BlockArgument value;
  sym::Expr index, extent;
};

/// Caches by value, so it is stale once ops are erased.
class IndexAnalysis {
public:
  /// An `index` or `i64` value over the kernel's symbols and one more symbol for each loop index.
  /// `?` if it depends on data.
  sym::Expr toExpr(Value value);
  sym::Dims toExprs(ValueRange values);

  /// The axes that `op` itself introduces; none unless it is a loop.
  SmallVector<LoopAxis> axesOf(Operation *op);
  /// The axes of all loops around `op`, outermost first.
  SmallVector<LoopAxis> axesAround(Operation *op);

  /// Knows the ranges of the loops around `op` and the conditions of the branches around it.
  sym::Prover proverAt(Operation *op);

private:
  sym::Expr translate(Value value, unsigned depth);
  void assume(sym::Prover &prover, Value condition, bool holds, unsigned depth);

  DenseMap<Value, sym::Expr> cache;
  unsigned indexCount = 0;
};

/// The least or greatest value of `expr` over `axes`, which some iteration reaches if all of them
/// run. `?` if that is not evident.
sym::Expr extremeValue(sym::Expr expr, ArrayRef<LoopAxis> axes, bool greatest);

/// Whether `op` runs in every iteration of the loops around it.
bool isUnconditional(Operation *op);

/// The row-major offset of `indices`.
sym::Expr flatOffset(MLIRContext *context, ArrayRef<sym::Expr> indices, ArrayRef<sym::Expr> shape);

} // namespace rx::tir
