// The coefficients are minimax fits, from tools/fit_vector_math.py. Every comparison is ordered so
// that a NaN passes through.
#include "lib/Schedule/Loops/VectorMath.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rx::schedule {
namespace {

using Order = arith::CmpFPredicate;

// ln 2 in two parts, of which the first times any exponent is exact.
constexpr float ln2High = 0.693145751953125f, ln2Low = 1.42860682e-6f;
constexpr int mantissaBits = 23, exponentBias = 127;

class VectorMath {
public:
  VectorMath(LoopBuilder &builder, VectorType shape)
      : b(builder), floats(shape.clone(b.getF32Type())), integers(shape.clone(b.getI32Type())) {}

  Value exp(Value x) {
    // An exact zero spares masked attention scores the slow path that some processors take on
    // underflow.
    Value underflows = compare(Order::OLT, x, -104);
    auto powerOfTwo = [&](Value biased) {
      return fromBits(b.create<arith::ShLIOp>(biased, integer(mantissaBits)));
    };
    // Without infinity to reach, a scaled polynomial leaves 2^n room for the subnormal numbers.
    if (isAtMostZero(x)) {
      auto [power, shifted] =
          splitExp(b.create<arith::MaximumFOp>(x, real(-104)), 0x1p-32f, exponentBias + 32);
      return mul(power, select(underflows, real(0), powerOfTwo(bitsOf(shifted))));
    }
    // Two factors of 2^n reach both the subnormal numbers and infinity.
    auto [power, shifted] = splitExp(clamp(x, -104, 89), 1, 2 * exponentBias);
    Value exponent = bitsOf(shifted), half = b.create<arith::ShRUIOp>(exponent, integer(1));
    Value last = select(underflows, real(0), powerOfTwo(b.sub(exponent, half)));
    return mul(mul(power, powerOfTwo(half)), last);
  }

  Value expOfNonPositive(Value x) {
    auto [power, shifted] = splitExp(x, 1, exponentBias);
    Value scale = fromBits(b.create<arith::ShLIOp>(bitsOf(shifted), integer(mantissaBits)));
    return select(compare(Order::OLT, x, -87), real(0), mul(power, scale));
  }

  Value log(Value x) {
    Value isSubnormal = compare(Order::OLT, x, 0x1p-126f);
    Value bits = bitsOf(select(isSubnormal, mul(x, real(0x1p23f)), x));
    // x = 2^n * (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
    Value exponent = b.create<arith::ShRSIOp>(
        b.sub(bits, integer(llvm::bit_cast<int32_t>(float(M_SQRT1_2)))), integer(mantissaBits));
    Value mantissa =
        fromBits(b.sub(bits, b.create<arith::ShLIOp>(exponent, integer(mantissaBits))));
    Value f = b.create<arith::SubFOp>(mantissa, real(1));
    Value n = b.create<arith::SubFOp>(b.create<arith::SIToFPOp>(floats, exponent),
                                      select(isSubnormal, real(23), real(0)));
    Value series =
        polynomial(f, {-4.999999161e-01, 3.333395022e-01, -2.500175525e-01, 1.996207211e-01,
                       -1.657050828e-01, 1.491797394e-01, -1.430752096e-01, 8.734841105e-02});
    Value result = fma(n, real(ln2High), fma(n, real(ln2Low), fma(mul(f, f), series, f)));
    result = select(compare(Order::OEQ, x, INFINITY), x, result);
    result = select(compare(Order::OEQ, x, 0), real(-INFINITY), result);
    return select(compare(Order::ULT, x, 0), real(NAN), result);
  }

  Value erf(Value x) {
    return saturating(
        x, 3.92,
        {1.128379146e+00, 1.904052924e-01, 5.274855764e-02, 3.765564816e-03, 2.848812870e-04,
         2.050092176e-06},
        {1, 5.020750380e-01, 1.141086175e-01, 1.496911099e-02, 1.162522453e-03, 3.809169206e-05});
  }

  Value tanh(Value x) {
    return saturating(x, 9.01,
                      {1, 1.338036208e-01, 3.494799706e-03, 2.059608781e-05, 1.333659631e-08},
                      {1, 4.671367751e-01, 2.587398369e-02, 3.284344666e-04, 7.769178418e-07});
  }

  Value sin(Value x) { return withLibmForLarge<math::SinOp>(x, sineAfter(x, 0)); }
  Value cos(Value x) { return withLibmForLarge<math::CosOp>(x, sineAfter(x, 0.5)); }

private:
  static bool isAtMostZero(Value x) {
    auto least = x.getDefiningOp<arith::MinimumFOp>();
    return least && matchPattern(least.getRhs(), m_AnyZeroFloat());
  }

  /// With `exp(x) = 2^n * y`: `scale * y`, and a number whose low bits are `n + bias`.
  std::pair<Value, Value> splitExp(Value x, float scale, int bias) {
    // Adding this rounds to an integer, and leaves that in the low bits.
    float rounder = 0x1.8p23f + static_cast<float>(bias);
    Value shifted = fma(x, real(M_LOG2E), real(rounder));
    Value n = b.create<arith::SubFOp>(shifted, real(rounder));
    Value r = fma(n, real(-ln2Low), fma(n, real(-ln2High), x));
    SmallVector<float> series{
        1, 1, 4.999999345e-01, 1.666652069e-01, 4.166838736e-02, 8.368709832e-03, 1.381461309e-03};
    for (float &coefficient : series)
      coefficient *= scale;
    return {polynomial(r, series), shifted};
  }

