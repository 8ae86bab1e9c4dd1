#include "lib/Legalize/Arithmetic.h"
#include "lib/Legalize/OperatorKernel.h"

namespace rx {
namespace {

using namespace relax;

/// A small constant power of a float is a few products.
Value expandPower(Arithmetic &a, Operation *op, Value base) {
  auto power = dyn_cast<PowerOp>(op);
  auto constant = power ? dyn_cast_or_null<FloatAttr>(splatValue(power.getRhs())) : nullptr;
  double count = constant ? constant.getValueAsDouble() : 0;
  if (count != 1 && count != 2 && count != 3)
    return nullptr;
  Value product = base;
  for (int i = 1; i < static_cast<int>(count); ++i)
    product = a.multiply(product, base);
  return product;
}

} // namespace

void writeElementwise(OperatorKernel &kernel, Operation *op) {
  Type dtype = tensorType(op->getOperands().back()).getElementType();
  Type resultType = kernel.resultType.getElementType();
  kernel.computeResult([&](ValueRange at) {
    Arithmetic arithmetic(kernel, dtype);
    SmallVector<Value> x;
    for (Value operand : op->getOperands())
      x.push_back(kernel.readBroadcast(operand, at, kernel.resultType.getShape()));
    if (isa<WhereOp>(op))
      return arithmetic.select(x[0], x[1], x[2]);
    if (isa<AstypeOp>(op))
      return arithmetic.convert(x[0], dtype, resultType);
    if (isa<BitcastOp>(op))
      return kernel.createOrFold<arith::BitcastOp>(tir::computeType(resultType), x[0]);
    for (Value &value : x)
      value = arithmetic.from(value, dtype);
    Value value = expandPower(arithmetic, op, x[0]);
    if (!value)
      value = arithmetic.compute(op->getName().stripDialect(), x);
    return resultType.isInteger(1) ? value : arithmetic.to(value, resultType);
  });
}

} // namespace rx
