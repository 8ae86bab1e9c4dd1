#include "lib/CodeGen/SPIRV/Scalars.h"

#include "lib/CodeGen/Types/Types.h"

#include <cmath>

namespace rx::vulkan {
namespace {

using codegen::Division;

bool isHalf(Type type) { return type.isF16() || type.isBF16(); }
unsigned widthOf(Id value) { return value.type.getIntOrFloatBitWidth(); }

struct Scalars {
  Spirv &b;

  Id isNaN(Id x) { return b.op(Code::OpIsNan, b.i1, x); }
  Id less(Id x, double bound) { return b.test(Code::OpFOrdLessThan, x, b.like(x, bound)); }
  Id equals(Id x, double value) {
    return b.test(isa<FloatType>(x.type) ? Code::OpFOrdEqual : Code::OpIEqual, x, b.like(x, value));
  }
  Id with(Code code, Id x, double value) { return b.op(code, {x, b.like(x, value)}); }
  Id from(double value, Id x) { return b.op(Code::OpFSub, {b.like(x, value), x}); }
  Id abs(Id x) { return b.glsl(Glsl::FAbs, x); }
  Id nan(Id x) { return b.like(x, NAN); }

  Id polynomial(Id x, ArrayRef<double> descending) {
    Id sum = b.like(x, descending.front());
    for (double coefficient : descending.drop_front())
      sum = b.add(b.multiply(sum, x), b.like(x, coefficient));
    return sum;
  }

  Id copySign(Id x, Id sign) {
    Type bits = x.type.isF64() ? b.i64 : b.i32;
    Id top = b.op(Code::OpBitwiseAnd,
                  {b.bitcast(sign, bits), b.integer(bits, 1ULL << (widthOf(x) - 1))});
    return b.bitcast(b.op(Code::OpBitwiseOr, {b.bitcast(abs(x), bits), top}), x.type);
  }

  Id widen(Id bits, Type half) {
    if (half.isF16())
      return b.unpackHalf(bits);
    return b.bitcast(with(Code::OpShiftLeftLogical, b.resize(bits, b.i32), 16), b.f32);
  }

  /// In integers where Vulkan's own conversions may round either way.
  Id narrow(Id x, Type half) {
    if (half.isF16() && b.roundsHalves && x.type == b.f32)
      return b.packHalf(x);
    auto dropBits = [&](Id bits, int count) {
      Id odd = with(Code::OpBitwiseAnd, with(Code::OpShiftRightLogical, bits, count), 1);
      return with(Code::OpShiftRightLogical,
                  with(Code::OpIAdd, b.add(bits, odd), (1 << (count - 1)) - 1), count);
    };
    Id bits = b.bitcast(x, b.i32);
    if (half.isBF16())
      return b.resize(b.select(isNaN(x), b.u32(0x7fc0), dropBits(bits, 16)), b.i16);
    Id size = abs(x), rebiased = with(Code::OpISub, b.bitcast(size, b.i32), (127 - 15) << 23);
    Id subnormal =
        b.op(Code::OpConvertFToU, b.i32, b.glsl(Glsl::RoundEven, with(Code::OpFMul, size, 0x1p24)));
    Id result = b.select(less(size, 0x1p-14), subnormal, dropBits(rebiased, 13));
    result = b.select(isNaN(x), b.u32(0x7e00), b.select(less(size, 65536), result, b.u32(0x7c00)));
    Id sign = with(Code::OpBitwiseAnd, with(Code::OpShiftRightLogical, bits, 16), 0x8000);
    return b.resize(b.op(Code::OpBitwiseOr, {result, sign}), b.i16);
  }

  Id divide(Division kind, Id x, Id y) {
    Id zero = b.like(x, 0), one = b.like(x, 1), byZero = equals(y, 0);
    bool isUnsigned = kind >= Division::Unsigned;
    Id special = isUnsigned ? byZero : b.test(Code::OpLogicalOr, byZero, equals(y, -1));
    Id divisor = b.select(special, one, y);
    Id quotient = b.op(isUnsigned ? Code::OpUDiv : Code::OpSDiv, {x, divisor});
    // Vulkan leaves the remainder of negative numbers undefined.
    Id rest = b.op(Code::OpISub, {x, b.multiply(quotient, divisor)});
    if (kind == Division::Remainder || kind == Division::UnsignedRemainder)
      return rest;
    if (kind != Division::Truncate && kind != Division::Unsigned) {
      bool floor = kind == Division::Floor;
      Id adjust = b.test(Code::OpINotEqual, rest, zero);
      if (!isUnsigned)
        adjust = b.both(adjust, b.test(floor ? Code::OpSLessThan : Code::OpSGreaterThanEqual,
                                       b.op(Code::OpBitwiseXor, {rest, divisor}), zero));
      quotient = b.add(quotient, b.resize(adjust, x.type, /*isSigned=*/floor));
    }
    return b.select(special, b.multiply(x, y), quotient);
  }

