#include "lib/Analysis/KnownElements.h"

#include "dialect/Relax/Composites.h"
#include "dialect/Relax/Operators.h"
#include "llvm/ADT/TypeSwitch.h"

namespace rx {
namespace {

using namespace relax;
using sym::Expr;
using Position = SmallVector<int64_t, 4>;

/// How many ops one question may visit. Exporters' chains are a few dozen long.
constexpr int maxVisits = 256;

/// The shape of a small integer tensor.
std::optional<Position> smallShape(Value value) {
  auto type = dyn_cast<relax::TensorType>(value.getType());
  if (!type || !type.hasRank() || !isa<IntegerType>(type.getElementType()))
    return std::nullopt;
  Position shape;
  uint64_t count = 1;
  for (Expr dim : type.getShape()) {
    if (!dim.getConstant())
      return std::nullopt;
    shape.push_back(dim.getValue());
    count *= std::min<int64_t>(shape.back(), INT32_MAX);
    if (count > sym::maxRank)
      return std::nullopt;
  }
  return shape;
}

/// 1 if `value` is positive, else 0.
Expr isPositive(Expr value) {
  Expr zero = Expr::constant(value.getContext(), 0);
  switch (sym::Prover().atMost(value, zero)) {
  case sym::Truth::Yes:
    return zero;
  case sym::Truth::No:
    return zero + 1;
  default:
    return sym::min(sym::max(value, 0), 1);
  }
}

Expr negate(Expr truth) { return -truth + 1; }
Expr differs(Expr a, Expr b) { return isPositive(a - b) + isPositive(b - a); }

/// What an elementwise op gives for one element of each operand.
Expr combine(Operation *op, ArrayRef<Expr> x) {
  Expr unknown = Expr::unknown(op->getContext());
  auto truncating = [&](Expr a, Expr b) {
    if (b.getConstant() && b.getValue() > 0)
      return sym::floorDiv(sym::max(a, 0), b) - sym::floorDiv(sym::max(-a, 0), b);
    sym::Prover prover;
    return prover.provesNonNegative(a) && prover.provesNonNegative(b) ? sym::floorDiv(a, b)
                                                                      : unknown;
  };
  bool dividesByNonZero = x.size() == 2 && sym::Prover().provesNonNegative(x[1] - 1);
  return TypeSwitch<Operation *, Expr>(op)
      .Case([&](AddOp) { return x[0] + x[1]; })
      .Case([&](SubtractOp) { return x[0] - x[1]; })
      .Case<MultiplyOp, LogicalAndOp>([&](auto) { return x[0] * x[1]; })
      .Case([&](DivideOp) { return truncating(x[0], x[1]); })
      .Case([&](FloorDivideOp) { return sym::floorDiv(x[0], x[1]); })
      .Case([&](FloorModOp) { return dividesByNonZero ? sym::floorMod(x[0], x[1]) : unknown; })
      .Case(
          [&](ModOp) { return dividesByNonZero ? x[0] - truncating(x[0], x[1]) * x[1] : unknown; })
      .Case<MaximumOp, LogicalOrOp>([&](auto) { return sym::max(x[0], x[1]); })
      .Case([&](MinimumOp) { return sym::min(x[0], x[1]); })
      .Case([&](NegativeOp) { return -x[0]; })
      .Case([&](AbsOp) { return sym::max(x[0], -x[0]); })
      .Case([&](ReluOp) { return sym::max(x[0], 0); })
      .Case([&](LogicalNotOp) { return negate(x[0]); })
      .Case([&](EqualOp) { return negate(differs(x[0], x[1])); })
      .Case<NotEqualOp, LogicalXorOp>([&](auto) { return differs(x[0], x[1]); })
      .Case([&](LessOp) { return isPositive(x[1] - x[0]); })
      .Case([&](GreaterOp) { return isPositive(x[0] - x[1]); })
      .Case([&](LessEqualOp) { return negate(isPositive(x[0] - x[1])); })
      .Case([&](GreaterEqualOp) { return negate(isPositive(x[1] - x[0])); })
      .Case([&](WhereOp) {
        return x[0].getConstant() ? x[x[0].getValue() ? 1 : 2] : x[0] * x[1] + negate(x[0]) * x[2];
      })
      .Case([&](AstypeOp cast) {
        return cast.getDtype().isInteger(1) ? differs(x[0], x[0] * 0) : x[0];
      })
      .Default(unknown);
}

/// Whether an element of type `dtype` can hold `value` without wrapping.
bool fits(Expr value, Type dtype) {
  unsigned width = dtype.getIntOrFloatBitWidth();
  if (width == 1)
    return true;
  if (dtype.isUnsignedInteger() && !sym::Prover().provesNonNegative(value))
    return false;
  if (std::optional<int64_t> constant = value.getConstant())
    return dtype.isUnsignedInteger() ? llvm::isUIntN(width, *constant)
                                     : llvm::isIntN(width, *constant);
  return width >= 32;
}

struct Elements {
  Position shape;
  /// Some may be `?`.
  sym::Dims values;

