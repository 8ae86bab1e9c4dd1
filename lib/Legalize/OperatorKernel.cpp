#include "lib/Legalize/OperatorKernel.h"

namespace rx {

using sym::Expr;

TypedAttr splatValue(Value tensor) {
  auto constant = tensor.getDefiningOp<relax::ConstantOp>();
  auto elements = constant ? dyn_cast<SplatElementsAttr>(constant.getValue()) : nullptr;
  if (!elements || elements.empty())
    return {};
  if (isa<FloatType>(elements.getElementType()))
    return elements.getSplatValue<FloatAttr>();
  return IntegerAttr::get(tir::computeType(elements.getElementType()),
                          elements.getSplatValue<APInt>());
}

OperatorKernel::OperatorKernel(Operation *op)
    : KernelDraft(relax::originOf(op->getLoc())), resultType(relax::tensorType(op->getResult(0))),
      result(output(resultType)) {}

Value OperatorKernel::size(Expr expr) {
  if (std::optional<int64_t> constant = expr.getConstant())
    return create<arith::ConstantIndexOp>(*constant);
  return create<tir::DimOp>(expr);
}

Value OperatorKernel::read(Value tensor, ValueRange indices) {
  if (TypedAttr value = splatValue(tensor))
    return create<arith::ConstantOp>(value);
  return load(input(tensor), indices);
}

Indices OperatorKernel::broadcastIndices(ArrayRef<Expr> shape, ValueRange indices,
                                         ArrayRef<Expr> domain) {
  Indices own;
  Expr one = Expr::constant(getContext(), 1);
  for (auto [extent, index, target] :
       llvm::zip(shape, indices.take_back(shape.size()), domain.take_back(shape.size()))) {
    if (sym::provesEqual(extent, target) || sym::Prover().equal(extent, one) == sym::Truth::No)
      own.push_back(index);
    else if (extent == one)
      own.push_back(size(one - one));
    else
      own.push_back(create<arith::MinSIOp>(index, size(extent - 1)));
  }
  return own;
}

Value OperatorKernel::readBroadcast(Value tensor, ValueRange indices, ArrayRef<Expr> domain) {
  if (splatValue(tensor))
    return read(tensor, {});
  return read(tensor, broadcastIndices(relax::dimsOf(tensor), indices, domain));
}

void OperatorKernel::forEach(ArrayRef<Expr> domain, function_ref<void(ValueRange)> body) {
  auto block = create<tir::BlockOp>(domain);
  InsertionGuard guard(*this);
  setInsertionPointToStart(block.getBody());
  body(block.getAxes());
}

void OperatorKernel::computeResult(Element element) {
  forEach(resultType.getShape(),
          [&](ValueRange at) { create<tir::StoreOp>(element(at), result, at); });
}

Value OperatorKernel::computeBuffer(ArrayRef<Expr> shape, Type dtype, Element element) {
  Value buffer = create<tir::AllocOp>(tir::BufferType::get(shape, dtype));
  forEach(shape, [&](ValueRange at) { create<tir::StoreOp>(element(at), buffer, at); });
  return buffer;
}

Value OperatorKernel::reduce(ArrayRef<Expr> domain, Value initial,
                             function_ref<Value(ValueRange, Value)> step) {
  if (domain.empty())
    return step({}, initial);
  auto reduction = create<tir::ReduceOp>(domain, initial);
  InsertionGuard guard(*this);
  setInsertionPointToStart(reduction.getBody());
  create<tir::YieldOp>(step(reduction.getAxes(), reduction.getCarried()[0]));
  return reduction.getResult(0);
}

} // namespace rx
