// Shape rules of the operators that compute: elementwise ones, reductions and matmul.
#include "lib/Dialect/Relax/OperatorRules.h"

namespace rx::relax {

using sym::Expr;

static LogicalResult addBroadcast(Derivation &derivation, Type dtype) {
  ValueRange operands = derivation.op->getOperands();
  if (!allRanked(operands))
    return derivation.addTensor(std::nullopt, dtype);
  FailureOr<sym::Dims> dims = sym::Dims(dimsOf(operands[0]));
  for (Value operand : operands.drop_front())
    if (failed(dims = broadcastShapes(derivation, *dims, dimsOf(operand), operand)))
      return failure();
  return derivation.addTensor(*dims, dtype);
}

LogicalResult deriveElementwise(Derivation &derivation, DTypes accepted, bool givesBool) {
  Operation *op = derivation.op;
  if (failed(expectDType(derivation, op->getOperands(), accepted)))
    return failure();
  return addBroadcast(derivation, givesBool ? IntegerType::get(op->getContext(), 1)
                                            : tensorType(op->getOperand(0)).getElementType());
}

LogicalResult WhereOp::deriveTypes(Derivation &derivation) {
  if (failed(expectDType(derivation, getCondition(), DTypes::Bool)) ||
      failed(expectDType(derivation, getOperands().drop_front(), DTypes::Any)))
    return failure();
  return addBroadcast(derivation, getLhs().getType().getElementType());
}

LogicalResult AstypeOp::deriveTypes(Derivation &derivation) {
  return addBroadcast(derivation, getDtype());
}

LogicalResult BitcastOp::deriveTypes(Derivation &derivation) {
  Type source = getX().getType().getElementType(), target = getDtype();
  if (failed(expectDType(derivation, getX(), DTypes::Number)))
    return failure();
  if (tir::isElementType(target) &&
      source.getIntOrFloatBitWidth() != target.getIntOrFloatBitWidth())
    return derivation.error() << tir::dtypeName(source) << " and " << tir::dtypeName(target)
                              << " differ in width";
  return addBroadcast(derivation, target);
}

LogicalResult deriveReduction(Derivation &derivation, DTypes accepted,
                              std::optional<ArrayRef<int64_t>> axes, bool keepDims) {
  Value operand = derivation.op->getOperand(0);
  TensorType x = tensorType(operand);
  if (failed(expectDType(derivation, operand, accepted)))
    return failure();
  if (!x.hasRank() && (axes || keepDims))
    return derivation.addTensor(std::nullopt, x.getElementType());
  if (axes && failed(expectAxes(derivation, *axes, x.getRank())))
    return failure();
  llvm::BitVector reduced = axisMask(axes, x.getRank());
  sym::Dims dims;
  for (auto [axis, size] : llvm::enumerate(x.getShape()))
    if (keepDims || !reduced[axis])
      dims.push_back(reduced[axis] ? Expr::constant(x.getContext(), 1) : size);
  return derivation.addTensor(dims, x.getElementType());
}

LogicalResult deriveAlongAxis(Derivation &derivation, int64_t axis) {
  TensorType x = tensorType(derivation.op->getOperand(0));
  if (x.hasRank() && failed(expectAxes(derivation, axis, x.getRank())))
    return failure();
  return deriveElementwise(derivation, DTypes::Float, false);
}

LogicalResult LayerNormOp::deriveTypes(Derivation &derivation) {
  TensorType x = getX().getType();
  if (failed(expectDType(derivation, getOperands(), DTypes::Float)))
    return failure();
  if (!x.hasRank())
    return derivation.addTensor(std::nullopt, x.getElementType());
  if (failed(expectAxes(derivation, getAxes(), x.getRank())))
    return failure();
  sym::Dims sizes;
  for (int64_t axis : getAxes())
    sizes.push_back(x.getShape()[normalizeAxis(axis, x.getRank())]);
  for (Value operand : {getGamma(), getBeta()}) {
    if (!tensorType(operand).hasRank())
      continue;
    auto describe = [&](sym::Message &message) {
      message << "gamma and beta must have the shape " << ArrayRef(sizes) << ", not "
              << dimsOf(operand);
    };
    if (dimsOf(operand).size() != sizes.size()) {
      sym::Message message;
      describe(message);
      return derivation.error() << message.str();
    }
    for (auto [given, size] : llvm::zip(dimsOf(operand), sizes))
      if (failed(derivation.expect(given, sym::Relation::Equal, size, describe, operand)))
        return failure();
  }
  return derivation.addTensor(x.getShape(), x.getElementType());
}

LogicalResult MatmulOp::deriveTypes(Derivation &derivation) {
  if (failed(expectDType(derivation, getOperands(), DTypes::Number)))
    return failure();
  Type dtype = getOutDtype().value_or(getLhs().getType().getElementType());
  if (dtype.isInteger(1))
    return derivation.error() << "out_dtype cannot be bool";
  if (!allRanked(getOperands()))
    return derivation.addTensor(std::nullopt, dtype);
  ArrayRef<Expr> a = dimsOf(getLhs()), b = dimsOf(getRhs());
  if (a.empty() || b.empty())
    return derivation.error() << "the operands need at least one axis each, but have the shapes "
                              << sym::toString(a) << " and " << sym::toString(b);

  Expr inner = b.take_back(2).front();
  auto describe = [&](sym::Message &message) {
    message << "inner dimensions differ: " << a.back() << " in " << a << ", " << inner << " in "
            << b;
  };
  if (failed(derivation.expect(a.back(), sym::Relation::Equal, inner, describe, getRhs())))
    return failure();
  auto batchOf = [](ArrayRef<Expr> dims) {
    return dims.drop_back(std::min<size_t>(dims.size(), 2));
  };
  FailureOr<sym::Dims> dims = broadcastShapes(derivation, batchOf(a), batchOf(b), getRhs());
  if (failed(dims))
    return failure();
  if (a.size() > 1)
    dims->push_back(a[a.size() - 2]);
  if (b.size() > 1)
    dims->push_back(b.back());
  return derivation.addTensor(*dims, dtype);
}

} // namespace rx::relax