  /// `x - y * z` without rounding, where that nearly cancels. A driver need not fuse an `fma`, so
  /// the factors are cut into halves whose products are exact.
  Id residual(Id x, Id y, Id z) {
    Type bits = x.type.isF64() ? b.i64 : b.i32;
    Id mask = b.integer(bits, ~0ULL << (x.type.isF64() ? 27 : 12));
    auto cut = [&](Id whole) {
      Id high = b.bitcast(b.op(Code::OpBitwiseAnd, {b.bitcast(whole, bits), mask}), x.type);
      return std::array{high, b.keepExact(b.op(Code::OpFSub, {whole, high}))};
    };
    std::array<Id, 2> right = cut(z);
    for (Id left : cut(y))
      for (Id part : right)
        x = b.keepExact(b.glsl(Glsl::Fma, {b.op(Code::OpFNegate, left), part, x}));
    return x;
  }

  /// One step of Newton's method, unless the residual could have underflowed or is not finite.
  Id refine(Id guess, Id x, Id rest, Id slope) {
    Id better = b.keepExact(b.add(guess, b.op(Code::OpFDiv, {rest, slope})));
    Id isSound = b.both(less(abs(better), INFINITY),
                        b.test(Code::OpFOrdGreaterThan, abs(x), b.like(x, 0x1p-78)));
    return b.select(b.both(isSound, b.test(Code::OpFOrdNotEqual, guess, b.like(x, 0))), better,
                    guess);
  }

  /// A driver's may be off by 2.5 ulp, so that `floor(123 / 41)` is 2.
  Id quotient(Id x, Id y) {
    Id guess = b.keepExact(b.op(Code::OpFDiv, {x, y}));
    return refine(guess, x, residual(x, guess, y), y);
  }

  Id root(Id x) {
    Id guess = b.keepExact(b.glsl(Glsl::Sqrt, x));
    return b.select(less(x, 0), nan(x),
                    refine(guess, x, residual(x, guess, guess), b.add(guess, guess)));
  }

  /// A driver's need only be within 2^-11, and that only up to pi.
  Id sine(Id x, int quarterTurns) {
    Id turns = b.glsl(Glsl::RoundEven, with(Code::OpFMul, x, M_2_PI)), rest = x;
    // Pi / 2, in pieces whose products with up to 2^16 turns are exact.
    for (double piece : {0x1.92p0, 0x1.fcp-12, -0x1.58p-21, 0x1.10b46p-30})
      rest = b.keepExact(b.glsl(Glsl::Fma, {turns, b.like(x, -piece), rest}));
    Id square = b.multiply(rest, rest);
    Id odd =
        b.multiply(rest, polynomial(square, {1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6, 1}));
    Id even = polynomial(square, {-1.0 / 3628800, 1.0 / 40320, -1.0 / 720, 1.0 / 24, -0.5, 1});
    Id quarter = with(Code::OpIAdd, b.op(Code::OpConvertFToS, b.i32, turns), quarterTurns);
    auto lacks = [&](int bit) { return equals(with(Code::OpBitwiseAnd, quarter, bit), 0); };
    Id size = b.select(lacks(1), odd, even);
    Id result = b.select(lacks(2), size, b.op(Code::OpFNegate, size));
    Id far =
        b.select(less(abs(x), INFINITY), b.glsl(quarterTurns ? Glsl::Cos : Glsl::Sin, x), nan(x));
    result = b.select(less(abs(x), 0x1p22), result, far);
    return quarterTurns ? result : b.select(equals(x, 0), x, result);
  }

  Id shift(Code code, Id x, Id amount) {
    Id shifted = b.op(code, {x, b.glsl(Glsl::UMin, {amount, b.like(x, widthOf(x) - 1)})});
    return code == Code::OpShiftRightArithmetic
               ? shifted
               : b.select(b.below(amount, b.like(x, widthOf(x))), shifted, b.like(x, 0));
  }

  Id saturate(Id x, Type type, bool isSigned) {
    if (type == b.i1)
      return {};
    int width = static_cast<int>(type.getIntOrFloatBitWidth());
    double limit = std::ldexp(1, width - isSigned);
    Id result = b.op(isSigned ? Code::OpConvertFToS : Code::OpConvertFToU, type, x);
    result = b.select(less(x, limit), result, b.integer(type, llvm::maxUIntN(width - isSigned)));
    result = b.select(less(x, isSigned ? -limit : 0),
                      b.integer(type, isSigned ? llvm::minIntN(width) : 0), result);
    return b.select(isNaN(x), b.integer(type, 0), result);
  }

