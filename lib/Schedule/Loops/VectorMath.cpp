// Listed coefficients are fits, from tools/fit_vector_math.py, and the others are Taylor's. Every
// comparison is ordered so that a NaN passes through.
#include "lib/Schedule/Loops/VectorMath.h"

#include "lib/Schedule/Loops/VectorArithmetic.h"

namespace rx::schedule {
namespace {

struct Format {
  int mantissaBits, exponentBias;
  /// ln 2 in two parts, of which the first times any exponent is exact.
  double ln2High, ln2Low;
  /// Beyond these, `exp` is zero and infinite.
  double leastArgument, greatestArgument;
};
constexpr Format singles{23, 127, 0.693145751953125, 1.42860682e-6, -104, 89};
constexpr Format doubles{52, 1023, 0x1.62e42feep-1, 0x1.a39ef35793c76p-33, -746, 710};

double inverseFactorial(int n) { return n ? inverseFactorial(n - 1) / n : 1; }
double alternating(int n) { return n % 2 ? -1 : 1; }

class VectorMath : VectorArithmetic {
public:
  /// With `isRough`, doubles get just the digits that a result in `float32` needs.
  VectorMath(LoopBuilder &builder, VectorType type, bool isRough = false)
      : VectorArithmetic(builder, type), isSingle(type.getElementType().isF32()), isRough(isRough),
        format(isSingle ? singles : doubles) {}

  Value exp(Value x) {
    // An exact zero spares masked attention scores the slow path that some processors take on
    // underflow.
    Value underflows = compare(Order::OLT, x, format.leastArgument);
    // Without infinity to reach, a scaled polynomial leaves 2^n room for the subnormal numbers.
    if (isSingle && isAtMostZero(x)) {
      auto [r, shifted] = reduce(atLeast(x, format.leastArgument), format.exponentBias + 32);
      return mul(expNearZero(r, 0x1p-32), select(underflows, real(0), powerOfTwo(bitsOf(shifted))));
    }
    auto [r, shifted] =
        reduce(clamp(x, format.leastArgument, format.greatestArgument), 2 * format.exponentBias);
    return scaleInTwoSteps(expNearZero(r), shifted, underflows);
  }

  /// Of `float32`, where a result below 2^-124 may be that instead.
  Value expWithoutUnderflow(Value x) {
    auto [r, shifted] = reduce(clamp(x, -86, format.greatestArgument), format.exponentBias - 1);
    return mul(expNearZero(r, 2), powerOfTwo(bitsOf(shifted)));
  }

  Value exp2(Value x) {
    double least = format.leastArgument * M_LOG2E;
    Value bounded = clamp(x, least, format.greatestArgument * M_LOG2E);
    Value rounder = real(rounderFor(2 * format.exponentBias)), shifted = add(bounded, rounder);
    Value r = mul(sub(bounded, sub(shifted, rounder)), real(M_LN2));
    return scaleInTwoSteps(expNearZero(r), shifted, compare(Order::OLT, x, least));
  }

  Value expOfNonPositive(Value x) {
    auto [r, shifted] = reduce(x, format.exponentBias);
    return select(compare(Order::OLT, x, -87), real(0),
                  mul(expNearZero(r), powerOfTwo(bitsOf(shifted))));
  }

  Value log(Value x) {
    auto [n, rest] = splitLog(x);
    return withEndsOfLog(x, fma(n, real(format.ln2High), fma(n, real(format.ln2Low), rest)));
  }

  Value log2(Value x) {
    auto [n, rest] = splitLog(x);
    return withEndsOfLog(x, fma(rest, real(M_LOG2E), n));
  }

  /// Of `float32`. In doubles, the powers of ten come out exact.
  Value log10(Value x) {
    VectorMath wide = inDoubles();
    return narrow(wide.mul(wide.log(widen(x)), wide.real(M_LOG10E)));
  }

  Value log1p(Value x) {
    // The quotient makes up for the rounding of the sum.
    Value sum = add(x, real(1)), lost = div(sub(x, sub(sum, real(1))), sum);
    Value result = add(log(sum), select(compare(Order::UNO, lost, lost), real(0), lost));
    return select(compare(Order::OEQ, x, 0), x, result);
  }

  /// Of `float32`.
  Value pow(Value x, Value y) {
    if (APFloat constant(0.0); matchPattern(y, m_ConstantFloat(&constant))) {
      if (constant.isExactlyValue(2))
        return mul(x, x);
      if (constant.isExactlyValue(3))
        return mul(mul(x, x), x);
    }
    VectorMath wide = inDoubles();
    Value power = narrow(wide.exp(wide.mul(widen(y), wide.log(widen(abs(x))))));
    power = select(compare(Order::OEQ, abs(x), 1), real(1), power);
    auto isWhole = [&](Value z) { return compare(Order::OEQ, b.create<math::FloorOp>(z), z); };
    Value ofWhole = select(isWhole(mul(y, real(0.5))), power, withSignOf(x, power));
    Value isComplex = b.both(compare(Order::OLT, x, 0), compare(Order::OGT, x, -INFINITY));
    power = select(isWhole(y), ofWhole, select(isComplex, real(NAN), power));
    return select(compare(Order::OEQ, y, 0), real(1), power);
  }

