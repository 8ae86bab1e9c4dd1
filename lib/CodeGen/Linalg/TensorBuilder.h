// What the lowering of graphs and that of kernels share: sizes, and builtin tensors.
#pragma once

#include "dialect/Relax/Relax.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace rx::upstream {

using Values = SmallVector<Value>;

RankedTensorType tensorTypeOf(ArrayRef<sym::Expr> dims, Type element);

class TensorBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Value index(int64_t value) { return create<arith::ConstantIndexOp>(value); }
  /// As an index.
  Value evaluate(sym::Expr expr);
  /// Between `index` and `i64`, or between tensors that differ in which sizes are static.
  Value adapt(Value value, Type type);
  Values adapt(ValueRange values, TypeRange types);
  Value empty(ArrayRef<sym::Expr> dims, Type element);
  Value zeros(ArrayRef<sym::Expr> dims, Type element);

  /// Reports the first thing that upstream's dialects have no form for. Lowering stops soon after.
  void refuse(Operation *op, const Twine &what);

  DenseMap<sym::Expr, Value> symbols;
  bool hasRefused = false;
};

/// Inlines a kernel whose symbols are the builder's. `arguments` has a tensor for each buffer, and
/// ends with what each holds afterwards.
void inlineKernel(TensorBuilder &builder, tir::PrimFuncOp kernel, MutableArrayRef<Value> arguments);

} // namespace rx::upstream