  /// The element at `position`, which is broadcast to this shape.
  Expr at(ArrayRef<int64_t> position) const {
    int64_t offset = 0;
    for (auto [index, size] : llvm::zip(position.take_back(shape.size()), shape))
      offset = offset * size + (size == 1 ? 0 : index);
    return values[offset];
  }
};

class ElementEvaluator {
public:
  /// Null unless the value is a small integer tensor.
  const Elements *evaluate(Value value) {
    value = yieldedFor(value);
    if (auto found = cache.find(value); found != cache.end())
      return found->second.get();
    std::optional<Position> shape = smallShape(value);
    if (!shape)
      return nullptr;
    Operation *op = ++visits <= maxVisits ? value.getDefiningOp() : nullptr;
    auto result = std::make_unique<Elements>(Elements{*shape, {}});
    Position position(shape->size(), 0);
    int64_t count = ShapedType::getNumElements(*shape);
    for (int64_t offset = 0; offset < count; ++offset) {
      Expr element = op ? elementOf(op, position, offset) : Expr();
      bool valid =
          element && element.isKnown() && fits(element, tensorType(value).getElementType());
      result->values.push_back(valid ? element : Expr::unknown(value.getContext()));
      for (size_t axis = shape->size(); axis-- > 0 && ++position[axis] == (*shape)[axis];)
        position[axis] = 0;
    }
    return (cache[value] = std::move(result)).get();
  }

private:
  /// Null or `?` if it is not known.
  Expr elementOf(Operation *op, Position position, int64_t offset) {
    MLIRContext *context = op->getContext();
    if (auto constant = dyn_cast<ConstantOp>(op)) {
      auto elements = cast<DenseElementsAttr>(constant.getValue());
      APInt bits = elements.getValues<APInt>()[offset];
      bool isSigned = elements.getElementType().isSignlessInteger() && bits.getBitWidth() > 1;
      return Expr::constant(context, isSigned ? bits.getSExtValue()
                                              : static_cast<int64_t>(bits.getZExtValue()));
    }
    if (auto conversion = dyn_cast<ShapeToTensorOp>(op))
      return dimsOf(conversion.getShape())[offset];
    if (isa<IotaOp>(op))
      return Expr::constant(context, offset);
    if (!op->hasTrait<Operator>() && !isa<ReshapeOp>(op))
      return {};

    SmallVector<const Elements *> inputs;
    for (Value operand : op->getOperands())
      if (isa<relax::TensorType>(operand.getType()) && !inputs.emplace_back(evaluate(operand)))
        return {};
    if (op->hasTrait<Elementwise>())
      return combine(op,
                     llvm::map_to_vector(inputs, [&](auto *input) { return input->at(position); }));
    const Elements &x = *inputs[0];
    auto rank = static_cast<int64_t>(x.shape.size());
    return TypeSwitch<Operation *, Expr>(op)
        .Case<ReshapeOp, ExpandDimsOp, SqueezeOp>([&](auto) {
          return offset < static_cast<int64_t>(x.values.size()) ? x.values[offset] : Expr();
        })
        .Case([&](BroadcastToOp) { return x.at(position); })
        .Case([&](PermuteDimsOp permute) {
          Position source(llvm::reverse(position));
          for (auto [axis, index] :
               llvm::zip(permute.getAxes().value_or(ArrayRef<int64_t>()), position))
            source[normalizeAxis(axis, rank)] = index;
          return x.at(source);
        })
        .Case([&](ProdOp) { return rank == 1 ? sym::product(context, x.values) : Expr(); })
        .Case([&](ConcatOp concat) {
          int64_t axis = normalizeAxis(concat.getAxisAttr().getInt(), rank);
          const auto *input = inputs.begin();
          for (; position[axis] >= (*input)->shape[axis]; ++input)
            position[axis] -= (*input)->shape[axis];
          return (*input)->at(position);
        })
        .Case([&](StridedSliceOp slice) {
          for (auto [index, range, size] : llvm::zip(position, slice.getRanges(), x.shape)) {
            index = range.start.getConstant().value_or(-1) + index * range.stride;
            if (!range.start.getConstant() || index < 0 || index >= size)
              return Expr();
          }
          return x.at(position);
        })
        .Case([&](TakeOp take) {
          int64_t axis = normalizeAxis(take.getAxisAttr().getInt(), rank), size = x.shape[axis];
          size_t indexRank = inputs[1]->shape.size();
          Expr index = inputs[1]->at(ArrayRef(position).slice(axis, indexRank));
          if (!index.getConstant() || index.getValue() < -size || index.getValue() >= size)
            return Expr();
          position.erase(position.begin() + axis, position.begin() + axis + indexRank);
          position.insert(position.begin() + axis, normalizeAxis(index.getValue(), size));
          return x.at(position);
        })
        .Default(Expr());
  }

  DenseMap<Value, std::unique_ptr<Elements>> cache;
  int visits = 0;
};

} // namespace

std::optional<sym::Dims> knownElements(Value tensor) {
  ElementEvaluator evaluator;
  const Elements *elements = evaluator.evaluate(tensor);
  if (!elements || !sym::allKnown(elements->values))
    return std::nullopt;
  return elements->values;
}

} // namespace rx