  Value erf(Value x) {
    if (isSingle)
      return saturating(
          x, 3.92,
          {1.128379146e+00, 1.904052924e-01, 5.274855764e-02, 3.765564816e-03, 2.848812870e-04,
           2.050092176e-06},
          {1, 5.020750380e-01, 1.141086175e-01, 1.496911099e-02, 1.162522453e-03, 3.809169206e-05});
    Value size = atMost(abs(x), 6), square = mul(size, size);
    Value small = mul(size, series(square, 18, [](int k) {
                        return M_2_SQRTPI * alternating(k) * inverseFactorial(k) / (2 * k + 1);
                      }));
    // `erfc(x) * exp(x^2)`, in a variable that runs from 1 to -1 as `x` does from 1 to 6.
    Value scaled =
        polynomial(sub(div(real(9.6), add(size, real(2))), real(2.2)),
                   {2.2142954022993180e-01, 1.6189356804102464e-01, 3.8560570425189518e-02,
                    5.5888162818345201e-03, 1.9713917756596601e-04, -8.0792204014398076e-05,
                    -7.3405161106969951e-06, 1.9795594158498077e-06, 1.6348810511227670e-07,
                    -7.0042792431554287e-08, -5.4922298288243164e-10, 2.6002962122698887e-09,
                    -3.4819585811132323e-10, -4.4080575447112932e-11, 1.1365692013274193e-10,
                    -1.9123322808330784e-11, -5.6628012220914446e-11, 5.0740230730489677e-12,
                    1.3881761237586800e-11});
    Value large = sub(real(1), mul(scaled, exp(b.create<arith::NegFOp>(square))));
    return withSignOf(x, select(compare(Order::OLT, size, 1), small, large));
  }

  Value tanh(Value x) {
    if (isSingle)
      return saturating(x, 9.01,
                        {1, 1.338036208e-01, 3.494799706e-03, 2.059608781e-05, 1.333659631e-08},
                        {1, 4.671367751e-01, 2.587398369e-02, 3.284344666e-04, 7.769178418e-07});
    // From `exp(2x) - 1`, which keeps its digits near zero.
    auto [r, shifted] = reduce(mul(atMost(abs(x), 20), real(2)), format.exponentBias);
    Value scale = powerOfTwo(bitsOf(shifted));
    Value rest = mul(r, series(r, 13, [](int k) { return inverseFactorial(k + 1); }));
    Value excess = fma(scale, rest, sub(scale, real(1)));
    return withSignOf(x, div(excess, add(excess, real(2))));
  }

  Value sin(Value x) { return withLibmForLarge<math::SinOp>(x, sineAfter(x, 0)); }
  Value cos(Value x) { return withLibmForLarge<math::CosOp>(x, sineAfter(x, 0.5)); }
  Value tan(Value x) {
    return withLibmForLarge<math::TanOp>(x, div(sineAfter(x, 0), sineAfter(x, 0.5)));
  }

  Value atan(Value x) { return atan2(x, real(1)); }

  Value atan2(Value y, Value x) {
    Value isSteep = compare(Order::OGT, abs(y), abs(x));
    Value low = select(isSteep, abs(x), abs(y)), high = select(isSteep, abs(y), abs(x));
    Value ratio = select(compare(Order::OEQ, low, high), real(1), div(low, high));
    ratio = select(compare(Order::OEQ, add(low, high), 0), real(0), ratio);
    // Past an eighth of a half turn, the angle is taken from the diagonal.
    Value isFar = compare(Order::OGT, ratio, M_SQRT2 - 1);
    Value t = select(isFar, div(sub(ratio, real(1)), add(ratio, real(1))), ratio);
    Value square = mul(t, t);
    Value rest =
        series(square, isSingle ? 8 : 19, [](int k) { return -alternating(k) / (2 * k + 3); });
    Value angle = add(fma(mul(t, square), rest, t), select(isFar, real(M_PI_4), real(0)));
    angle = select(isSteep, sub(real(M_PI_2), angle), angle);
    return withSignOf(y, select(b.less(bitsOf(x), integer(0)), sub(real(M_PI), angle), angle));
  }

private:
  static bool isAtMostZero(Value x) {
    auto least = x.getDefiningOp<arith::MinimumFOp>();
    return least && matchPattern(least.getRhs(), m_AnyZeroFloat());
  }

