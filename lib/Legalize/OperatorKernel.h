// The kernel of one operator, written as stages (see Stages.h).
#pragma once

#include "dialect/Relax/Composites.h"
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

/// The kernel of each operator. `relax-legalize-ops` calls these for all that Operators.td defines,
/// so it does not build while one is missing.
void writeElementwise(OperatorKernel &kernel, Operation *op);
void writeKernel(OperatorKernel &kernel, relax::SumOp op);
void writeKernel(OperatorKernel &kernel, relax::ProdOp op);
void writeKernel(OperatorKernel &kernel, relax::MeanOp op);
void writeKernel(OperatorKernel &kernel, relax::MaxOp op);
void writeKernel(OperatorKernel &kernel, relax::MinOp op);
void writeKernel(OperatorKernel &kernel, relax::SoftmaxOp op);
void writeKernel(OperatorKernel &kernel, relax::LogSoftmaxOp op);
void writeKernel(OperatorKernel &kernel, relax::LayerNormOp op);
void writeKernel(OperatorKernel &kernel, relax::MatmulOp op);
void writeKernel(OperatorKernel &kernel, relax::ConvOp op);
void writeKernel(OperatorKernel &kernel, relax::MaxPoolOp op);
void writeKernel(OperatorKernel &kernel, relax::SumPoolOp op);
void writeKernel(OperatorKernel &kernel, relax::PermuteDimsOp op);
void writeKernel(OperatorKernel &kernel, relax::BroadcastToOp op);
void writeKernel(OperatorKernel &kernel, relax::ConcatOp op);
void writeKernel(OperatorKernel &kernel, relax::StridedSliceOp op);
void writeKernel(OperatorKernel &kernel, relax::TakeOp op);
void writeKernel(OperatorKernel &kernel, relax::IotaOp op);
void writeKernel(OperatorKernel &kernel, relax::ShapeToTensorOp op);

void writeAttention(OperatorKernel &kernel, const relax::Attention &attention, bool inBFloat16);

/// The elements of a tensor that is a constant with one value; otherwise null.
TypedAttr splatValue(Value tensor);

} // namespace rx