  /// `sin(x + phase * pi)`. The argument is reduced in doubles, which keeps it right near zeros.
  Value sineAfter(Value x, double phase) {
    VectorType doubles = floats.clone(b.getF64Type());
    auto wide = [&](double value) -> Value {
      return b.create<arith::ConstantOp>(DenseElementsAttr::get(doubles, value));
    };
    constexpr double rounder = 0x1.8p52, piHigh = 0x1.921fb544p1, piLow = 1.2154201013012384e-10;
    Value exact = b.create<arith::ExtFOp>(doubles, x);
    Value shifted = b.create<arith::AddFOp>(fma(exact, wide(M_1_PI), wide(phase)), wide(rounder));
    Value turns =
        b.create<arith::SubFOp>(b.create<arith::SubFOp>(shifted, wide(rounder)), wide(phase));
    Value r = b.create<arith::TruncFOp>(floats,
                                        fma(turns, wide(-piLow), fma(turns, wide(-piHigh), exact)));
    Value square = mul(r, r);
    Value sine = mul(r, polynomial(square, {1, -1.666665917e-01, 8.333055695e-03, -1.980878146e-04,
                                            2.603871284e-06}));
    // Each half turn flips the sign.
    Value count = b.create<arith::BitcastOp>(floats.clone(b.getI64Type()), shifted);
    Value sign = b.create<arith::ShLIOp>(b.create<arith::TruncIOp>(integers, count), integer(31));
    return fromBits(b.create<arith::XOrIOp>(bitsOf(clamp(sine, -1, 1)), sign));
  }

  template <typename MathOp>
  Value withLibmForLarge(Value x, Value approximation) {
    Value isLarge = compare(Order::OGT, b.create<math::AbsFOp>(x), 0x1p20f);
    return b
        .choose(
            b.create<vector::ReductionOp>(vector::CombiningKind::OR, isLarge), floats,
            [&] { return Values{select(isLarge, b.create<MathOp>(x), approximation)}; },
            [&] { return Values{approximation}; })
        .front();
  }

  /// An odd function that is `x * p(x^2) / q(x^2)` up to `limit`, from where it rounds to one.
  Value saturating(Value x, float limit, ArrayRef<float> p, ArrayRef<float> q) {
    // Past the limit the ratio stays as it is there, so the product outgrows one.
    Value square = b.create<arith::MinimumFOp>(mul(x, x), real(limit * limit));
    return clamp(b.create<arith::DivFOp>(mul(x, polynomial(square, p)), polynomial(square, q)), -1,
                 1);
  }

  Value real(float value) {
    return b.create<arith::ConstantOp>(DenseElementsAttr::get(floats, value));
  }
  Value integer(int32_t value) {
    return b.create<arith::ConstantOp>(DenseElementsAttr::get(integers, value));
  }
  Value bitsOf(Value x) { return b.create<arith::BitcastOp>(integers, x); }
  Value fromBits(Value bits) { return b.create<arith::BitcastOp>(floats, bits); }
  Value mul(Value x, Value y) { return b.create<arith::MulFOp>(x, y); }
  Value fma(Value x, Value y, Value z) { return b.create<vector::FMAOp>(x, y, z); }
  Value select(Value condition, Value x, Value y) {
    return b.create<arith::SelectOp>(condition, x, y);
  }
  Value compare(Order order, Value x, float y) {
    return b.create<arith::CmpFOp>(order, x, real(y));
  }
  Value clamp(Value x, float low, float high) {
    return b.create<arith::MinimumFOp>(b.create<arith::MaximumFOp>(x, real(low)), real(high));
  }

  /// The lowest degree comes first.
  Value polynomial(Value x, ArrayRef<float> coefficients) {
    Value result = real(coefficients.back());
    for (float coefficient : llvm::reverse(coefficients.drop_back()))
      result = fma(result, x, real(coefficient));
    return result;
  }

  LoopBuilder &b;
  VectorType floats, integers;
};

} // namespace

Value emitExpOfNonPositive(LoopBuilder &b, Value x) {
  return VectorMath(b, cast<VectorType>(x.getType())).expOfNonPositive(x);
}

Value emitVectorMath(LoopBuilder &b, Operation *op, Value x) {
  auto function = isa<math::ExpOp>(op)    ? &VectorMath::exp
                  : isa<math::LogOp>(op)  ? &VectorMath::log
                  : isa<math::ErfOp>(op)  ? &VectorMath::erf
                  : isa<math::SinOp>(op)  ? &VectorMath::sin
                  : isa<math::CosOp>(op)  ? &VectorMath::cos
                  : isa<math::TanhOp>(op) ? &VectorMath::tanh
                                          : nullptr;
  auto type = cast<VectorType>(x.getType());
  if (!function || type.getElementTypeBitWidth() > 32)
    return {};
  VectorMath math(b, type);
  if (type.getElementType().isF32())
    return (math.*function)(x);
  Value single = b.create<arith::ExtFOp>(type.clone(b.getF32Type()), x);
  return b.create<arith::TruncFOp>(type, (math.*function)(single));
}

} // namespace rx::schedule