  VectorMath inDoubles() { return {b, floats.clone(b.getF64Type()), /*isRough=*/isSingle}; }
  Value widen(Value x) { return b.create<arith::ExtFOp>(floats.clone(b.getF64Type()), x); }
  Value narrow(Value x) { return b.create<arith::TruncFOp>(floats, x); }
  Value powerOfTwo(Value biased) { return fromBits(shiftLeft(biased, format.mantissaBits)); }
  /// Adding this rounds to an integer, and leaves that plus `bias` in the low bits.
  double rounderFor(int bias) const { return std::ldexp(1.5, format.mantissaBits) + bias; }

  /// With `x = n ln 2 + r`: `r`, and a number whose low bits are `n + bias`.
  std::pair<Value, Value> reduce(Value x, int bias) {
    Value shifted = fma(x, real(M_LOG2E), real(rounderFor(bias)));
    Value n = sub(shifted, real(rounderFor(bias)));
    return {fma(n, real(-format.ln2Low), fma(n, real(-format.ln2High), x)), shifted};
  }

  /// `scale * exp(r)`, up to half of ln 2.
  Value expNearZero(Value r, double scale = 1) {
    static constexpr double fit[] = {
        1, 1, 4.999999345e-01, 1.666652069e-01, 4.166838736e-02, 8.368709832e-03, 1.381461309e-03};
    return series(r,
                  isSingle  ? 7
                  : isRough ? 9
                            : 14,
                  [&](int k) { return scale * (isSingle ? fit[k] : inverseFactorial(k)); });
  }

  /// Two factors of 2^n reach both the subnormal numbers and infinity.
  Value scaleInTwoSteps(Value x, Value shifted, Value underflows) {
    Value exponent = bitsOf(shifted), half = shiftRight(exponent, 1);
    Value last = select(underflows, real(0), powerOfTwo(b.sub(exponent, half)));
    return mul(mul(x, powerOfTwo(half)), last);
  }

  /// With `x = 2^n * m`, and `m` between sqrt(1/2) and sqrt(2): `n`, and `log(m)`.
  std::pair<Value, Value> splitLog(Value x) {
    int digits = format.mantissaBits;
    Value isSubnormal = compare(Order::OLT, x, std::ldexp(1, 1 - format.exponentBias));
    Value bits = bitsOf(isRough ? x : select(isSubnormal, mul(x, real(std::ldexp(1, digits))), x));
    Value one = bitsOf(real(1));
    Value biased = shiftRight(b.add(bits, b.sub(one, bitsOf(real(M_SQRT1_2)))), digits);
    Value f = sub(fromBits(b.sub(b.add(bits, one), shiftLeft(biased, digits))), real(1));
    Value n = sub(fromBits(b.add(biased, bitsOf(real(rounderFor(0))))),
                  real(rounderFor(format.exponentBias)));
    if (!isRough)
      n = sub(n, select(isSubnormal, real(digits), real(0)));
    if (isSingle) {
      Value rest =
          polynomial(f, {-4.999999161e-01, 3.333395022e-01, -2.500175525e-01, 1.996207211e-01,
                         -1.657050828e-01, 1.491797394e-01, -1.430752096e-01, 8.734841105e-02});
      return {n, fma(mul(f, f), rest, f)};
    }
    // Twice the inverse hyperbolic tangent of `s`, where `2s = f - s * f`.
    Value s = div(f, add(f, real(2))), square = mul(s, s);
    Value rest = series(square, isRough ? 6 : 10, [](int k) { return 2.0 / (2 * k + 3); });
    return {n, fma(s, sub(mul(square, rest), f), f)};
  }

  Value withEndsOfLog(Value x, Value result) {
    result = select(compare(Order::OEQ, x, INFINITY), x, result);
    result = select(compare(Order::OEQ, x, 0), real(-INFINITY), result);
    return select(compare(Order::ULT, x, 0), real(NAN), result);
  }

  /// With `x = (n - phase) * pi + r`: `r`, and a number whose low bits are `n`. In doubles.
  std::pair<Value, Value> reduceAngle(Value x, double phase) {
    // The first two parts of pi times any `n` are exact.
    constexpr double parts[] = {0x1.921fb544p1, 0x1.0b4611a6p-33, 0x1.3198a2e037073p-68};
    Value shifted = add(fma(x, real(M_1_PI), real(phase)), real(rounderFor(0)));
    Value turns = sub(sub(shifted, real(rounderFor(0))), real(phase));
    x = fma(turns, real(-parts[0]), x);
    if (isRough)
      return {fma(turns, real(-parts[1] - parts[2]), x), bitsOf(shifted)};
    return {fma(turns, real(-parts[2]), fma(turns, real(-parts[1]), x)), bitsOf(shifted)};
  }