  /// `kept` says whether a NaN wins or loses.
  Id extreme(Code order, bool kept, Id x, Id y) {
    return b.select(b.test(Code::OpLogicalOr, b.test(order, x, y), isNaN(kept ? x : y)), x, y);
  }

  Id compare(arith::CmpFPredicate predicate, Id x, Id y) {
    using P = arith::CmpFPredicate;
    static const std::map<P, Code> ordered{{P::OEQ, Code::OpFOrdEqual},
                                           {P::OGT, Code::OpFOrdGreaterThan},
                                           {P::OGE, Code::OpFOrdGreaterThanEqual},
                                           {P::OLT, Code::OpFOrdLessThan},
                                           {P::OLE, Code::OpFOrdLessThanEqual},
                                           {P::ONE, Code::OpFOrdNotEqual},
                                           {P::UEQ, Code::OpFUnordEqual},
                                           {P::UGT, Code::OpFUnordGreaterThan},
                                           {P::UGE, Code::OpFUnordGreaterThanEqual},
                                           {P::ULT, Code::OpFUnordLessThan},
                                           {P::ULE, Code::OpFUnordLessThanEqual},
                                           {P::UNE, Code::OpFUnordNotEqual}};
    if (ordered.count(predicate))
      return b.test(ordered.at(predicate), x, y);
    if (predicate == P::AlwaysFalse || predicate == P::AlwaysTrue)
      return b.integer(b.i1, predicate == P::AlwaysTrue);
    Id unordered = b.test(Code::OpLogicalOr, isNaN(x), isNaN(y));
    return predicate == P::UNO ? unordered : b.op(Code::OpLogicalNot, unordered);
  }

  Id compare(arith::CmpIPredicate predicate, Id x, Id y) {
    // In the order of the predicates.
    static const Code codes[] = {
        Code::OpIEqual,       Code::OpINotEqual,         Code::OpSLessThan, Code::OpSLessThanEqual,
        Code::OpSGreaterThan, Code::OpSGreaterThanEqual, Code::OpULessThan, Code::OpULessThanEqual,
        Code::OpUGreaterThan, Code::OpUGreaterThanEqual};
    return b.test(codes[static_cast<int>(predicate)], x, y);
  }

  /// Vulkan defines logarithms and roots for positive numbers only.
  Id ofPositive(Glsl function, Id x, double atZero) {
    Id result = b.select(equals(x, 0), b.like(x, atZero), b.glsl(function, x));
    return b.select(less(x, 0), nan(x), result);
  }

  Id power(Id x, Id y) {
    auto isWhole = [&](Id value) {
      return b.test(Code::OpFOrdEqual, b.glsl(Glsl::Floor, value), value);
    };
    Id size = b.select(equals(x, 0), b.select(less(y, 0), b.like(x, INFINITY), b.like(x, 0)),
                       b.glsl(Glsl::Pow, {abs(x), y}));
    size = b.select(equals(abs(x), 1), b.like(x, 1), size);
    Id whole = b.select(isWhole(with(Code::OpFMul, y, 0.5)), size, copySign(size, x));
    Id hasNoRoot = b.both(less(x, 0), less(abs(x), INFINITY));
    Id result = b.select(isWhole(y), whole, b.select(hasNoRoot, nan(x), size));
    result = b.select(b.test(Code::OpLogicalOr, isNaN(x), isNaN(y)), nan(x), result);
    result = b.select(equals(y, 2), b.multiply(x, x), b.select(equals(y, 1), x, result));
    return b.select(b.test(Code::OpLogicalOr, equals(y, 0), equals(x, 1)), b.like(x, 1), result);
  }

  /// Taylor's series near zero, where the closed forms cancel.
  Id tanh(Id x) {
    Id near = b.multiply(
        x, polynomial(b.multiply(x, x), {62.0 / 2835, -17.0 / 315, 2.0 / 15, -1.0 / 3, 1}));
    Id decay = b.glsl(Glsl::Exp, with(Code::OpFMul, abs(x), -2));
    Id far = b.op(Code::OpFDiv, {from(1, decay), with(Code::OpFAdd, decay, 1)});
    return b.select(less(abs(x), 0.25), near, copySign(far, x));
  }

