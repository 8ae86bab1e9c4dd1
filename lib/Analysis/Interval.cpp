#include "lib/Analysis/Interval.h"

#include "lib/Analysis/Slice.h"
#include "mlir/IR/Matchers.h"

namespace rx {
namespace {

/// Bounds the time that one query takes.
constexpr int mostVisitedOps = 64;

unsigned widthOf(Value value) {
  return value.getType().isIndex() ? 64 : value.getType().getIntOrFloatBitWidth();
}

/// The positive constant `c` in `x - x / c * c`, which is how `%` is written; otherwise zero.
int64_t modulusOf(Operation *op) {
  auto difference = dyn_cast_or_null<arith::SubIOp>(op);
  auto product = difference ? difference.getRhs().getDefiningOp<arith::MulIOp>() : nullptr;
  Operation *quotient = product ? product.getLhs().getDefiningOp() : nullptr;
  APInt factor, divisor;
  bool matches = isa_and_nonnull<arith::DivUIOp, arith::FloorDivSIOp>(quotient) &&
                 quotient->getOperand(0) == difference.getLhs() &&
                 matchPattern(quotient->getOperand(1), m_ConstantInt(&divisor)) &&
                 matchPattern(product.getRhs(), m_ConstantInt(&factor)) && factor == divisor;
  return matches ? std::max<int64_t>(divisor.trySExtValue().value_or(0), 0) : 0;
}

bool isAxis(BlockArgument argument) {
  Operation *loop = argument.getOwner()->getParentOp();
  return isa<tir::BlockOp, tir::ReduceOp>(loop) &&
         argument.getOwner() == &loop->getRegion(0).front() &&
         argument.getArgNumber() + loop->getNumResults() < argument.getOwner()->getNumArguments();
}

class Bounder {
public:
  explicit Bounder(bool usesExtents) : usesExtents(usesExtents) {}

  Interval of(Value value) {
    unsigned width = std::min(widthOf(value), 64U);
    Interval whole{llvm::minIntN(width), llvm::maxIntN(width)};
    std::optional<Interval> found = budget-- > 0 ? infer(value) : std::nullopt;
    bool fits = found && found->least >= whole.least && found->greatest <= whole.greatest;
    return fits ? *found : whole;
  }

private:
  /// Of the bits as an unsigned number.
  std::optional<Interval> unsignedOf(Value value) {
    if (Interval own = of(value); own.least >= 0)
      return own;
    if (widthOf(value) < 64)
      return Interval{0, static_cast<int64_t>(llvm::maxUIntN(widthOf(value)))};
    return std::nullopt;
  }

  Interval either(Value first, Value second) {
    Interval x = of(first), y = of(second);
    return {std::min(x.least, y.least), std::max(x.greatest, y.greatest)};
  }

  std::optional<Interval> infer(Value value) {
    using namespace arith;
    Operation *op = value.getDefiningOp();
    if (APInt constant; matchPattern(value, m_ConstantInt(&constant)) && widthOf(value) <= 64)
      return Interval{constant.getSExtValue(), constant.getSExtValue()};
    if (auto axis = dyn_cast<BlockArgument>(value); axis && usesExtents && isAxis(axis))
      if (std::optional<int64_t> extent = extentOf(axis).getConstant(); extent > 0)
        return Interval{0, *extent - 1};
    if (auto branch = dyn_cast_or_null<scf::IfOp>(op)) {
      unsigned index = cast<OpResult>(value).getResultNumber();
      return either(branch.thenYield().getOperand(index), branch.elseYield().getOperand(index));
    }
    if (int64_t divisor = modulusOf(op))
      return Interval{0, divisor - 1};
    if (isa_and_nonnull<SelectOp>(op))
      return either(op->getOperand(1), op->getOperand(2));
    if (isa_and_nonnull<ExtSIOp, TruncIOp, IndexCastOp>(op))
      return of(op->getOperand(0));
    if (isa_and_nonnull<ExtUIOp, IndexCastUIOp>(op))
      return unsignedOf(op->getOperand(0));
    if (isa_and_nonnull<AndIOp, OrIOp, AddIOp, SubIOp, MulIOp, ShLIOp, ShRUIOp, ShRSIOp, DivUIOp,
                        RemUIOp, FloorDivSIOp, RemSIOp>(op))
      return inferBinary(op, op->getOperand(0), of(op->getOperand(1)));
    return std::nullopt;
  }

  std::optional<Interval> inferBinary(Operation *op, Value lhs, Interval y) {
    using namespace arith;
    std::optional<Interval> known = isa<ShRUIOp, DivUIOp>(op) ? unsignedOf(lhs) : of(lhs);
    if (isa<RemUIOp>(op) && y.least > 0)
      return Interval{0, y.greatest - 1};
    if (!known)
      return std::nullopt;
    Interval x = *known;
    if (isa<AndIOp>(op) && (x.least >= 0 || y.least >= 0))
      return Interval{
          0, std::min(x.least < 0 ? INT64_MAX : x.greatest, y.least < 0 ? INT64_MAX : y.greatest)};
    if (!llvm::all_of(std::array{x.least, x.greatest, y.least, y.greatest}, llvm::isInt<34>))
      return std::nullopt;
    if (isa<AddIOp>(op))
      return Interval{x.least + y.least, x.greatest + y.greatest};
    if (isa<SubIOp>(op))
      return Interval{x.least - y.greatest, x.greatest - y.least};
    if (x.least >= 0 && y.least >= 0 && llvm::isInt<30>(y.greatest) && isa<MulIOp>(op))
      return Interval{x.least * y.least, x.greatest * y.greatest};
    if (x.least >= 0 && y.least >= 0 && isa<OrIOp>(op))
      return Interval{0, static_cast<int64_t>(llvm::NextPowerOf2(x.greatest | y.greatest)) - 1};
    if (x.least >= 0 && y.least >= 0 && y.greatest < 16 && isa<ShLIOp>(op))
      return Interval{0, x.greatest << y.greatest};
    if (y.least >= 0 && y.least < 64 && isa<ShRUIOp, ShRSIOp>(op))
      return Interval{std::min<int64_t>(x.least >> y.least, 0),
                      std::max<int64_t>(x.greatest >> y.least, 0)};
    if (x.least >= 0 && y.least > 0 && isa<DivUIOp, FloorDivSIOp, RemSIOp>(op))
      return Interval{0, isa<RemSIOp>(op) ? y.greatest - 1 : x.greatest / y.least};
    return std::nullopt;
  }

  const bool usesExtents;
  int budget = mostVisitedOps;
};

} // namespace

Interval boundsOf(Value value) { return Bounder(/*usesExtents=*/false).of(value); }

bool isBoundedBy(Value index, sym::Expr size, bool usesExtents) {
  Interval bounds = Bounder(usesExtents).of(index);
  return bounds.least >= 0 && size.getConstant() > bounds.greatest;
}

} // namespace rx
