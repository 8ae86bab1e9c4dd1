#include "lib/CodeGen/SPIRV/IndexFacts.h"

#include "lib/Schedule/Gpu/Workgroups.h"

namespace rx::vulkan {

constexpr unsigned mostZeros = 32, deepestChain = 64;

static unsigned zerosOf(sym::Expr size) {
  if (size.getConstant())
    return std::min<unsigned>(llvm::countr_zero<uint64_t>(size.getValue()), mostZeros);
  unsigned zeros = 0;
  while (zeros < 4 && schedule::isMultipleOf(size, 2 << zeros))
    ++zeros;
  return zeros;
}

static uint64_t positiveConstant(Value value) {
  APInt constant;
  return matchPattern(value, m_ConstantInt(&constant)) && constant.isStrictlyPositive()
             ? constant.getZExtValue()
             : 0;
}

/// `c`, if the op is `x - x / c * c` with the quotient rounded down; otherwise zero.
static uint64_t findModulus(Operation *op) {
  auto product = op->getOperand(1).getDefiningOp<arith::MulIOp>();
  Operation *quotient = product ? product.getLhs().getDefiningOp() : nullptr;
  uint64_t divisor = product ? positiveConstant(product.getRhs()) : 0;
  return isa_and_nonnull<arith::FloorDivSIOp, arith::DivUIOp>(quotient) &&
                 quotient->getOperand(0) == op->getOperand(0) &&
                 positiveConstant(quotient->getOperand(1)) == divisor
             ? divisor
             : 0;
}

bool IndexFacts::isAligned(ArrayRef<sym::Expr> shape, ValueRange indices, int64_t count) {
  unsigned stride = 0;
  for (auto [size, index] : llvm::reverse(llvm::zip(shape, indices))) {
    if (stride + of(index).zeros < llvm::Log2_64(count))
      return false;
    stride += zerosOf(size);
  }
  return true;
}

IndexFacts::Facts IndexFacts::of(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Type type = value.getType();
  if (depth == deepestChain || !(type.isIndex() || type.isInteger(64) || type.isInteger(32)))
    return {};
  ++depth;
  Facts facts = derive(value);
  --depth;
  if (type.isInteger(32))
    facts.most = std::min<uint64_t>(facts.most, UINT32_MAX);
  facts.zeros = std::min(facts.zeros, mostZeros);
  return known[value] = facts;
}

IndexFacts::Facts IndexFacts::derive(Value value) {
  if (auto axis = dyn_cast<BlockArgument>(value)) {
    Operation *owner = axis.getOwner()->getParentOp();
    auto loop = dyn_cast<tir::ForOp>(owner);
    if (loop && axis == loop.getIndex()) {
      uint64_t most = loop->hasAttr(bindingAttrName) ? schedule::mostPoints : INT64_MAX;
      return {std::clamp<uint64_t>(of(loop.getExtent()).most, 1, most) - 1};
    }
    auto extents = owner->getAttrOfType<ArrayAttr>("extents");
    if (!isa<tir::BlockOp, tir::ReduceOp>(owner) || axis.getParentRegion()->getRegionNumber() ||
        axis.getArgNumber() >= extents.size())
      return {};
    int64_t extent = extentOf(axis).getConstant().value_or(schedule::mostPoints);
    return {static_cast<uint64_t>(std::max<int64_t>(extent - 1, 0))};
  }
  APInt constant;
  if (matchPattern(value, m_ConstantInt(&constant)))
    return {constant.getZExtValue(), constant.isZero() ? mostZeros : constant.countr_zero()};
  if (auto dim = value.getDefiningOp<tir::DimOp>()) {
    bool isNatural = sym::provesAtMost(sym::Expr::constant(dim.getContext(), 0), dim.getExpr());
    return {isNatural ? INT64_MAX : UINT64_MAX, zerosOf(dim.getExpr())};
  }
  Operation *op = value.getDefiningOp();
  return isa<arith::ArithDialect>(op->getDialect()) ? deriveFromOperands(op) : Facts();
}

IndexFacts::Facts IndexFacts::deriveFromOperands(Operation *op) {
  using namespace arith;
  Facts x = of(op->getOperands().front()), y = of(op->getOperands().back());
  uint64_t mostSigned = op->getOperand(0).getType().isInteger(32) ? INT32_MAX : INT64_MAX;
  if (isa<IndexCastUIOp, ExtUIOp>(op) || (isa<IndexCastOp, ExtSIOp>(op) && x.most <= mostSigned))
    return x;
  if (isa<IndexCastOp, ExtSIOp>(op))
    return {UINT64_MAX, x.zeros};
  if (isa<AddIOp>(op))
    return {llvm::SaturatingAdd(x.most, y.most), std::min(x.zeros, y.zeros)};
  if (isa<MulIOp>(op))
    return {llvm::SaturatingMultiply(x.most, y.most), x.zeros + y.zeros};
  if (isa<SubIOp>(op))
    return {findModulus(op) - 1, std::min(x.zeros, y.zeros)};
  if (isa<MinUIOp>(op))
    return {std::min(x.most, y.most), std::min(x.zeros, y.zeros)};
  uint64_t divisor = op->getNumOperands() == 2 ? positiveConstant(op->getOperand(1)) : 0;
  if (isa<RemUIOp>(op) || (isa<RemSIOp>(op) && x.most <= mostSigned))
    return {divisor ? std::min(x.most, divisor - 1) : UINT64_MAX, std::min(x.zeros, y.zeros)};
  if (divisor && (isa<DivUIOp>(op) || (isa<DivSIOp, FloorDivSIOp>(op) && x.most <= mostSigned)))
    return {x.most / divisor,
            llvm::isPowerOf2_64(divisor) && x.zeros > y.zeros ? x.zeros - y.zeros : 0};
  return {};
}

} // namespace rx::vulkan
