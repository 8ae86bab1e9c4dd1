// Operators that move elements, or make them from positions.
#include "lib/Legalize/OperatorKernel.h"

namespace rx {
namespace {

using namespace relax;
using sym::Expr;

Value offsetBy(OperatorKernel &kernel, Value index, Expr offset) {
  return offset.isConstant(0) ? index : kernel.create<arith::AddIOp>(index, kernel.size(offset));
}

Value scaleBy(OperatorKernel &kernel, Value index, Expr factor) {
  return factor.isConstant(1) ? index : kernel.create<arith::MulIOp>(index, kernel.size(factor));
}

} // namespace

void writeKernel(OperatorKernel &kernel, PermuteDimsOp op) {
  kernel.computeResult([&](ValueRange at) {
    Indices source(llvm::reverse(at));
    for (auto [axis, index] : llvm::zip(op.getAxes().value_or(ArrayRef<int64_t>()), at))
      source[normalizeAxis(axis, kernel.resultType.getRank())] = index;
    return kernel.read(op.getX(), source);
  });
}

void writeKernel(OperatorKernel &kernel, BroadcastToOp op) {
  kernel.computeResult([&](ValueRange at) {
    return kernel.readBroadcast(op.getX(), at, kernel.resultType.getShape());
  });
}

void writeKernel(OperatorKernel &kernel, ConcatOp op) {
  int64_t axis = normalizeAxis(op.getAxisAttr().getInt(), kernel.resultType.getRank());
  Expr start = Expr::constant(op.getContext(), 0);
  for (Value tensor : op.getTensors()) {
    sym::Dims domain(kernel.resultType.getShape());
    domain[axis] = dimsOf(tensor)[axis];
    kernel.forEach(domain, [&](ValueRange at) {
      Indices target(at);
      target[axis] = offsetBy(kernel, at[axis], start);
      kernel.create<tir::StoreOp>(kernel.read(tensor, at), kernel.result, target);
    });
    start = start + domain[axis];
  }
}

void writeKernel(OperatorKernel &kernel, StridedSliceOp op) {
  kernel.computeResult([&](ValueRange at) {
    Indices source;
    for (auto [index, range] : llvm::zip(at, op.getRanges()))
      source.push_back(
          offsetBy(kernel, scaleBy(kernel, index, Expr::constant(op.getContext(), range.stride)),
                   range.start));
    return kernel.read(op.getX(), source);
  });
}

void writeKernel(OperatorKernel &kernel, TakeOp op) {
  int64_t axis = normalizeAxis(op.getAxisAttr().getInt(), op.getX().getType().getRank());
  relax::TensorType indexType = op.getIndices().getType();
  kernel.computeResult([&](ValueRange at) {
    using Predicate = arith::CmpIPredicate;
    Value given = kernel.read(op.getIndices(), at.slice(axis, indexType.getRank()));
    Value size = kernel.size(dimsOf(op.getX())[axis]), index;
    if (indexType.getElementType().isUnsignedInteger()) {
      index = given = kernel.create<arith::IndexCastUIOp>(kernel.getIndexType(), given);
    } else {
      given = kernel.create<arith::IndexCastOp>(kernel.getIndexType(), given);
      Value fromEnd = kernel.create<arith::CmpIOp>(Predicate::slt, given,
                                                   kernel.create<arith::ConstantIndexOp>(0));
      index =
          kernel.create<arith::SelectOp>(fromEnd, kernel.create<arith::AddIOp>(given, size), given);
    }
    kernel.create<tir::AssertOp>(
        kernel.create<arith::CmpIOp>(Predicate::ult, index, size),
        kernel.getStrArrayAttr({"take: index ", " is out of range for an axis of size ", ""}),
        ValueRange{given, size});

    Indices source(at.take_front(axis));
    source.push_back(index);
    llvm::append_range(source, at.drop_front(axis + indexType.getRank()));
    return kernel.read(op.getX(), source);
  });
}

void writeKernel(OperatorKernel &kernel, IotaOp) {
  kernel.computeResult([&](ValueRange at) {
    Value offset;
    for (auto [index, size] : llvm::zip(at, kernel.resultType.getShape()))
      offset = offset ? kernel.create<arith::AddIOp>(scaleBy(kernel, offset, size), index) : index;
    return kernel.create<arith::IndexCastOp>(
        kernel.getI64Type(), offset ? offset : kernel.create<arith::ConstantIndexOp>(0));
  });
}

void writeKernel(OperatorKernel &kernel, ShapeToTensorOp op) {
  for (auto [position, value] : llvm::enumerate(dimsOf(op.getShape()))) {
    Value element = kernel.create<arith::IndexCastOp>(kernel.getI64Type(), kernel.size(value));
    kernel.create<tir::StoreOp>(element, kernel.result,
                                Value(kernel.create<arith::ConstantIndexOp>(position)));
  }
}

} // namespace rx
