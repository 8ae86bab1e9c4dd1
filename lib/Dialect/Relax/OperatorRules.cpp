#include "lib/Dialect/Relax/OperatorRules.h"

namespace rx::relax {

using sym::Expr;

LogicalResult expectDType(Derivation &derivation, ValueRange tensors, DTypes accepted) {
  Type dtype = tensorType(tensors[0]).getElementType();
  for (Value other : tensors) {
    if (tensorType(other).getElementType() == dtype)
      continue;
    InFlightDiagnostic error = derivation.error()
                               << "the operands' dtypes differ: " << tir::dtypeName(dtype)
                               << " and " << tir::dtypeName(tensorType(other).getElementType());
    error.attachNote(other.getLoc()) << "the second of them is defined here";
    return error;
  }
  StringRef wanted;
  if (accepted == DTypes::Float && !isa<FloatType>(dtype))
    wanted = "floating-point";
  else if (accepted == DTypes::Number && dtype.isInteger(1))
    wanted = "numeric";
  else if (accepted == DTypes::Integer && (isa<FloatType>(dtype) || dtype.isInteger(1)))
    wanted = "integer";
  else if (accepted == DTypes::Bool && !dtype.isInteger(1))
    wanted = "bool";
  if (!wanted.empty())
    return derivation.error() << "needs " << wanted << " elements, not " << tir::dtypeName(dtype);
  return success();
}

LogicalResult expectAxes(Derivation &derivation, ArrayRef<int64_t> axes, int64_t rank) {
  llvm::BitVector seen(rank);
  for (int64_t axis : axes) {
    if (axis < -rank || axis >= rank)
      return derivation.error() << "axis " << axis << " is out of range for rank " << rank;
    if (seen.test(normalizeAxis(axis, rank)))
      return derivation.error() << "axis " << axis << " is given twice";
    seen.set(normalizeAxis(axis, rank));
  }
  return success();
}

llvm::BitVector axisMask(std::optional<ArrayRef<int64_t>> axes, int64_t rank) {
  llvm::BitVector mask(rank, !axes);
  for (int64_t axis : axes.value_or(ArrayRef<int64_t>()))
    mask.set(normalizeAxis(axis, rank));
  return mask;
}

LogicalResult expectStretches(Derivation &derivation, Expr size, Expr target,
                              Derivation::Describe describe, Value culprit) {
  Expr zero = Expr::constant(size.getContext(), 0);
  if (size == target || size.isConstant(1))
    return success();
  if (sym::Prover().equal(size, zero + 1) == sym::Truth::No)
    return derivation.expect(size, sym::Relation::Equal, target, describe, culprit);
  auto distance = [](Expr a, Expr b) { return sym::max(a - b, b - a); };
  return derivation.expect(sym::min(distance(size, target), distance(size, zero + 1)),
                           sym::Relation::AtMost, zero, describe, culprit);
}

/// Whether `b` is the result wherever the two broadcast at all.
static bool dominates(Expr b, Expr a) {
  if (a.isConstant(1))
    return true;
  if (!b.isKnown())
    return false;
  sym::Prover prover;
  return prover.equal(b, Expr::constant(b.getContext(), 1)) == sym::Truth::No ||
         (sym::provesAtMost(a, b) && sym::provesAtMost(sym::min(b, 1), a));
}

FailureOr<sym::Dims> broadcastShapes(Derivation &derivation, ArrayRef<Expr> a, ArrayRef<Expr> b,
                                     Value culprit) {
  size_t common = std::min(a.size(), b.size());
  sym::Dims result((a.size() > b.size() ? a : b).drop_back(common));
  for (auto [x, y] : llvm::zip(a.take_back(common), b.take_back(common))) {
    Expr size = x == y || dominates(x, y) ? x : dominates(y, x) ? y : sym::broadcast(x, y);
    auto describe = [&, x = x, y = y](sym::Message &message) {
      message << "cannot broadcast " << x << " in " << a << " with " << y << " in " << b;
    };
    for (Expr operand : {x, y})
      if (failed(expectStretches(derivation, operand, size, describe, culprit)))
        return failure();
    result.push_back(size);
  }
  return result;
}

} // namespace rx::relax