  Id expm1(Id x) {
    Id near = b.multiply(x, polynomial(x, {1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1}));
    return b.select(less(abs(x), 0.25), near, with(Code::OpFSub, b.glsl(Glsl::Exp, x), 1));
  }

  Id seriesOfLog1p(Id x) {
    Id ratio = b.op(Code::OpFDiv, {x, with(Code::OpFAdd, x, 2)});
    return b.multiply(ratio, polynomial(b.multiply(ratio, ratio), {2.0 / 7, 2.0 / 5, 2.0 / 3, 2}));
  }

  Id log1p(Id x) {
    return b.select(less(abs(x), 0.25), seriesOfLog1p(x),
                    ofPositive(Glsl::Log, with(Code::OpFAdd, x, 1), -INFINITY));
  }

  /// Near one, a driver's has only an absolute error.
  Id log(Id x, Glsl function, double scale) {
    Id near = with(Code::OpFSub, x, 1);
    return b.select(less(abs(near), 0.25), with(Code::OpFMul, seriesOfLog1p(near), scale),
                    ofPositive(function, x, -INFINITY));
  }

  /// Away from zero, formula 7.1.26 of Abramowitz and Stegun.
  Id erf(Id x) {
    Id square = b.multiply(x, x);
    Id near = b.multiply(with(Code::OpFMul, x, M_2_SQRTPI),
                         polynomial(square, {-1.0 / 1320, 1.0 / 216, -1.0 / 42, 0.1, -1.0 / 3, 1}));
    Id t = b.op(Code::OpFDiv, {b.like(x, 1), polynomial(abs(x), {0.3275911, 1})});
    Id tail = polynomial(t, {1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0});
    Id far = from(1, b.multiply(tail, b.glsl(Glsl::Exp, b.op(Code::OpFNegate, square))));
    return b.select(less(abs(x), 0.5), near, copySign(far, x));
  }

  /// GLSL has these for `f32` only.
  Id transcendental(Operation *op, ArrayRef<Id> in) {
    using namespace math;
    Id x = in[0];
    if (x.type != b.f32)
      return {};
    return TypeSwitch<Operation *, Id>(op)
        .Case([&](ExpOp) { return b.select(isNaN(x), x, b.glsl(Glsl::Exp, x)); })
        .Case([&](Exp2Op) { return b.select(isNaN(x), x, b.glsl(Glsl::Exp2, x)); })
        .Case([&](LogOp) { return log(x, Glsl::Log, 1); })
        .Case([&](Log2Op) { return log(x, Glsl::Log2, M_LOG2E); })
        .Case([&](Log10Op) { return with(Code::OpFMul, log(x, Glsl::Log, 1), M_LOG10E); })
        .Case([&](SinOp) { return sine(x, 0); })
        .Case([&](CosOp) { return sine(x, 1); })
        .Case([&](PowFOp) { return power(x, in[1]); })
        .Case([&](FPowIOp) { return power(x, b.op(Code::OpConvertSToF, x.type, in[1])); })
        .Case([&](TanhOp) { return tanh(x); })
        .Case([&](ExpM1Op) { return expm1(x); })
        .Case([&](Log1pOp) { return log1p(x); })
        .Case([&](ErfOp) { return erf(x); })
        .Default(Id());
  }

