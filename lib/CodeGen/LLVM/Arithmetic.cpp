#include "lib/CodeGen/LLVM/Arithmetic.h"

#include "lib/CodeGen/LLVM/Emitter.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rx::codegen {
namespace {

using Builder = ImplicitLocOpBuilder;

bool isHalf(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isF16() || element.isBF16();
}

unsigned widthOf(Type type) { return getElementTypeOrSelf(type).getIntOrFloatBitWidth(); }

Value integer(Builder &b, Type type, int64_t value) {
  TypedAttr attribute = b.getIntegerAttr(getElementTypeOrSelf(type), value);
  if (auto vector = dyn_cast<VectorType>(type))
    attribute = DenseElementsAttr::get(vector, attribute);
  return b.create<arith::ConstantOp>(attribute);
}

Value isNaN(Builder &b, Value value) {
  return b.create<arith::CmpFOp>(arith::CmpFPredicate::UNO, value, value);
}

Value halfToFloat(Builder &b, Value bits, Type half) {
  Type single = withElement(half, b.getF32Type());
  if (getElementTypeOrSelf(half).isF16()) {
    Value wide = b.create<arith::ExtFOp>(single, Value(b.create<arith::BitcastOp>(half, bits)));
    // LLVM would otherwise narrow what follows to 16 bits, and then compute that lane by lane.
    return b.create<LLVM::CallIntrinsicOp>(single, "llvm.arithmetic.fence", wide).getResult(0);
  }
  Type wide = withElement(half, b.getI32Type());
  Value extended = b.create<arith::ExtUIOp>(wide, bits);
  return b.create<arith::BitcastOp>(single,
                                    b.create<arith::ShLIOp>(extended, integer(b, wide, 16)));
}

Value floatToHalf(Builder &b, Value value, Type half) {
  if (getElementTypeOrSelf(half).isF16())
    return b.create<arith::BitcastOp>(lowerType(half), b.create<arith::TruncFOp>(half, value));
  if (widthOf(value.getType()) > 32)
    value = b.create<arith::TruncFOp>(withElement(half, b.getF32Type()), value);
  // Rounds to nearest even. Adding to a NaN's bits could make it infinite, so it is only quieted.
  Type wide = withElement(half, b.getI32Type());
  auto upper = [&](Value bits) { return b.create<arith::ShRUIOp>(bits, integer(b, wide, 16)); };
  Value bits = b.create<arith::BitcastOp>(wide, value);
  Value odd = b.create<arith::AndIOp>(upper(bits), integer(b, wide, 1));
  Value rounded =
      b.create<arith::AddIOp>(bits, b.create<arith::AddIOp>(odd, integer(b, wide, 0x7fff)));
  Value quiet = b.create<arith::OrIOp>(bits, integer(b, wide, 0x400000));
  return b.create<arith::TruncIOp>(
      lowerType(half), upper(b.create<arith::SelectOp>(isNaN(b, value), quiet, rounded)));
}

Value emitConstant(Builder &b, arith::ConstantOp constant) {
  Type type = lowerType(constant.getType());
  if (type == constant.getType())
    return b.create<arith::ConstantOp>(constant.getValue());
  auto bitsOf = [](Attribute scalar) {
    auto real = dyn_cast<FloatAttr>(scalar);
    return real ? real.getValue().bitcastToAPInt() : cast<IntegerAttr>(scalar).getValue();
  };
  auto elements = dyn_cast<ElementsAttr>(constant.getValue());
  if (!elements)
    return b.create<arith::ConstantOp>(b.getIntegerAttr(type, bitsOf(constant.getValue())));
  SmallVector<APInt> lanes = llvm::map_to_vector(elements.getValues<Attribute>(), bitsOf);
  return b.create<arith::ConstantOp>(DenseElementsAttr::get(cast<VectorType>(type), lanes));
}

/// A comparison and a selection, which the hardware's own minimum and maximum match.
Value emitExtreme(Builder &b, bool greatest, Value lhs, Value rhs) {
  using Order = arith::CmpFPredicate;
  auto isNumber = [](Value value) {
    APFloat constant(0.0f);
    return matchPattern(value, m_ConstantFloat(&constant)) && !constant.isNaN();
  };
  if (isNumber(rhs))
    std::swap(lhs, rhs);
  Value wins = b.create<arith::CmpFOp>(greatest ? Order::OGT : Order::OLT, lhs, rhs);
  Value extreme = b.create<arith::SelectOp>(wins, lhs, rhs);
  if (isNumber(lhs))
    return extreme;
  if (!isa<VectorType>(lhs.getType()))
    return b.create<arith::SelectOp>(isNaN(b, lhs), lhs, extreme);
  // All ones are a NaN. LLVM would join a second selection with the first, and lose the
  // instruction.
  Type bits = withElement(lhs.getType(), b.getIntegerType(widthOf(lhs.getType())));
  Value spoiled = b.create<arith::OrIOp>(b.create<arith::BitcastOp>(bits, extreme),
                                         b.create<arith::ExtSIOp>(bits, isNaN(b, lhs)));
  return b.create<arith::BitcastOp>(lhs.getType(), spoiled);
}

/// A shift by the width or more shifts every bit out.
template <typename ShiftOp>
Value emitShift(Builder &b, Value value, Value amount) {
  Type type = value.getType();
  Value most = integer(b, type, widthOf(type) - 1);
  Value shifted = b.create<ShiftOp>(value, b.create<arith::MinUIOp>(amount, most));
  if (std::is_same_v<ShiftOp, arith::ShRSIOp>)
    return shifted;
  Value inRange = b.create<arith::CmpIOp>(Predicate::ule, amount, most);
  return b.create<arith::SelectOp>(inRange, shifted, integer(b, type, 0));
}

Value emitSaturating(Builder &b, bool isSigned, Type type, Value value) {
  unsigned width = widthOf(type);
  if (!isa<VectorType>(type) || width + !isSigned > 32) {
    StringRef intrinsic = isSigned ? "llvm.fptosi.sat" : "llvm.fptoui.sat";
    return b.create<LLVM::CallIntrinsicOp>(type, intrinsic, value).getResult(0);
  }
  // LLVM would convert lane by lane. A lane that is out of range is replaced after the conversion.
  int64_t least = isSigned ? llvm::minIntN(width) : 0;
  int64_t greatest = isSigned ? llvm::maxIntN(width) : static_cast<int64_t>(llvm::maxUIntN(width));
  Type wide = withElement(type, b.getI32Type());
  auto real = [&](int64_t bound) -> Value {
    Attribute number = b.getFloatAttr(getElementTypeOrSelf(value), static_cast<double>(bound));
    return b.create<arith::ConstantOp>(
        DenseElementsAttr::get(cast<VectorType>(value.getType()), number));
  };
  auto keepWhere = [&](arith::CmpFPredicate order, Value x, Value other) -> Value {
    return b.create<arith::SelectOp>(b.create<arith::CmpFOp>(order, x, other), x, other);
  };
  // Where the bounds are exact as floats, each is one instruction. NaN takes the first.
  if (width < cast<FloatType>(getElementTypeOrSelf(value)).getFPMantissaWidth()) {
    if (isSigned)
      value = keepWhere(arith::CmpFPredicate::ORD, value, real(0));
    value = keepWhere(arith::CmpFPredicate::OGT, value, real(least));
    value = keepWhere(arith::CmpFPredicate::OLT, value, real(greatest));
    return resizeInteger(b, b.create<arith::FPToSIOp>(wide, value), type);
  }
  Value result = b.create<arith::FPToSIOp>(wide, value);
  auto replaceWhere = [&](arith::CmpFPredicate order, int64_t bound, int64_t replacement) {
    result = b.create<arith::SelectOp>(b.create<arith::CmpFOp>(order, value, real(bound)),
                                       integer(b, wide, replacement), result);
  };
  replaceWhere(arith::CmpFPredicate::OLE, least, least);
  replaceWhere(arith::CmpFPredicate::OGE, greatest, greatest);
  replaceWhere(arith::CmpFPredicate::UNO, 0, 0);
  return resizeInteger(b, result, type);
}

Value callByLane(Emitter &b, StringRef name, ValueRange operands) {
  auto vector = dyn_cast<VectorType>(operands.front().getType());
  if (!vector)
    return b.callPlain(name, operands.front().getType(), operands);
  Values start{operands.front()};
  return b.loop(b.word(0), b.word(vector.getNumElements()), start,
                [&](Value lane, ValueRange done) {
                  Values scalars;
                  for (Value operand : operands)
                    scalars.push_back(b.create<LLVM::ExtractElementOp>(operand, lane));
                  Value result = b.callPlain(name, vector.getElementType(), scalars);
                  return Values{b.create<LLVM::InsertElementOp>(done.front(), result, lane)};
                })[0];
}

/// Emits an op whose 16-bit floats have been widened. Null if upstream's conversion of it is right.
Value emitSpecialCase(Emitter &b, Operation *op, Type type, ValueRange in) {
  auto divide = [&](Division kind) {
    return [&b, in, kind](auto) { return emitDivision(b, kind, in[0], in[1]); };
  };
  auto resizeFloat = [&](auto) -> Value {
    if (in[0].getType() == type || isHalf(op->getResult(0).getType()))
      return in[0];
    return widthOf(type) > widthOf(in[0].getType()) ? Value(b.create<arith::ExtFOp>(type, in[0]))
                                                    : b.create<arith::TruncFOp>(type, in[0]);
  };
  using namespace arith;
  using namespace math;
  return TypeSwitch<Operation *, Value>(op)
      .Case<DivSIOp>(divide(Division::Truncate))
      .Case<FloorDivSIOp>(divide(Division::Floor))
      .Case<CeilDivSIOp>(divide(Division::Ceil))
      .Case<RemSIOp>(divide(Division::Remainder))
      .Case<DivUIOp>(divide(Division::Unsigned))
      .Case<CeilDivUIOp>(divide(Division::UnsignedCeil))
      .Case<RemUIOp>(divide(Division::UnsignedRemainder))
      .Case<ShLIOp, ShRSIOp, ShRUIOp>(
          [&](auto shift) { return emitShift<decltype(shift)>(b, in[0], in[1]); })
      .Case([&](MaximumFOp) { return emitExtreme(b, true, in[0], in[1]); })
      .Case([&](MinimumFOp) { return emitExtreme(b, false, in[0], in[1]); })
      .Case([&](FPToSIOp) { return emitSaturating(b, /*isSigned=*/true, type, in[0]); })
      .Case([&](FPToUIOp) { return emitSaturating(b, /*isSigned=*/false, type, in[0]); })
      .Case<ExtFOp, TruncFOp>(resizeFloat)
      .Case([&](IndexCastOp) { return resizeInteger(b, in[0], type); })
      .Case([&](IndexCastUIOp) -> Value {
        return widthOf(type) > widthOf(in[0].getType()) ? b.create<ExtUIOp>(type, in[0])
                                                        : resizeInteger(b, in[0], type);
      })
      .Case([&](FPowIOp) { return b.create<PowFOp>(in[0], b.create<SIToFPOp>(type, in[1])); })
      .Case([&](IPowIOp) {
        Type wide = withElement(type, b.wordType);
        Values operands{resizeInteger(b, in[0], wide), resizeInteger(b, in[1], wide)};
        return resizeInteger(b, callByLane(b, "rx_integer_power", operands), type);
      })
      // LLVM has no intrinsic for these, or upstream's expansion is inaccurate.
      .Case<AcosOp, AcoshOp, AsinOp, AsinhOp, AtanOp, Atan2Op, AtanhOp, CbrtOp, CoshOp, ErfOp,
            ExpM1Op, Log1pOp, SinhOp, TanOp, TanhOp>([&](auto) {
        return callByLane(b, op->getName().stripDialect().str() + (widthOf(type) == 32 ? "f" : ""),
                          in);
      })
      .Default(Value());
}

Values cloneWith(Builder &b, Operation *op, ValueRange operands, TypeRange types) {
  Operation *clone = b.insert(op->clone());
  clone->setOperands(operands);
  for (auto [result, type] : llvm::zip(clone->getResults(), types))
    result.setType(type);
  return Values(clone->getResults());
}

} // namespace

