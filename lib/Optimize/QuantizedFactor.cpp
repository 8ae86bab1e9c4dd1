#include "lib/Optimize/QuantizedFactor.h"

namespace rx {

using namespace relax;

Value widenedBytes(Value tensor) {
  auto cast = producerOf<AstypeOp>(tensor);
  return cast && dtypeOf(cast.getX()).isInteger(8) && isFullyKnown(cast.getX().getType()) &&
                 cast.getDtype().getIntOrFloatBitWidth() > 8
             ? cast.getX()
             : Value();
}

bool isConstantWithin(Value tensor, int64_t low, int64_t high) {
  // No type of 16 bits or more rounds or wraps a byte, unless it is unsigned.
  auto keepsBytes = [](Type dtype) {
    return dtype.getIntOrFloatBitWidth() > 8 && !dtype.isUnsignedInteger();
  };
  Operation *op = yieldedFor(tensor).getDefiningOp();
  while (isa_and_nonnull<ReshapeOp>(op) ||
         (isa_and_nonnull<AstypeOp>(op) && keepsBytes(dtypeOf(op->getResult(0)))))
    op = yieldedFor(op->getOperand(0)).getDefiningOp();
  auto constant = dyn_cast_or_null<ConstantOp>(op);
  auto isWithin = [&](double x) { return x >= double(low) && x <= double(high) && x == floor(x); };
  if (auto reals = constant ? dyn_cast<DenseFPElementsAttr>(constant.getValue()) : nullptr)
    return llvm::all_of(reals, [&](const APFloat &x) { return isWithin(x.convertToDouble()); });
  auto integers = constant ? dyn_cast<DenseIntElementsAttr>(constant.getValue()) : nullptr;
  return integers && !integers.getElementType().isInteger(1) &&
         llvm::all_of(integers, [&](const APInt &x) {
           return isWithin(x.roundToDouble(!integers.getElementType().isUnsignedInteger()));
         });
}

Centered Centered::match(Value factor) {
  // The difference may be taken in integers first.
  Value inner = factor;
  if (auto cast = producerOf<AstypeOp>(factor);
      cast && dtypeOf(cast.getX()).isSignlessInteger() && producerOf<SubtractOp>(cast.getX()))
    inner = cast.getX();
  auto difference = producerOf<SubtractOp>(inner);
  Value bytes = widenedBytes(difference ? difference.getLhs() : inner);
  if (!bytes || !isFullyKnown(factor.getType()) || dimsOf(bytes) != dimsOf(factor))
    return {};
  if (!difference)
    return {bytes, {}};
  Value zero = difference.getRhs();
  if (!isSameAlong(zero, factor, {}))
    return {};
  return {bytes, isConstantWithin(zero, 0, 0) ? Value() : zero};
}

Dequantized Dequantized::match(Value factor) {
  auto product = producerOf<MultiplyOp>(factor);
  if (!product || !hasKnownShapes(product))
    return {};
  for (unsigned side : {0, 1}) {
    Centered centered = Centered::match(product->getOperand(side));
    Value scale = product->getOperand(1 - side);
    if (centered.bytes && dimsOf(centered.bytes) == dimsOf(factor) &&
        isSameAlong(scale, factor, {}))
      return {centered, scale};
  }
  return {};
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