  Id emit(Operation *op, Type type, ArrayRef<Id> in) {
    using namespace arith;
    using namespace math;
    static const llvm::StringMap<Code> plain{
        {"addi", Code::OpIAdd},          {"subi", Code::OpISub},
        {"muli", Code::OpIMul},          {"andi", Code::OpBitwiseAnd},
        {"ori", Code::OpBitwiseOr},      {"xori", Code::OpBitwiseXor},
        {"addf", Code::OpFAdd},          {"subf", Code::OpFSub},
        {"mulf", Code::OpFMul},          {"negf", Code::OpFNegate},
        {"sitofp", Code::OpConvertSToF}, {"uitofp", Code::OpConvertUToF}};
    static const llvm::StringMap<Glsl> extended{
        {"minsi", Glsl::SMin},          {"maxsi", Glsl::SMax}, {"minui", Glsl::UMin},
        {"maxui", Glsl::UMax},          {"absf", Glsl::FAbs},  {"absi", Glsl::SAbs},
        {"floor", Glsl::Floor},         {"ceil", Glsl::Ceil},  {"trunc", Glsl::Trunc},
        {"roundeven", Glsl::RoundEven}, {"fma", Glsl::Fma}};
    static const llvm::StringMap<Division> divisions{
        {"divsi", Division::Truncate},         {"floordivsi", Division::Floor},
        {"ceildivsi", Division::Ceil},         {"remsi", Division::Remainder},
        {"divui", Division::Unsigned},         {"ceildivui", Division::UnsignedCeil},
        {"remui", Division::UnsignedRemainder}};
    StringRef name = op->getName().stripDialect();
    if (plain.contains(name))
      return b.op(plain.at(name), type, in);
    if (extended.contains(name))
      return b.glsl(extended.at(name), in);
    if (divisions.contains(name))
      return divide(divisions.at(name), in[0], in[1]);
    Id x = in.front(), y = in.back();
    return TypeSwitch<Operation *, Id>(op)
        .Case<CmpIOp, CmpFOp>([&](auto test) { return compare(test.getPredicate(), x, y); })
        .Case([&](ShLIOp) { return shift(Code::OpShiftLeftLogical, x, y); })
        .Case([&](ShRUIOp) { return shift(Code::OpShiftRightLogical, x, y); })
        .Case([&](ShRSIOp) { return shift(Code::OpShiftRightArithmetic, x, y); })
        .Case([&](MaximumFOp) { return extreme(Code::OpFOrdGreaterThan, true, x, y); })
        .Case([&](MinimumFOp) { return extreme(Code::OpFOrdLessThan, true, x, y); })
        .Case([&](MaxNumFOp) { return extreme(Code::OpFOrdGreaterThan, false, x, y); })
        .Case([&](MinNumFOp) { return extreme(Code::OpFOrdLessThan, false, x, y); })
        .Case([&](FPToSIOp) { return saturate(x, type, true); })
        .Case([&](FPToUIOp) { return saturate(x, type, false); })
        .Case<ExtFOp, TruncFOp>(
            [&](auto) { return x.type == type ? x : b.op(Code::OpFConvert, type, x); })
        .Case<ExtSIOp, IndexCastOp>([&](auto) { return b.resize(x, type, true); })
        .Case<ExtUIOp, IndexCastUIOp, TruncIOp>([&](auto) { return b.resize(x, type); })
        .Case([&](CopySignOp) { return copySign(x, y); })
        .Case([&](RoundOp) {
          Id whole = b.glsl(Glsl::Trunc, x), away = b.add(whole, copySign(b.like(x, 1), x));
          return b.select(less(abs(b.op(Code::OpFSub, {x, whole})), 0.5), whole, away);
        })
        .Case([&](DivFOp) { return quotient(x, y); })
        .Case([&](SqrtOp) { return root(x); })
        .Case([&](RsqrtOp) {
          return b.select(equals(x, 0), copySign(b.like(x, INFINITY), x),
                          ofPositive(Glsl::InverseSqrt, x, 0));
        })
        .Default([&](Operation *) { return transcendental(op, in); });
  }
};

} // namespace

Id emitScalar(Spirv &b, Operation *op, ArrayRef<Id> operands) {
  if (op->getNumResults() != 1 || !isa<arith::ArithDialect, math::MathDialect>(op->getDialect()))
    return {};
  Type result = op->getResult(0).getType(), type = codegen::lowerType(result);
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    auto real = dyn_cast<FloatAttr>(constant.getValue());
    return b.integer(type, (real ? real.getValue().bitcastToAPInt()
                                 : cast<IntegerAttr>(constant.getValue()).getValue())
                               .getZExtValue());
  }
  if (isa<arith::SelectOp>(op))
    return b.select(operands[0], operands[1], operands[2]);
  if (isa<arith::BitcastOp>(op))
    return b.bitcast(operands[0], type);
  if (type == b.i1 && isa<arith::AndIOp, arith::OrIOp>(op))
    return b.op(isa<arith::AndIOp>(op) ? Code::OpLogicalAnd : Code::OpLogicalOr, operands);

  // SPIR-V has no arithmetic on bools. As 0 and -1 they keep both their orders.
  Scalars scalars{b};
  bool isUnsigned = isa<arith::ExtUIOp, arith::IndexCastUIOp, arith::UIToFPOp>(op);
  Ids widened;
  for (auto [value, declared] : llvm::zip(operands, op->getOperandTypes()))
    widened.push_back(isHalf(declared)     ? scalars.widen(value, declared)
                      : value.type == b.i1 ? b.resize(value, b.i32, !isUnsigned)
                                           : value);
  bool fromBools = type == b.i1 && operands[0].type == b.i1;
  Id value = scalars.emit(op, isHalf(result) ? b.f32 : fromBools ? b.i32 : type, widened);
  if (!value)
    return {};
  return isHalf(result) ? scalars.narrow(value, result) : fromBools ? b.resize(value, b.i1) : value;
}

} // namespace rx::vulkan
