// Rounding a matrix of floats to codes.
//
// Each column has a unit, a power of two. Each block's scale is that times a float of one byte: a
// sign, three bits of exponent and four of mantissa. Such small scales let 4-bit codes come in
// blocks of 16 for the 4.5 bits that blocks of 32 usually take, with two thirds of the squared
// error. The sign gives a block's extreme element the end of the range that has one code more.
#include "lib/Schedule/Quantize/ScaledCode.h"

namespace rx::schedule {
namespace {

using namespace arith;

/// Where the byte's seven low bits lie in a `float32`, and the exponent that they count from.
constexpr int32_t mantissaBits = 23, shift = 19, largestByte = 127,
                  leastScale = 120 << mantissaBits;
/// Below this exponent a scale could be subnormal, and the column counts as zeros.
constexpr int32_t leastUnit = 16;
/// The scales that are tried, from one below the one that just reaches the extreme element.
constexpr int64_t candidates = 4;

class Rounder {
public:
  Rounder(const Formula &formula, unsigned bits, const CallSite &site)
      : formula(formula), site(site), bits(bits), half(1 << (bits - 1)),
        blockSteps(bits < 8 ? shortBlock : longBlock) {}

  ScaledCode run() {
    Value units = findUnits(), bytes = chooseScales(units);
    KernelWriter b = formula.extend();
    Value byte = b.read(bytes, {formula.column, b.div(formula.step, b.index(blockSteps))});
    Value scale = decodeScale(b, b.convertInteger(byte, b.getI32Type()));
    Value unit = readUnit(b, units, formula.column);
    Value code = nearestCode(b, b.over(formula.element, b.times(scale, unit)));
    return {
        b.add(code, b.word(half)), bits, static_cast<double>(-half), scale, {}, blockSteps, unit};
  }

private:
  /// The exponents. That of an infinity or a NaN makes all the column's results so.
  Value findUnits() {
    KernelDraft draft(site.location);
    KernelWriter b(draft);
    sym::Dims shape = b.dims(formula.countColumns());
    Value column = b.enter(shape).front();
    Value largest =
        b.reduce(formula.countSteps(), b.word(0), [&](ValueRange step, ValueRange most) {
           Value element = formula.emit(b, formula.element, column, step.front());
           return Values{b.max(most.front(), b.magnitudeOf(element))};
         }).front();
    // With room for the candidates above.
    Value needed = b.magnitudeOf(b.times(b.fromBits(largest), b.real(1.125 / half)));
    Value exponent = b.create<ShRUIOp>(needed, b.word(mantissaBits));
    exponent = b.select(b.less(exponent, b.word(leastUnit)), b.word(0), exponent);
    b.store(b.convertInteger(exponent, b.getI8Type()), b.output(shape, b.getI8Type(), site),
            column);
    return site.call(draft, "find_units").getResult(0);
  }

  Value chooseScales(Value units) {
    KernelDraft draft(site.location);
    KernelWriter b(draft);
    sym::Dims shape =
        b.dims({formula.countColumns(), llvm::divideCeilSigned(formula.countSteps(), blockSteps)});
    Values at = b.enter(shape);
    auto elementAt = [&](Value within) {
      Value step =
          b.clampIndex(b.add(b.mul(at[1], blockSteps), within), formula.countSteps(), blockSteps);
      return formula.emit(b, formula.element, at[0], step);
    };
    // With the sign as the lowest bit, one maximum finds it too.
    Value extreme = b.reduce(blockSteps, b.word(0), [&](ValueRange step, ValueRange most) {
                       Value own = b.bitsOf(elementAt(step.front()));
                       Value rotated = b.create<OrIOp>(b.create<ShLIOp>(own, b.word(1)),
                                                       b.create<ShRUIOp>(own, b.word(31)));
                       return Values{b.create<MaxUIOp>(most.front(), rotated)};
                     }).front();
    Value unit = readUnit(b, units, at[0]);
    Value reach = b.times(b.over(b.fromBits(b.create<ShRUIOp>(extreme, b.word(1))), unit),
                          b.real(1.0 / half));
    Value below = b.create<ShRSIOp>(b.sub(b.magnitudeOf(reach), b.word(leastScale)), b.word(shift));
    Value sign = b.mul(b.sub(b.both(extreme, b.word(1)), b.word(1)), b.word(largestByte + 1));
    auto candidate = [&](int64_t above) -> Value {
      return b.add(b.min(b.max(b.add(below, b.word(above)), b.word(0)), b.word(largestByte)), sign);
    };

    Value best = candidate(1);
    // With 8 bits, what clipping costs outweighs what a finer scale gains.
    if (bits < 8) {
      Values errors = b.reduce(
          blockSteps, Values(candidates, b.real(0)), [&](ValueRange step, ValueRange sums) {
            Value element = b.times(elementAt(step.front()), b.over(b.real(1), unit));
            return Values(llvm::map_range(llvm::seq(candidates), [&](int64_t index) {
              Value scale = decodeScale(b, candidate(index - 1));
              Value code = nearestCode(b, b.times(element, b.over(b.real(1), scale)));
              Value error = b.create<SubFOp>(b.times(b.toFloat(code), scale), element);
              return b.addNumbers(sums[index], b.times(error, error));
            }));
          });
      Value least = errors[0];
      best = candidate(-1);
      for (int64_t index = 1; index < candidates; ++index) {
        Value isBetter = b.create<CmpFOp>(CmpFPredicate::OLT, errors[index], least);
        best = b.select(isBetter, candidate(index - 1), best);
        least = b.select(isBetter, errors[index], least);
      }
    }
    b.store(b.convertInteger(best, b.getI8Type()), b.output(shape, b.getI8Type(), site), at);
    return site.call(draft, "choose_scales").getResult(0);
  }

  static Value readUnit(KernelWriter &b, Value units, Value column) {
    Value exponent = b.create<ExtUIOp>(b.getI32Type(), b.read(units, column));
    return b.fromBits(b.create<ShLIOp>(exponent, b.word(mantissaBits)));
  }

  /// Of the byte, extended by its sign.
  static Value decodeScale(KernelWriter &b, Value byte) {
    Value fields =
        b.both(b.create<ShLIOp>(byte, b.word(shift)), b.word(INT32_MIN + (largestByte << shift)));
    return b.fromBits(b.create<OrIOp>(fields, b.word(leastScale)));
  }

  Value nearestCode(KernelWriter &b, Value steps) const {
    return b.min(b.max(b.round(steps), b.word(-half)), b.word(half - 1));
  }

  const Formula &formula;
  const CallSite &site;
  unsigned bits;
  int32_t half;
  int64_t blockSteps;
};

} // namespace

ScaledCode roundToCodes(const Formula &formula, unsigned bits, const CallSite &site) {
  return Rounder(formula, bits, site).run();
}

} // namespace rx::schedule
