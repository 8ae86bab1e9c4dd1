#include "dialect/TIR/IndexAnalysis.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace rx::tir {

using sym::Expr;

/// Longer chains of index arithmetic count as unknown, which keeps the recursion shallow.
constexpr unsigned maxChain = 100;

/// Schedules divide long expressions without sign. Searching for proofs about those would be most
/// of the verifier's time, and nearly always in vain.
constexpr int64_t maxProvedNodes = 12;

static bool isWideInteger(Type type) { return type.isIndex() || type.isSignlessInteger(64); }

Expr IndexAnalysis::toExpr(Value value) { return translate(value, 0); }

sym::Dims IndexAnalysis::toExprs(ValueRange values) {
  return sym::Dims(llvm::map_range(values, [&](Value value) { return toExpr(value); }));
}

Expr IndexAnalysis::translate(Value value, unsigned depth) {
  MLIRContext *context = value.getContext();
  Expr unknown = Expr::unknown(context);
  if (!isWideInteger(value.getType()) || depth > maxChain)
    return unknown;
  if (Expr cached = cache.lookup(value))
    return cached;

  Operation *op = value.getDefiningOp();
  if (!op) {
    auto argument = cast<BlockArgument>(value);
    Operation *loop = argument.getOwner()->getParentOp();
    bool isAxis =
        isa<BlockOp, ReduceOp, ForOp>(loop) &&
        argument.getArgNumber() + loop->getNumResults() < argument.getOwner()->getNumArguments();
    if (!isAxis)
      return unknown;
    // The leading NUL keeps these apart from any symbol of the user's.
    std::string name = '\0' + std::to_string(indexCount++);
    return cache[value] = Expr::symbol(StringAttr::get(context, name));
  }

  auto operand = [&](unsigned index) { return translate(op->getOperand(index), depth + 1); };
  auto binary = [&](Expr (*combine)(Expr, Expr)) {
    Expr lhs = operand(0);
    return combine(lhs, operand(1));
  };
  // Truncating and unsigned operations agree with the flooring ones on non-negative values.
  auto ifNonNegative = [&](Expr (*combine)(Expr, Expr)) {
    if (isa<arith::DivUIOp>(op) &&
        operand(0).getNodeCount() + operand(1).getNodeCount() > maxProvedNodes)
      return unknown;
    sym::Prover prover;
    bool agrees = prover.provesNonNegative(operand(0)) && prover.provesNonNegative(operand(1));
    return agrees ? binary(combine) : unknown;
  };
  Expr result =
      TypeSwitch<Operation *, Expr>(op)
          .Case([](DimOp dim) { return dim.getExpr(); })
          .Case([&](arith::ConstantOp constant) {
            return Expr::constant(context, cast<IntegerAttr>(constant.getValue()).getInt());
          })
          .Case([&](arith::IndexCastOp) { return operand(0); })
          .Case([&](arith::AddIOp) { return binary(sym::operator+); })
          .Case([&](arith::SubIOp) { return binary(sym::operator-); })
          .Case([&](arith::MulIOp) { return binary(sym::operator*); })
          .Case([&](arith::MinSIOp) { return binary(sym::min); })
          .Case([&](arith::MaxSIOp) { return binary(sym::max); })
          .Case([&](arith::FloorDivSIOp) { return binary(sym::floorDiv); })
          .Case<arith::DivSIOp, arith::DivUIOp>([&](auto) { return ifNonNegative(sym::floorDiv); })
          .Case<arith::RemSIOp, arith::RemUIOp>([&](auto) { return ifNonNegative(sym::floorMod); })
          .Default(unknown);
  return cache[value] = result.isKnown() ? result : unknown;
}

SmallVector<LoopAxis> IndexAnalysis::axesOf(Operation *op) {
  sym::Dims extents = TypeSwitch<Operation *, sym::Dims>(op)
                          .Case<BlockOp, ReduceOp>([](auto loop) { return loop.getDomain(); })
                          .Case([&](ForOp loop) { return sym::Dims{toExpr(loop.getExtent())}; })
                          .Default(sym::Dims());
  SmallVector<LoopAxis> axes;
  for (auto [position, extent] : llvm::enumerate(extents)) {
    BlockArgument value = op->getRegion(0).getArgument(position);
    axes.push_back({value, toExpr(value), extent});
  }
  return axes;
}

SmallVector<LoopAxis> IndexAnalysis::axesAround(Operation *op) {
  SmallVector<LoopAxis> axes;
  for (Operation *parent = op->getParentOp(); parent; parent = parent->getParentOp()) {
    SmallVector<LoopAxis> outer = axesOf(parent);
    axes.insert(axes.begin(), outer.begin(), outer.end());
  }
  return axes;
}

