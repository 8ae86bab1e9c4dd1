// Shape rules of the operators that move elements without changing them.
#include "lib/Dialect/Relax/OperatorRules.h"

namespace rx::relax {

using sym::Expr;

SmallVector<int64_t> axesOf(PermuteDimsOp permute) {
  int64_t rank = permute.getX().getType().getRank();
  if (!permute.getAxes())
    return llvm::to_vector<6>(llvm::reverse(llvm::seq(rank)));
  return llvm::map_to_vector<6>(*permute.getAxes(),
                                [&](int64_t axis) { return normalizeAxis(axis, rank); });
}

LogicalResult PermuteDimsOp::deriveTypes(Derivation &derivation) {
  TensorType x = getX().getType();
  if (!x.hasRank())
    return derivation.addTensor(std::nullopt, x.getElementType());
  sym::Dims dims(llvm::reverse(x.getShape()));
  if (std::optional<ArrayRef<int64_t>> axes = getAxes()) {
    if (axes->size() != dims.size())
      return derivation.error() << "has " << axes->size() << " axes for a tensor of rank "
                                << dims.size();
    if (failed(expectAxes(derivation, *axes, x.getRank())))
      return failure();
    for (auto [dim, axis] : llvm::zip(dims, *axes))
      dim = x.getShape()[normalizeAxis(axis, x.getRank())];
  }
  return derivation.addTensor(dims, x.getElementType());
}

LogicalResult ExpandDimsOp::deriveTypes(Derivation &derivation) {
  TensorType x = getX().getType();
  if (!x.hasRank())
    return derivation.addTensor(std::nullopt, x.getElementType());
  int64_t rank = x.getRank() + static_cast<int64_t>(getAxis().size());
  if (failed(expectAxes(derivation, getAxis(), rank)))
    return failure();
  sym::Dims dims(x.getShape());
  llvm::BitVector added = axisMask(getAxis(), rank);
  for (unsigned axis : added.set_bits())
    dims.insert(dims.begin() + axis, Expr::constant(getContext(), 1));
  return derivation.addTensor(dims, x.getElementType());
}

LogicalResult SqueezeOp::deriveTypes(Derivation &derivation) {
  TensorType x = getX().getType();
  if (!x.hasRank())
    return derivation.addTensor(std::nullopt, x.getElementType());
  if (getAxis() && failed(expectAxes(derivation, *getAxis(), x.getRank())))
    return failure();
  llvm::BitVector named = axisMask(getAxis(), x.getRank());
  Expr one = Expr::constant(getContext(), 1);
  sym::Dims dims;
  for (auto [axis, size] : llvm::enumerate(x.getShape())) {
    sym::Truth isOne = sym::Prover().equal(size, one);
    if (!getAxis() && isOne == sym::Truth::Unknown)
      return derivation.addTensor(std::nullopt, x.getElementType());
    if (!named[axis] || (!getAxis() && isOne == sym::Truth::No)) {
      dims.push_back(size);
      continue;
    }
    auto describe = [&, axis = axis](sym::Message &message) {
      message << "axis " << Twine(axis) << " of " << x.getShape() << " is not 1";
    };
    if (failed(derivation.expect(size, sym::Relation::Equal, one, describe, getX())))
      return failure();
  }
  return derivation.addTensor(dims, x.getElementType());
}

static LogicalResult addFilled(Derivation &derivation, ShapeType shape, Type dtype) {
  if (!shape.hasRank())
    return derivation.addTensor(std::nullopt, dtype);
  auto describe = [&](sym::Message &message) {
    message << "the shape " << shape.getValues() << " has a negative size";
  };
  for (Expr size : shape.getValues())
    if (failed(derivation.expect(Expr::constant(size.getContext(), 0), sym::Relation::AtMost, size,
                                 describe)))
      return failure();
  return derivation.addTensor(shape.getValues(), dtype);
}

LogicalResult BroadcastToOp::deriveTypes(Derivation &derivation) {
  ArrayRef<Expr> from = dimsOf(getX()), to = dimsOf(getShape());
  if (allRanked(getOperands())) {
    if (from.size() > to.size())
      return derivation.error() << "cannot broadcast " << sym::toString(from) << " to "
                                << sym::toString(to);
    auto describe = [&](sym::Message &message) {
      message << "cannot broadcast " << from << " to " << to;
    };
    for (auto [size, target] : llvm::zip(from, to.take_back(from.size())))
      if (failed(expectStretches(derivation, size, target, describe, getX())))
        return failure();
  }
  return addFilled(derivation, getShape().getType(), getX().getType().getElementType());
}

LogicalResult IotaOp::deriveTypes(Derivation &derivation) {
  return addFilled(derivation, getShape().getType(), IntegerType::get(getContext(), 64));
}

LogicalResult ShapeToTensorOp::deriveTypes(Derivation &derivation) {
  ShapeType shape = getShape().getType();
  Expr length = shape.hasRank()
                    ? Expr::constant(getContext(), static_cast<int64_t>(shape.getValues().size()))
                    : Expr::unknown(getContext());
  return derivation.addTensor(ArrayRef(length), IntegerType::get(getContext(), 64));
}

LogicalResult ConcatOp::deriveTypes(Derivation &derivation) {
  if (getTensors().empty())
    return derivation.error() << "needs at least one tensor";
  if (failed(expectDType(derivation, getTensors(), DTypes::Any)))
    return failure();
  TensorType first = tensorType(getTensors()[0]);
  if (!allRanked(getTensors()))
    return derivation.addTensor(std::nullopt, first.getElementType());
  if (failed(expectAxes(derivation, getAxisAttr().getInt(), first.getRank())))
    return failure();
  size_t joined = normalizeAxis(getAxisAttr().getInt(), first.getRank());

  sym::Dims dims(first.getShape());
  for (Value tensor : getTensors().drop_front()) {
    if (dimsOf(tensor).size() != dims.size())
      return derivation.error() << "the ranks of " << sym::toString(first.getShape()) << " and "
                                << sym::toString(dimsOf(tensor)) << " differ";
    auto describe = [&](sym::Message &message) {
      message << "the shapes " << first.getShape() << " and " << dimsOf(tensor)
              << " may differ only on axis " << Twine(joined);
    };
    for (auto [axis, dim, size] : llvm::enumerate(dims, dimsOf(tensor))) {
      if (axis == joined)
        dim = dim + size;
      else if (failed(derivation.expect(dim, sym::Relation::Equal, size, describe, tensor)))
        return failure();
      else if (!dim.isKnown())
        dim = size;
    }
  }
  return derivation.addTensor(dims, first.getElementType());
}

/// `max(a, b)` and `min(a, b)`, with the prover's help to keep the expression short.
static Expr larger(Expr a, Expr b) {
  return sym::provesAtMost(a, b) ? b : sym::provesAtMost(b, a) ? a : sym::max(a, b);
}
static Expr smaller(Expr a, Expr b) {
  return sym::provesAtMost(a, b) ? a : sym::provesAtMost(b, a) ? b : sym::min(a, b);
}

/// A bound of a slice, counted from the start but not clamped.
static Expr fromStart(Expr bound, Expr size) {
  // No axis is this long, and exporters use such numbers to mean "to the end".
  constexpr int64_t endless = int64_t(1) << 60;
  Expr zero = Expr::constant(size.getContext(), 0);
  if (int64_t value = bound.getConstant().value_or(0); value >= endless || value <= -endless)
    return value > 0 ? size : zero - 1;
  if (sym::provesAtMost(zero, bound))
    return bound;
  if (sym::provesAtMost(bound, zero - 1))
    return bound + size;
  return bound + size * sym::min(sym::max(-bound, 0), 1);
}

/// How many of the indices in `[low, high)` an axis has. Clamping each bound first would name
/// `size` twice, and so double the expression with every slice.
static Expr overlap(Expr low, Expr high, Expr size) {
  Expr zero = Expr::constant(size.getContext(), 0);
  Expr count = smaller(high - low, size - low);
  if (!sym::provesAtMost(zero, low))
    count = smaller(count, smaller(high, size));
  return larger(count, zero);
}

SmallVector<StridedSliceOp::Range> StridedSliceOp::getRanges() {
  TensorType x = getX().getType();
  Expr zero = Expr::constant(getContext(), 0);
  SmallVector<Range> ranges;
  for (Expr size : x.getShape())
    ranges.push_back({zero, size, 1});
  for (auto [axis, begin, end, stride] :
       llvm::zip(getAxes(), dimsOf(getBegin()), dimsOf(getEnd()), getStrides())) {
    Range &range = ranges[normalizeAxis(axis, x.getRank())];
    // A longer step takes one element all the same, and could overflow.
    int64_t limit = int64_t(1) << 40, step = std::clamp(stride, -limit, limit);
    Expr size = range.length, from = fromStart(begin, size), to = fromStart(end, size);
    Expr span = step > 0 ? overlap(from, to, size) : overlap(to + 1, from + 1, size);
    range = {step > 0 ? larger(from, zero) : smaller(from, size - 1),
             sym::ceilDiv(span, std::abs(step)), step};
  }
  return ranges;
}

LogicalResult StridedSliceOp::deriveTypes(Derivation &derivation) {
  TensorType x = getX().getType();
  size_t count = getAxes().size();
  if (!allRanked({getBegin(), getEnd()}) || dimsOf(getBegin()).size() != count ||
      dimsOf(getEnd()).size() != count || getStrides().size() != count)
    return derivation.error() << "needs one begin, end and stride for each of its " << count
                              << " axes";
  if (llvm::is_contained(getStrides(), 0))
    return derivation.error() << "a stride cannot be 0";
  if (!x.hasRank())
    return derivation.addTensor(std::nullopt, x.getElementType());
  if (failed(expectAxes(derivation, getAxes(), x.getRank())))
    return failure();
  sym::Dims dims(llvm::map_range(getRanges(), [](const Range &range) { return range.length; }));
  return derivation.addTensor(dims, x.getElementType());
}

LogicalResult TakeOp::deriveTypes(Derivation &derivation) {
  TensorType x = getX().getType();
  Type indexType = getIndices().getType().getElementType();
  if (!isa<IntegerType>(indexType) || indexType.isInteger(1))
    return derivation.error() << "needs integer indices, not " << tir::dtypeName(indexType);
  if (!allRanked(getOperands()))
    return derivation.addTensor(std::nullopt, x.getElementType());
  if (failed(expectAxes(derivation, getAxisAttr().getInt(), x.getRank())))
    return failure();
  int64_t axis = normalizeAxis(getAxisAttr().getInt(), x.getRank());
  sym::Dims dims(x.getShape().take_front(axis));
  llvm::append_range(dims, dimsOf(getIndices()));
  llvm::append_range(dims, x.getShape().drop_front(axis + 1));
  return derivation.addTensor(dims, x.getElementType());
}

} // namespace rx::relax
