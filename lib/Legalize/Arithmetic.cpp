#include "lib/Legalize/Arithmetic.h"

namespace rx {

Arithmetic::Arithmetic(ImplicitLocOpBuilder &builder, Type elementType)
    : builder(builder),
      type(elementType.isF16() || elementType.isBF16() ? builder.getF32Type() : elementType) {}

Arithmetic Arithmetic::forProducts(ImplicitLocOpBuilder &builder, Type factorType,
                                   Type resultType) {
  auto capacity = [](Type type) {
    return std::pair(isa<FloatType>(type), type.getIntOrFloatBitWidth());
  };
  return {builder, capacity(resultType) > capacity(factorType) ? resultType : factorType};
}

Value Arithmetic::convert(Value value, Type sourceType, Type targetType) {
  if (sourceType == targetType)
    return value;
  Type target = tir::computeType(targetType);
  unsigned fromBits = sourceType.getIntOrFloatBitWidth(), toBits = target.getIntOrFloatBitWidth();
  bool fromFloat = isa<FloatType>(sourceType), toFloat = isa<FloatType>(targetType);
  if (fromFloat && fromBits == 16 && !targetType.isF32())
    return convert(convert(value, sourceType, builder.getF32Type()), builder.getF32Type(),
                   targetType);
  if (targetType.isInteger(1)) {
    Arithmetic source(builder, sourceType);
    return source.notEqual(value, source.constant(0));
  }
  if (fromFloat && toFloat)
    return toBits > fromBits ? Value(builder.create<arith::ExtFOp>(target, value))
                             : builder.create<arith::TruncFOp>(target, value);
  if (fromFloat)
    return isSigned(targetType) ? Value(builder.create<arith::FPToSIOp>(target, value))
                                : builder.create<arith::FPToUIOp>(target, value);
  if (toFloat)
    return isSigned(sourceType) ? Value(builder.create<arith::SIToFPOp>(target, value))
                                : builder.create<arith::UIToFPOp>(target, value);
  if (toBits <= fromBits)
    return toBits == fromBits ? value : builder.create<arith::TruncIOp>(target, value);
  return isSigned(sourceType) ? Value(builder.create<arith::ExtSIOp>(target, value))
                              : builder.create<arith::ExtUIOp>(target, value);
}

Value Arithmetic::constant(double number) {
  if (isFloat())
    return builder.create<arith::ConstantOp>(builder.getFloatAttr(type, number));
  return builder.create<arith::ConstantIntOp>(static_cast<int64_t>(number), tir::computeType(type));
}

Value Arithmetic::limit(bool greatest) {
  if (isFloat())
    return constant(greatest ? INFINITY : -INFINITY);
  unsigned bits = type.getIntOrFloatBitWidth();
  APInt value = isSigned() ? APInt::getSignedMaxValue(bits) : APInt::getMaxValue(bits);
  return builder.create<arith::ConstantOp>(
      IntegerAttr::get(tir::computeType(type), greatest ? value : ~value));
}

Value Arithmetic::less(Value a, Value b, bool orEqual) {
  using Float = arith::CmpFPredicate;
  using Integer = arith::CmpIPredicate;
  if (isFloat())
    return builder.create<arith::CmpFOp>(orEqual ? Float::OLE : Float::OLT, a, b);
  if (isSigned())
    return builder.create<arith::CmpIOp>(orEqual ? Integer::sle : Integer::slt, a, b);
  return builder.create<arith::CmpIOp>(orEqual ? Integer::ule : Integer::ult, a, b);
}

Value Arithmetic::equal(Value a, Value b) {
  return isFloat() ? Value(builder.create<arith::CmpFOp>(arith::CmpFPredicate::OEQ, a, b))
                   : builder.create<arith::CmpIOp>(arith::CmpIPredicate::eq, a, b);
}

Value Arithmetic::notEqual(Value a, Value b) {
  return isFloat() ? Value(builder.create<arith::CmpFOp>(arith::CmpFPredicate::UNE, a, b))
                   : builder.create<arith::CmpIOp>(arith::CmpIPredicate::ne, a, b);
}

} // namespace rx
