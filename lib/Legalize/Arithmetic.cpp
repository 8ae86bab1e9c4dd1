#include "lib/Legalize/Arithmetic.h"

#include "dialect/Relax/Operators.h"
#include "mlir/IR/Matchers.h"

namespace rx {
namespace {

unsigned bitsOf(Type type) { return type.isIndex() ? 64 : type.getIntOrFloatBitWidth(); }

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

Value truncatedRemainder(Arithmetic &a, Value x, Value y) {
  if (!a.isFloat()) {
    Value byZero = a.equal(y, a.constant(0));
    y = a.select(byZero, a.constant(1), y);
  }
  return a.apply<arith::RemFOp, arith::RemSIOp, arith::RemUIOp>(x, y);
}

Value floorDivide(Arithmetic &a, Value x, Value y) {
  if (!a.isFloat())
    return a.apply<arith::DivFOp, arith::FloorDivSIOp, arith::DivUIOp>(x, y);
  // As in NumPy: through the exact remainder, because `x / y` may round up to a whole number.
  Value zero = a.constant(0), one = a.constant(1), rest = truncatedRemainder(a, x, y);
  Value near = a.divide(a.subtract(x, rest), y);
  Value isBelow = hasOtherSign(a, rest, y);
  near = a.select(isBelow, a.subtract(near, one), near);
  Value whole = a.builder.create<math::FloorOp>(near);
  Value excess = a.subtract(near, whole);
  Value roundsUp = a.less(a.constant(0.5), excess);
  whole = a.select(roundsUp, a.add(whole, one), whole);
  // A result of zero has the sign of the quotient.
  Value quotient = a.divide(x, y), isZero = a.equal(near, zero);
  whole = a.select(isZero, a.multiply(quotient, zero), whole);
  return a.select(a.equal(y, zero), quotient, whole);
}

Value floorRemainder(Arithmetic &a, Value x, Value y) {
  // This is the form that sizes have, so the analyses of indices follow it.
  APInt divisor;
  if (y.getDefiningOp<tir::DimOp>() ||
      (matchPattern(y, m_ConstantInt(&divisor)) && divisor.isStrictlyPositive()))
    return a.subtract(x, a.multiply(floorDivide(a, x, y), y));
  Value rest = truncatedRemainder(a, x, y);
  if (!a.isFloat() && !a.isSigned())
    return rest;
  Value wraps = hasOtherSign(a, rest, y);
  rest = a.select(wraps, a.add(rest, y), rest);
  if (!a.isFloat())
    return rest;
  Value zero = a.constant(0), isNegative = a.less(y, zero);
  Value signedZero = a.select(isNegative, a.constant(-0.0), zero);
  return a.select(a.equal(rest, zero), signedZero, rest);
}

/// By squaring, one bit of the exponent at a time.
Value integerPower(Arithmetic &a, Value base, Value exponent) {
  ImplicitLocOpBuilder &b = a.builder;
  Value zero = a.constant(0), one = a.constant(1);
  auto loop = b.create<tir::ForOp>(b.create<arith::ConstantIndexOp>(bitsOf(a.type)),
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

Value absolute(Arithmetic &a, Value x) {
  if (a.isFloat())
    return a.builder.create<math::AbsFOp>(x);
  return a.isSigned() ? a.maximum(x, negate(a, x)) : x;
}

Value gelu(Arithmetic &a, Value x) {
  Value erf = a.builder.create<math::ErfOp>(a.multiply(x, a.constant(M_SQRT1_2)));
  Value half = a.multiply(x, a.constant(0.5));
  return a.multiply(half, a.add(erf, a.constant(1)));
}

Value power(Arithmetic &a, Value x, Value y) {
  return a.isFloat() ? a.builder.create<math::PowFOp>(x, y) : integerPower(a, x, y);
}

template <typename Op>
Value unary(Arithmetic &a, Value x) {
  return a.builder.create<Op>(x);
}

template <typename Op, typename UnsignedOp = Op>
Value binary(Arithmetic &a, Value x, Value y) {
  return a.apply<Op, Op, UnsignedOp>(x, y);
}

template <arith::CmpFPredicate ofFloats, arith::CmpIPredicate ofSigned,
          arith::CmpIPredicate ofUnsigned>
Value compare(Arithmetic &a, Value x, Value y) {
  if (a.isFloat())
    return a.builder.create<arith::CmpFOp>(ofFloats, x, y);
  return a.builder.create<arith::CmpIOp>(a.isSigned() ? ofSigned : ofUnsigned, x, y);
}

using Unary = Value (*)(Arithmetic &, Value);
using Binary = Value (*)(Arithmetic &, Value, Value);

using namespace arith;
using Float = CmpFPredicate;
using Integer = CmpIPredicate;

template <typename Function>
struct Named {
  std::string_view name;
  Function function;
};

constexpr Named<Unary> unaryOperations[] = {
    {"abs", absolute},
    {"atan", unary<math::AtanOp>},
    {"ceil", unary<math::CeilOp>},
    {"cos", unary<math::CosOp>},
    {"erf", unary<math::ErfOp>},
    {"exp", unary<math::ExpOp>},
    {"exp2", unary<math::Exp2Op>},
    {"floor", unary<math::FloorOp>},
    {"gelu", gelu},
    {"isnan", [](Arithmetic &a, Value x) { return a.notEqual(x, x); }},
    {"log", unary<math::LogOp>},
    {"log10", unary<math::Log10Op>},
    {"log1p", unary<math::Log1pOp>},
    {"log2", unary<math::Log2Op>},
    {"logical_not",
     [](Arithmetic &a, Value x) { return binary<arith::XOrIOp>(a, x, a.constant(1)); }},
    {"negative", negate},
    {"relu", [](Arithmetic &a, Value x) { return a.maximum(x, a.constant(0)); }},
    {"round", unary<math::RoundEvenOp>},
    {"rsqrt", unary<math::RsqrtOp>},
    {"sigmoid", sigmoid},
    {"sign", sign},
    {"silu", [](Arithmetic &a, Value x) { return a.multiply(x, sigmoid(a, x)); }},
    {"sin", unary<math::SinOp>},
    {"sqrt", unary<math::SqrtOp>},
    {"tan", unary<math::TanOp>},
    {"tanh", unary<math::TanhOp>},
    {"trunc", unary<math::TruncOp>},
};

constexpr Named<Binary> binaryOperations[] = {
    {"add", [](Arithmetic &a, Value x, Value y) { return a.add(x, y); }},
    {"atan2", binary<math::Atan2Op>},
    {"bitwise_and", binary<AndIOp>},
    {"bitwise_or", binary<OrIOp>},
    {"bitwise_xor", binary<XOrIOp>},
    {"divide", [](Arithmetic &a, Value x, Value y) { return a.divide(x, y); }},
    {"equal", [](Arithmetic &a, Value x, Value y) { return a.equal(x, y); }},
    {"floor_divide", floorDivide},
    {"floor_mod", floorRemainder},
    {"greater", compare<Float::OGT, Integer::sgt, Integer::ugt>},
    {"greater_equal", compare<Float::OGE, Integer::sge, Integer::uge>},
    {"left_shift", binary<ShLIOp>},
    {"less", [](Arithmetic &a, Value x, Value y) { return a.less(x, y); }},
    {"less_equal", [](Arithmetic &a, Value x, Value y) { return a.less(x, y, true); }},
    {"logical_and", binary<AndIOp>},
    {"logical_or", binary<OrIOp>},
    {"logical_xor", binary<XOrIOp>},
    {"maximum", [](Arithmetic &a, Value x, Value y) { return a.maximum(x, y); }},
    {"minimum", [](Arithmetic &a, Value x, Value y) { return a.minimum(x, y); }},
    {"mod", truncatedRemainder},
    {"multiply", [](Arithmetic &a, Value x, Value y) { return a.multiply(x, y); }},
    {"not_equal", [](Arithmetic &a, Value x, Value y) { return a.notEqual(x, y); }},
    {"power", power},
    {"right_shift", binary<ShRSIOp, ShRUIOp>},
    {"subtract", [](Arithmetic &a, Value x, Value y) { return a.subtract(x, y); }},
};

/// `count` if the table has no such name.
template <typename Function, size_t count>
constexpr size_t positionOf(std::string_view name, const Named<Function> (&table)[count]) {
  size_t position = 0;
  while (position < count && table[position].name != name)
    ++position;
  return position;
}

template <typename Op>
struct CheckDefined {
  static constexpr std::string_view name =
      std::string_view(Op::getOperationName()).substr(sizeof("relax"));
  static_assert(!Op::template hasTrait<relax::Elementwise>() ||
                    llvm::is_one_of<Op, relax::WhereOp, relax::AstypeOp, relax::BitcastOp>::value ||
                    positionOf(name, unaryOperations) < std::size(unaryOperations) ||
                    positionOf(name, binaryOperations) < std::size(binaryOperations),
                "an elementwise operator needs a row in one of the tables above");
};

template <typename... Ops>
struct CheckAllDefined : CheckDefined<Ops>... {};

template struct CheckAllDefined<
#define GET_OP_LIST
#include "dialect/Relax/Operators.cpp.inc"
    >;

} // namespace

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

Value Arithmetic::compute(StringRef operation, ValueRange operands) {
  if (size_t row = positionOf(operation, unaryOperations);
      row < std::size(unaryOperations) && operands.size() == 1)
    return unaryOperations[row].function(*this, operands[0]);
  if (size_t row = positionOf(operation, binaryOperations);
      row < std::size(binaryOperations) && operands.size() == 2)
    return binaryOperations[row].function(*this, operands[0], operands[1]);
  return nullptr;
}

Value Arithmetic::computeIn(ImplicitLocOpBuilder &builder, Type elementType, StringRef operation,
                            ValueRange operands) {
  // One op on 16-bit floats is computed in `f32` and rounded anyway. Several must round only once.
  if (!llvm::is_contained({"floor_divide", "floor_mod", "sigmoid", "silu", "gelu"}, operation))
    return Arithmetic(elementType, builder).compute(operation, operands);
  Arithmetic wide(builder, elementType);
  Value result = wide.compute(operation, llvm::map_to_vector(operands, [&](Value operand) {
                                return wide.from(operand, elementType);
                              }));
  return result ? wide.to(result, elementType) : nullptr;
}

Value Arithmetic::convert(Value value, Type sourceType, Type targetType) {
  if (sourceType == targetType)
    return value;
  Type target = tir::computeType(targetType), word = builder.getI64Type();
  if (targetType.isInteger(1)) {
    Arithmetic source(sourceType, builder);
    return source.notEqual(value, source.constant(0));
  }
  if (sourceType.isIndex())
    return convert(builder.create<arith::IndexCastOp>(word, value), word, targetType);
  if (targetType.isIndex())
    return builder.create<arith::IndexCastOp>(target, convert(value, sourceType, word));
  unsigned fromBits = sourceType.getIntOrFloatBitWidth(), toBits = target.getIntOrFloatBitWidth();
  bool fromFloat = isa<FloatType>(sourceType), toFloat = isa<FloatType>(targetType);
  if (fromFloat && fromBits == 16 && (!toFloat || toBits == 16))
    return convert(convert(value, sourceType, builder.getF32Type()), builder.getF32Type(),
                   targetType);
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
  return builder.create<arith::ConstantOp>(
      builder.getIntegerAttr(tir::computeType(type), static_cast<int64_t>(number)));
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
