#include "lib/Optimize/QuantizedFactor.h"

namespace rx {

using namespace relax;

Value widenedBytes(Value tensor) {
  auto cast = tensor.getDefiningOp<AstypeOp>();
  return cast && dtypeOf(cast.getX()).isInteger(8) && isFullyKnown(cast.getX().getType())
             ? cast.getX()
             : Value();
}

static bool isZero(Value tensor) {
  if (auto cast = tensor.getDefiningOp<AstypeOp>())
    tensor = cast.getX();
  auto constant = tensor.getDefiningOp<ConstantOp>();
  auto elements = constant ? dyn_cast<DenseIntElementsAttr>(constant.getValue()) : nullptr;
  return elements && llvm::all_of(elements, [](const APInt &each) { return each.isZero(); });
}

Centered Centered::match(Value factor) {
  auto difference = factor.getDefiningOp<SubtractOp>();
  Value bytes = widenedBytes(difference ? difference.getLhs() : factor);
  if (!bytes || !isFullyKnown(factor.getType()) || dimsOf(bytes) != dimsOf(factor))
    return {};
  if (!difference)
    return {bytes, {}};
  Value zero = difference.getRhs();
  if (!isSameAlong(zero, factor, {}))
    return {};
  return {bytes, isZero(zero) ? Value() : zero};
}

bool isSameAlong(Value parameter, Value factor, ArrayRef<int64_t> axes) {
  if (!parameter)
    return true;
  if (!isFullyKnown(parameter.getType()))
    return false;
  ArrayRef<sym::Expr> sizes = dimsOf(parameter), whole = dimsOf(factor);
  int64_t axis = static_cast<int64_t>(whole.size() - sizes.size());
  for (sym::Expr size : sizes) {
    if (!size.isConstant(1) && (size != whole[axis] || llvm::is_contained(axes, axis)))
      return false;
    ++axis;
  }
  return true;
}

std::array<SmallVector<int64_t>, 2> summedAxes(Operation *product) {
  int64_t first = tensorType(product->getOperand(0)).getRank();
  int64_t second = tensorType(product->getOperand(1)).getRank();
  if (isa<MatmulOp>(product))
    return {{{first - 1}, {second - 2}}};
  return {llvm::to_vector(llvm::seq(first)), llvm::to_vector(llvm::seq<int64_t>(1, second))};
}

} // namespace rx
