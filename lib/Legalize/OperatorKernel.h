// The kernel of one operator, written as stages (see Stages.h).
#pragma once

#include "dialect/Relax/Operators.h"
#include "lib/Rewrite/KernelDraft.h"

namespace rx {

using Indices = SmallVector<Value, 4>;

class OperatorKernel : public KernelDraft {
public:
  explicit OperatorKernel(Operation *op);

  /// An element of one of the operator's tensors. A constant with one value needs no parameter.
  Value read(Value tensor, ValueRange indices);
  /// The same for `indices` into `domain`, which the tensor is broadcast to.
  Value readBroadcast(Value tensor, ValueRange indices, ArrayRef<sym::Expr> domain);
  /// The leading indices of `shape`, broadcast to `domain`, at `indices`.
  Indices broadcastIndices(ArrayRef<sym::Expr> shape, ValueRange indices,
                           ArrayRef<sym::Expr> domain);

  using Element = function_ref<Value(ValueRange)>;
  /// A stage that fills the result.
  void computeResult(Element element);
  /// A stage that fills a new buffer.
  Value computeBuffer(ArrayRef<sym::Expr> shape, Type dtype, Element element);
  void forEach(ArrayRef<sym::Expr> domain, function_ref<void(ValueRange)> body);
  Value reduce(ArrayRef<sym::Expr> domain, Value initial,
               function_ref<Value(ValueRange, Value accumulated)> step);

  Value size(sym::Expr expr);
  Value load(Value buffer, ValueRange indices) { return create<tir::LoadOp>(buffer, indices); }

  const relax::TensorType resultType;
  const Value result;
};

/// Each of these writes the kernel of an operator of its family, and fails on any other op.
LogicalResult writeElementwise(OperatorKernel &kernel, Operation *op);
LogicalResult writeReduction(OperatorKernel &kernel, Operation *op);
LogicalResult writeWindow(OperatorKernel &kernel, Operation *op);
LogicalResult writeMovement(OperatorKernel &kernel, Operation *op);

/// The elements of a tensor that is a constant with one value; otherwise null.
TypedAttr splatValue(Value tensor);

} // namespace rx
