#include "lib/Legalize/Arithmetic.h"
#include "lib/Legalize/OperatorKernel.h"
#include "llvm/ADT/TypeSwitch.h"

namespace rx {
namespace {

using namespace relax;

Value sigmoid(Arithmetic &a, Value x) {
  Value one = a.constant(1);
  return a.divide(one,
                  a.add(one, a.builder.create<math::ExpOp>(a.builder.create<arith::NegFOp>(x))));
}

Value negate(Arithmetic &a, Value x) {
  return a.isFloat() ? a.builder.create<arith::NegFOp>(x) : a.subtract(a.constant(0), x);
}

Value sign(Arithmetic &a, Value x) {
  Value zero = a.constant(0);
  Value notPositive = a.select(a.less(x, zero), a.constant(-1), x);
  return a.select(a.less(zero, x), a.constant(1), notPositive);
}

/// Whether a remainder is not zero, and its sign is not the divisor's.
Value hasOtherSign(Arithmetic &a, Value rest, Value divisor) {
  Value zero = a.constant(0);
  Value isNegative = a.less(rest, zero);
  Value signsDiffer = a.builder.create<arith::XOrIOp>(isNegative, a.less(divisor, zero));
  return a.builder.create<arith::AndIOp>(signsDiffer, a.notEqual(rest, zero));
}

Value remainder(Arithmetic &a, Value x, Value y, bool divisorsSign) {
  if (!a.isFloat()) {
    Value byZero = a.equal(y, a.constant(0));
    y = a.select(byZero, a.constant(1), y);
  }
  Value rest = a.apply<arith::RemFOp, arith::RemSIOp, arith::RemUIOp>(x, y);
  if (!divisorsSign)
    return rest;
  Value wraps = hasOtherSign(a, rest, y);
  return a.select(wraps, a.add(rest, y), rest);
}

Value floorDivide(Arithmetic &a, Value x, Value y) {
  if (!a.isFloat())
    return a.apply<arith::DivFOp, arith::FloorDivSIOp, arith::DivUIOp>(x, y);
  // Through the exact remainder, because `x / y` may round up to a whole number.
  Value rest = a.builder.create<arith::RemFOp>(x, y);
  Value whole = a.builder.create<math::RoundEvenOp>(a.divide(a.subtract(x, rest), y));
  Value isBelow = hasOtherSign(a, rest, y);
  Value floored = a.select(isBelow, a.subtract(whole, a.constant(1)), whole);
  Value byZero = a.equal(y, a.constant(0));
  return a.select(byZero, a.divide(x, y), floored);
}

/// By squaring, one bit of the exponent at a time.
Value integerPower(Arithmetic &a, Value base, Value exponent) {
  ImplicitLocOpBuilder &b = a.builder;
  Value zero = a.constant(0), one = a.constant(1);
  auto loop = b.create<tir::ForOp>(b.create<arith::ConstantIndexOp>(a.type.getIntOrFloatBitWidth()),
                                   ValueRange{one, base, exponent});
  b.setInsertionPointToStart(loop.getBody());
  Value product = loop.getCarried()[0], square = loop.getCarried()[1], bits = loop.getCarried()[2];
  Value isOdd = a.equal(b.create<arith::AndIOp>(bits, one), one);
  b.create<tir::YieldOp>(ValueRange{a.select(isOdd, a.multiply(product, square), product),
                                    a.multiply(square, square),
                                    b.create<arith::ShRUIOp>(bits, one)});
  b.setInsertionPointAfter(loop);
  if (!a.isSigned())
    return loop.getResult(0);
  // A negative power truncates to zero, but for the bases 1 and -1, which the loop gets right.
  Value isOne = a.equal(base, one);
  Value isUnit = b.create<arith::OrIOp>(isOne, a.equal(base, a.constant(-1)));
  Value inverse = a.select(isUnit, loop.getResult(0), zero);
  return a.select(a.less(exponent, zero), inverse, loop.getResult(0));
}

Value power(Arithmetic &a, PowerOp op, Value base, Value exponent) {
  if (!a.isFloat())
    return integerPower(a, base, exponent);
  auto constant = dyn_cast_or_null<FloatAttr>(splatValue(op.getRhs()));
  double count = constant ? constant.getValueAsDouble() : 0;
  if (count != 1 && count != 2 && count != 3)
    return a.builder.create<math::PowFOp>(base, exponent);
  Value product = base;
  for (int i = 1; i < static_cast<int>(count); ++i)
    product = a.multiply(product, base);
  return product;
}

Value compute(Operation *op, Arithmetic &a, ArrayRef<Value> operands) {
  ImplicitLocOpBuilder &b = a.builder;
  Value x = operands.front(), y = operands.back();
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](AbsOp) {
        return a.isFloat()    ? b.create<math::AbsFOp>(x)
               : a.isSigned() ? a.maximum(x, negate(a, x))
                              : x;
      })
      .Case([&](NegativeOp) { return negate(a, x); })
      .Case([&](SignOp) { return sign(a, x); })
      .Case([&](ReluOp) { return a.maximum(x, a.constant(0)); })
      .Case([&](ExpOp) { return b.create<math::ExpOp>(x); })
      .Case([&](LogOp) { return b.create<math::LogOp>(x); })
      .Case([&](SqrtOp) { return b.create<math::SqrtOp>(x); })
      .Case([&](RsqrtOp) { return b.create<math::RsqrtOp>(x); })
      .Case([&](SinOp) { return b.create<math::SinOp>(x); })
      .Case([&](CosOp) { return b.create<math::CosOp>(x); })
      .Case([&](TanhOp) { return b.create<math::TanhOp>(x); })
      .Case([&](ErfOp) { return b.create<math::ErfOp>(x); })
      .Case([&](SigmoidOp) { return sigmoid(a, x); })
      .Case([&](SiluOp) { return a.multiply(x, sigmoid(a, x)); })
      .Case([&](GeluOp) {
        Value erf = b.create<math::ErfOp>(a.multiply(x, a.constant(M_SQRT1_2)));
        Value half = a.multiply(x, a.constant(0.5));
        return a.multiply(half, a.add(erf, a.constant(1)));
      })
      .Case([&](FloorOp) { return b.create<math::FloorOp>(x); })
      .Case([&](CeilOp) { return b.create<math::CeilOp>(x); })
      .Case([&](RoundOp) { return b.create<math::RoundEvenOp>(x); })
      .Case([&](IsNanOp) { return a.notEqual(x, x); })
      .Case([&](LogicalNotOp) { return b.create<arith::XOrIOp>(x, a.constant(1)); })
      .Case([&](AddOp) { return a.add(x, y); })
      .Case([&](SubtractOp) { return a.subtract(x, y); })
      .Case([&](MultiplyOp) { return a.multiply(x, y); })
      .Case([&](DivideOp) { return a.divide(x, y); })
      .Case([&](ModOp) { return remainder(a, x, y, false); })
      .Case([&](FloorDivideOp) { return floorDivide(a, x, y); })
      .Case([&](FloorModOp) { return remainder(a, x, y, true); })
      .Case([&](PowerOp pow) { return power(a, pow, x, y); })
      .Case([&](MaximumOp) { return a.maximum(x, y); })
      .Case([&](MinimumOp) { return a.minimum(x, y); })
      .Case([&](EqualOp) { return a.equal(x, y); })
      .Case([&](NotEqualOp) { return a.notEqual(x, y); })
      .Case([&](LessOp) { return a.less(x, y); })
      .Case([&](LessEqualOp) { return a.less(x, y, true); })
      .Case([&](GreaterOp) { return a.less(y, x); })
      .Case([&](GreaterEqualOp) { return a.less(y, x, true); })
      .Case([&](Atan2Op) { return b.create<math::Atan2Op>(x, y); })
      .Case([&](LeftShiftOp) { return b.create<arith::ShLIOp>(x, y); })
      .Case([&](RightShiftOp) {
        return a.apply<arith::ShRSIOp, arith::ShRSIOp, arith::ShRUIOp>(x, y);
      })
      .Case<LogicalAndOp, BitwiseAndOp>([&](auto) { return b.create<arith::AndIOp>(x, y); })
      .Case<LogicalOrOp, BitwiseOrOp>([&](auto) { return b.create<arith::OrIOp>(x, y); })
      .Case<LogicalXorOp, BitwiseXorOp>([&](auto) { return b.create<arith::XOrIOp>(x, y); });
}

} // namespace

LogicalResult writeElementwise(OperatorKernel &kernel, Operation *op) {
  if (!op->hasTrait<Elementwise>())
    return failure();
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
    Value value = compute(op, arithmetic, x);
    return resultType.isInteger(1) ? value : arithmetic.to(value, resultType);
  });
  return success();
}

} // namespace rx