sym::Prover IndexAnalysis::proverAt(Operation *op) {
  sym::Prover prover;
  for (const LoopAxis &axis : axesAround(op))
    prover.assumeIndex(axis.index, axis.extent);
  for (Region *region = op->getParentRegion(); region; region = region->getParentRegion())
    if (auto branch = dyn_cast_or_null<scf::IfOp>(region->getParentOp()))
      assume(prover, branch.getCondition(), region == &branch.getThenRegion(), 0);
  return prover;
}

void IndexAnalysis::assume(sym::Prover &prover, Value condition, bool holds, unsigned depth) {
  Operation *op = condition.getDefiningOp();
  if (!op || depth > 12)
    return;
  if (holds ? isa<arith::AndIOp>(op) : isa<arith::OrIOp>(op)) {
    for (Value operand : op->getOperands())
      assume(prover, operand, holds, depth + 1);
  } else if (isa<arith::XOrIOp>(op) && matchPattern(op->getOperand(1), m_One())) {
    assume(prover, op->getOperand(0), !holds, depth + 1);
  } else if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    using Predicate = arith::CmpIPredicate;
    Predicate predicate = holds ? compare.getPredicate() : invertPredicate(compare.getPredicate());
    Expr lhs = toExpr(compare.getLhs());
    Expr excess = lhs - toExpr(compare.getRhs());
    if (llvm::is_contained({Predicate::sge, Predicate::sgt, Predicate::eq}, predicate))
      prover.assumeNonNegative(excess - (predicate == Predicate::sgt));
    if (llvm::is_contained({Predicate::sle, Predicate::slt, Predicate::eq}, predicate))
      prover.assumeNonNegative(-excess - (predicate == Predicate::slt));
  }
}

/// Whether `expr` evidently never falls as `index` grows; or never rises, if `sign` is -1.
static bool isMonotonic(Expr expr, Expr index, int sign, const sym::Prover &prover) {
  if (!sym::contains(expr, index))
    return true;
  if (std::optional<sym::Linear> linear = sym::asLinear(expr, index))
    return prover.provesNonNegative(linear->coefficient * sign);
  ArrayRef<Expr> parts = expr.getOperands();
  auto follows = [&](Expr part) { return isMonotonic(part, index, sign, prover); };
  auto isFixedAndNonNegative = [&](Expr part) {
    return !sym::contains(part, index) && prover.provesNonNegative(part);
  };
  switch (expr.getKind()) {
  case sym::ExprKind::Sum:
  case sym::ExprKind::Min:
  case sym::ExprKind::Max:
    return llvm::all_of(parts, follows);
  case sym::ExprKind::FloorDiv:
    return follows(parts[0]) && isFixedAndNonNegative(parts[1]);
  case sym::ExprKind::Product:
    sign = expr.getValue() < 0 ? -sign : sign;
    return llvm::all_of(parts, follows) &&
           static_cast<size_t>(llvm::count_if(parts, isFixedAndNonNegative)) == parts.size() - 1;
  default:
    return false;
  }
}

Expr extremeValue(Expr expr, ArrayRef<LoopAxis> axes, bool greatest) {
  Expr unknown = Expr::unknown(expr.getContext());
  sym::Prover prover;
  for (const LoopAxis &axis : axes)
    prover.assumeIndex(axis.index, axis.extent);
  for (const LoopAxis &axis : llvm::reverse(axes)) {
    if (!sym::contains(expr, axis.index))
      continue;
    bool rises = isMonotonic(expr, axis.index, 1, prover);
    if (!rises && !isMonotonic(expr, axis.index, -1, prover))
      return unknown;
    Expr end = rises == greatest ? axis.extent - 1 : Expr::constant(expr.getContext(), 0);
    expr = replaceAtoms(expr, [&](Expr atom) { return atom == axis.index ? end : Expr(); });
  }
  return expr.isKnown() ? expr : unknown;
}

bool isUnconditional(Operation *op) {
  Operation *parent = op->getParentOp();
  while (isa<BlockOp, ReduceOp, ForOp>(parent))
    parent = parent->getParentOp();
  return isa<PrimFuncOp>(parent);
}

Expr flatOffset(MLIRContext *context, ArrayRef<Expr> indices, ArrayRef<Expr> shape) {
  Expr offset = Expr::constant(context, 0);
  for (auto [index, size] : llvm::zip(indices, shape))
    offset = offset * size + index;
  return offset;
}

} // namespace rx::tir