Value toStorage(Builder &b, Value value) {
  Type stored = storageType(value.getType());
  return stored == value.getType() ? value : b.create<arith::ExtUIOp>(stored, value);
}

Value fromStorage(Builder &b, Value stored, Type lowered) {
  if (stored.getType() == lowered)
    return stored;
  return b.create<arith::CmpIOp>(Predicate::ne, stored, integer(b, stored.getType(), 0));
}

Value resizeInteger(Builder &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  return widthOf(type) > widthOf(value.getType()) ? Value(b.create<arith::ExtSIOp>(type, value))
                                                  : b.create<arith::TruncIOp>(type, value);
}

Value emitDivision(Builder &b, Division kind, Value lhs, Value rhs) {
  using namespace arith;
  Type type = lhs.getType();
  Value zero = integer(b, type, 0), one = integer(b, type, 1);
  auto compare = [&](Predicate predicate, Value x, Value y) -> Value {
    return b.create<CmpIOp>(predicate, x, y);
  };
  Value byZero = compare(Predicate::eq, rhs, zero);
  if (kind >= Division::Unsigned) {
    Value divisor = b.create<MaxUIOp>(rhs, one);
    if (kind == Division::UnsignedRemainder)
      return b.create<RemUIOp>(lhs, divisor);
    Value quotient = b.create<DivUIOp>(lhs, divisor);
    if (kind == Division::UnsignedCeil) {
      Value inexact = compare(Predicate::ne, b.create<RemUIOp>(lhs, divisor), zero);
      quotient = b.create<AddIOp>(quotient, b.create<SelectOp>(inexact, one, zero));
    }
    return b.create<SelectOp>(byZero, zero, quotient);
  }
  // For a divisor of 0 or -1, the quotient is the product.
  Value special = b.create<OrIOp>(byZero, compare(Predicate::eq, rhs, integer(b, type, -1)));
  Value divisor = b.create<SelectOp>(special, one, rhs);
  Value remainder = b.create<RemSIOp>(lhs, divisor);
  if (kind == Division::Remainder)
    return remainder;
  Value quotient = b.create<DivSIOp>(lhs, divisor);
  if (kind != Division::Truncate) {
    bool floor = kind == Division::Floor;
    Value signs = b.create<XOrIOp>(remainder, divisor);
    Value adjust = b.create<AndIOp>(compare(Predicate::ne, remainder, zero),
                                    compare(floor ? Predicate::slt : Predicate::sge, signs, zero));
    quotient = b.create<AddIOp>(quotient,
                                b.create<SelectOp>(adjust, integer(b, type, floor ? -1 : 1), zero));
  }
  return b.create<SelectOp>(special, b.create<MulIOp>(lhs, rhs), quotient);
}