  /// `sin(x + phase * pi)`. The argument is reduced in doubles, which keeps it right near zeros.
  Value sineAfter(Value x, double phase) {
    auto [r, count] = inDoubles().reduceAngle(isSingle ? widen(x) : x, phase);
    if (isSingle)
      r = narrow(r), count = b.create<arith::TruncIOp>(integers, count);
    Value square = mul(r, r);
    Value ratio = isSingle ? polynomial(square, {1, -1.666665917e-01, 8.333055695e-03,
                                                 -1.980878146e-04, 2.603871284e-06})
                           : series(square, 11, [](int k) {
                               return alternating(k) * inverseFactorial(2 * k + 1);
                             });
    // Each half turn flips the sign.
    Value sign = shiftLeft(count, floats.getElementTypeBitWidth() - 1);
    return fromBits(b.create<arith::XOrIOp>(bitsOf(clamp(mul(r, ratio), -1, 1)), sign));
  }

  template <typename MathOp>
  Value withLibmForLarge(Value x, Value approximation) {
    Value isLarge = compare(Order::OGT, abs(x), 0x1p20);
    return b
        .choose(
            b.create<vector::ReductionOp>(vector::CombiningKind::OR, isLarge), floats,
            [&] { return Values{select(isLarge, b.create<MathOp>(x), approximation)}; },
            [&] { return Values{approximation}; })
        .front();
  }

  /// An odd function that is `x * p(x^2) / q(x^2)` up to `limit`, from where it rounds to one.
  Value saturating(Value x, float limit, ArrayRef<double> p, ArrayRef<double> q) {
    // Past the limit the ratio stays as it is there, so the product outgrows one.
    Value square = atMost(mul(x, x), limit * limit);
    return clamp(div(mul(x, polynomial(square, p)), polynomial(square, q)), -1, 1);
  }

  const bool isSingle, isRough;
  const Format &format;
};

using Formula = std::function<Value(VectorMath &, ValueRange)>;

/// Whether its result is only added to one, as in a sigmoid.
bool isAddedToOne(Operation *op) {
  return llvm::all_of(op->getUsers(), [](Operation *user) {
    return isa<arith::AddFOp>(user) && llvm::any_of(user->getOperands(), [](Value term) {
             return matchPattern(term, m_OneFloat());
           });
  });
}

Formula findFormula(Operation *op, bool isDouble) {
  auto unary = [](Value (VectorMath::*function)(Value)) -> Formula {
    return [=](VectorMath &math, ValueRange x) { return (math.*function)(x[0]); };
  };
  auto binary = [](Value (VectorMath::*function)(Value, Value)) -> Formula {
    return [=](VectorMath &math, ValueRange x) { return (math.*function)(x[0], x[1]); };
  };
  using namespace math;
  if (isa<ExpOp>(op) && !isDouble && !op->use_empty() && isAddedToOne(op))
    return unary(&VectorMath::expWithoutUnderflow);
  return isa<ExpOp>(op)                  ? unary(&VectorMath::exp)
         : isa<Exp2Op>(op)               ? unary(&VectorMath::exp2)
         : isa<LogOp>(op)                ? unary(&VectorMath::log)
         : isa<Log2Op>(op)               ? unary(&VectorMath::log2)
         : isa<Log1pOp>(op)              ? unary(&VectorMath::log1p)
         : isa<ErfOp>(op)                ? unary(&VectorMath::erf)
         : isa<TanhOp>(op)               ? unary(&VectorMath::tanh)
         : isa<SinOp>(op)                ? unary(&VectorMath::sin)
         : isa<CosOp>(op)                ? unary(&VectorMath::cos)
         : isa<TanOp>(op)                ? unary(&VectorMath::tan)
         : isa<AtanOp>(op)               ? unary(&VectorMath::atan)
         : isa<Atan2Op>(op)              ? binary(&VectorMath::atan2)
         : isa<Log10Op>(op) && !isDouble ? unary(&VectorMath::log10)
         : isa<PowFOp>(op) && !isDouble  ? binary(&VectorMath::pow)
                                         : nullptr;
}

} // namespace

Value emitExpOfNonPositive(LoopBuilder &b, Value x) {
  return VectorMath(b, cast<VectorType>(x.getType())).expOfNonPositive(x);
}

Value emitVectorMath(LoopBuilder &b, Operation *op, ValueRange operands) {
  auto type = cast<VectorType>(operands.front().getType());
  Formula formula = findFormula(op, type.getElementType().isF64());
  if (!formula)
    return {};
  if (type.getElementTypeBitWidth() >= 32) {
    VectorMath math(b, type);
    return formula(math, operands);
  }
  VectorType wide = type.clone(b.getF32Type());
  VectorMath math(b, wide);
  Values widened(llvm::map_range(
      operands, [&](Value x) -> Value { return b.createOrFold<arith::ExtFOp>(wide, x); }));
  return b.create<arith::TruncFOp>(type, formula(math, widened));
}

} // namespace rx::schedule
