#include "lib/Analysis/Decoding.h"
#include "lib/Analysis/Interval.h"
#include "lib/Schedule/Quantize/ScaledCode.h"

#include <numeric>

namespace rx::schedule {
namespace {

using namespace arith;

/// Takes a value apart from the outside in, and applies each op to the parts on the way back.
class Splitter {
public:
  explicit Splitter(const Formula &formula) : formula(formula), b(formula.extend()) {}

  std::optional<ScaledCode> split(Value value, bool isUnsigned = false) {
    Operation *op = value.getDefiningOp();
    if (isa_and_nonnull<ExtFOp, TruncFOp, SIToFPOp, UIToFPOp, ExtSIOp, ExtUIOp>(op) &&
        (!isUnsigned || boundsOf(value).least >= 0))
      return split(op->getOperand(0), isa<UIToFPOp, ExtUIOp>(op));
    if (isa_and_nonnull<NegFOp>(op))
      return scaled(split(op->getOperand(0)), b.real(-1));
    if (isa_and_nonnull<AddFOp, SubFOp, MulFOp, DivFOp>(op) || isExactArithmetic(op, isUnsigned))
      if (std::optional<ScaledCode> found = splitBinary(op))
        return found;
    return isa<IntegerType>(value.getType()) ? asCode(value, isUnsigned) : std::nullopt;
  }

private:
  /// Whether an integer op gives what it would in floats.
  static bool isExactArithmetic(Operation *op, bool isUnsigned) {
    if (!isa_and_nonnull<AddIOp, SubIOp, MulIOp>(op) || op->getResult(0).getType().isIndex())
      return false;
    Interval x = boundsOf(op->getOperand(0)), y = boundsOf(op->getOperand(1));
    if (!llvm::all_of(std::array{x.least, x.greatest, y.least, y.greatest}, llvm::isInt<16>))
      return false;
    unsigned width = op->getResult(0).getType().getIntOrFloatBitWidth();
    for (int64_t lhs : {x.least, x.greatest}) {
      for (int64_t rhs : {y.least, y.greatest}) {
        int64_t corner = isa<AddIOp>(op) ? lhs + rhs : isa<SubIOp>(op) ? lhs - rhs : lhs * rhs;
        if (!llvm::isIntN(width, corner) || (isUnsigned && corner < 0))
          return false;
      }
    }
    return true;
  }

  std::optional<ScaledCode> splitBinary(Operation *op) {
    for (unsigned side : {1, 0}) {
      Value steady = op->getOperand(side);
      int64_t period = findPeriod(formula.sliceOf(steady), formula.step);
      if (period % shortBlock || (isa<DivFOp>(op) && side == 0))
        continue;
      std::optional<ScaledCode> parts = split(op->getOperand(1 - side));
      if (!parts)
        return std::nullopt;
      parts->blockSteps = std::gcd(parts->blockSteps, period);
      Value other = asFloat(steady);
      if (isa<MulFOp, MulIOp, DivFOp>(op))
        return scaled(parts, isa<DivFOp>(op) ? b.over(b.real(1), other) : other);
      if (isa<SubFOp, SubIOp>(op) && side == 0)
        return shifted(*scaled(parts, b.real(-1)), other);
      return shifted(*parts, isa<SubFOp, SubIOp>(op) ? b.createOrFold<NegFOp>(other) : other);
    }
    return std::nullopt;
  }

  Value asFloat(Value value) {
    Type wanted = b.getF32Type();
    if (value.getType() == wanted)
      return value;
    if (isa<IntegerType>(value.getType()))
      return b.createOrFold<SIToFPOp>(wanted, value);
    return value.getType().isF64() ? b.createOrFold<TruncFOp>(wanted, value)
                                   : b.createOrFold<ExtFOp>(wanted, value);
  }

  std::optional<ScaledCode> scaled(std::optional<ScaledCode> parts, Value factor) {
    if (!parts)
      return parts;
    parts->scale = b.times(factor, parts->scale);
    if (parts->offset)
      parts->offset = b.times(parts->offset, factor);
    return parts;
  }

  ScaledCode shifted(ScaledCode parts, Value term) {
    if (APFloat constant(0.0F); matchPattern(parts.scale, m_OneFloat()) &&
                                matchPattern(term, m_ConstantFloat(&constant)) &&
                                constant.isFinite())
      parts.zero += constant.convertToDouble();
    else
      parts.offset = parts.offset ? b.addNumbers(parts.offset, term) : term;
    return parts;
  }

  std::optional<ScaledCode> asCode(Value value, bool isUnsigned) {
    if (value.getType().getIntOrFloatBitWidth() < 32 && isUnsigned)
      value = b.create<ExtUIOp>(b.getI32Type(), value);
    auto [least, greatest] = boundsOf(value);
    if (!llvm::isInt<24>(least) || !llvm::isInt<24>(greatest) || greatest - least > UINT8_MAX ||
        (isUnsigned && least < 0))
      return std::nullopt;
    unsigned bits = std::max<unsigned>(llvm::Log2_64_Ceil(greatest - least + 1), 1);
    return ScaledCode{b.sub(b.convertInteger(value, b.getI32Type()), b.word(least)),
                      bits > 6 ? 8 : bits,
                      static_cast<double>(least),
                      b.real(1),
                      {},
                      longBlock};
  }

  const Formula &formula;
  KernelWriter b;
};

} // namespace

std::optional<ScaledCode> findScaledCode(const Formula &formula) {
  return Splitter(formula).split(formula.element);
}

} // namespace rx::schedule