static bool onlyMovesBits(Operation *op) {
  return isa<arith::SelectOp, vector::BroadcastOp, vector::SplatOp, vector::ExtractOp,
             vector::InsertOp, vector::ExtractElementOp, vector::InsertElementOp, vector::ShuffleOp,
             vector::BitCastOp>(op);
}

bool isArithmetic(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<IntegerAttr, FloatAttr, DenseElementsAttr>(constant.getValue());
  if (auto truncation = dyn_cast<arith::TruncFOp>(op))
    return truncation.getRoundingmode().value_or(arith::RoundingMode::to_nearest_even) ==
           arith::RoundingMode::to_nearest_even;
  return isa_and_nonnull<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
         onlyMovesBits(op) || isa<vector::FMAOp, vector::ReductionOp>(op);
}

Values emitArithmetic(Emitter &b, Operation *op, ValueRange operands) {
  SmallVector<Type> types = llvm::map_to_vector(op->getResultTypes(), lowerType);
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return {emitConstant(b, constant)};
  if (isa<arith::BitcastOp>(op))
    return types[0] == operands[0].getType() ? Values(operands) : cloneWith(b, op, operands, types);
  if (isa<vector::BroadcastOp>(op) && !isa<VectorType>(operands[0].getType()))
    return {b.create<vector::SplatOp>(types[0], operands[0])};
  if (onlyMovesBits(op))
    return cloneWith(b, op, operands, types);

  Values widened;
  for (auto [value, type] : llvm::zip(operands, op->getOperandTypes()))
    widened.push_back(isHalf(type) ? halfToFloat(b, value, type) : value);
  Type result = op->getResult(0).getType();
  if (isHalf(result))
    types[0] = withElement(result, b.getF32Type());
  Value special = emitSpecialCase(b, op, types[0], widened);
  Values results = special ? Values{special} : cloneWith(b, op, widened, types);
  if (isHalf(result))
    results[0] = floatToHalf(b, results[0], result);
  return results;
}

} // namespace rx::codegen
