// An element is evaluated at symbolic indices. That of an integer tensor may be an expression of
// them. That of any tensor may be a choice of two numbers, by comparisons of such expressions:
//
//   where(iota([n]) <= iota([n, 1]), 0, -inf)   at [i, j]   is   i - j >= 0 ? 0 : -inf
#include "lib/Optimize/Raise/Masks.h"

#include "dialect/Sym/Prover.h"
#include "lib/Optimize/Raise/Raising.h"
#include "llvm/ADT/TypeSwitch.h"

namespace rx {
namespace {

using namespace relax;
using sym::Expr;

/// `inside` where no condition is negative, and `outside` elsewhere.
struct Choice {
  sym::Dims conditions;
  double inside, outside;

  /// The same with the two numbers swapped, which takes a single condition.
  Choice flipped() const { return {{-conditions[0] - 1}, outside, inside}; }
};

std::optional<double> compute(Operation *op, ArrayRef<double> x) {
  using Result = std::optional<double>;
  Result result =
      TypeSwitch<Operation *, Result>(op)
          .Case([&](WhereOp) { return x[0] != 0 ? x[1] : x[2]; })
          .Case([&](AddOp) { return x[0] + x[1]; })
          .Case([&](SubtractOp) { return x[0] - x[1]; })
          .Case([&](MultiplyOp) { return x[0] * x[1]; })
          .Case([&](NegativeOp) { return -x[0]; })
          .Case([&](EqualOp) { return x[0] == x[1]; })
          .Case([&](NotEqualOp) { return x[0] != x[1]; })
          .Case([&](GreaterOp) { return x[0] > x[1]; })
          .Case([&](LessOp) { return x[0] < x[1]; })
          .Case([&](LogicalAndOp) { return x[0] != 0 && x[1] != 0; })
          .Case([&](LogicalOrOp) { return x[0] != 0 || x[1] != 0; })
          .Case([&](LogicalNotOp) { return x[0] == 0; })
          .Case([&](AstypeOp cast) { return cast.getDtype().isInteger(1) ? x[0] != 0 : x[0]; })
          .Default([](Operation *) { return std::nullopt; });
  if (!result || std::isnan(*result))
    return std::nullopt;
  // Only what no rounding or wrapping changes.
  auto real = dyn_cast<FloatType>(dtypeOf(op->getResult(0)));
  bool isInexact = !real && *result != 0 && *result != 1;
  if (real)
    APFloat(*result).convert(real.getFloatSemantics(), APFloat::rmNearestTiesToEven, &isInexact);
  return isInexact ? std::nullopt : result;
}

/// Whether each size is 1, or that of `whole`.
bool hasSizesOf(ArrayRef<Expr> shape, ArrayRef<Expr> whole) {
  return shape.size() <= whole.size() &&
         llvm::all_of_zip(shape, whole.take_back(shape.size()), [](Expr size, Expr other) {
           return size.isConstant(1) || size == other;
         });
}

/// The elements of a constant in the IR, as far as they depend only on the diagonal that they are
/// on: from that of the first row and the last column, to that of the last row and the first
/// column.
SmallVector<double> diagonalsOf(Operation *op) {
  auto constant = dyn_cast_or_null<ConstantOp>(op);
  auto elements = constant ? dyn_cast<DenseIntOrFPElementsAttr>(constant.getValue()) : nullptr;
  if (!elements || elements.empty() || elements.getType().getRank() < 2)
    return {};
  int64_t rows = elements.getType().getShape().end()[-2],
          columns = elements.getType().getShape().back();
  SmallVector<double> diagonals(rows + columns - 1);
  for (auto [offset, element] : llvm::enumerate(elements.getValues<Attribute>())) {
    auto real = dyn_cast<FloatAttr>(element);
    double value = real ? real.getValueAsDouble()
                        : cast<IntegerAttr>(element).getValue().roundToDouble(
                              !elements.getElementType().isInteger(1) &&
                              elements.getElementType().isSignlessInteger());
    int64_t position = static_cast<int64_t>(offset), row = position / columns,
            column = position % columns;
    double &known = diagonals[row % rows - column + columns - 1];
    if (row == 0 || (row < rows && column == 0))
      known = value;
    else if (known != value)
      return {};
  }
  return diagonals;
}

/// The position among those diagonals of the element at `at`.
Expr diagonalAt(Operation *constant, ArrayRef<Expr> at) {
  return at.end()[-2] - at.back() + dimsOf(constant->getResult(0)).back() - 1;
}

/// For a constant of which one run of diagonals is apart.
std::optional<Choice> choiceOfConstant(Operation *op, ArrayRef<Expr> at) {
  SmallVector<double> diagonals = diagonalsOf(op);
  SmallVector<int64_t> changes;
  for (size_t k = 1; k < diagonals.size(); ++k)
    if (diagonals[k] != diagonals[k - 1])
      changes.push_back(static_cast<int64_t>(k));
  if (changes.empty() || changes.size() > 2 ||
      (changes.size() == 2 && diagonals.back() != diagonals.front()))
    return std::nullopt;
  Choice choice{{diagonalAt(op, at) - changes[0]}, diagonals[changes[0]], diagonals.front()};
  if (changes.size() == 2)
    choice.conditions.push_back(-diagonalAt(op, at) + (changes[1] - 1));
  return choice;
}

/// For a constant whose diagonals count up or down, as a folded difference of positions does.
Expr integerOfConstant(Operation *op, ArrayRef<Expr> at) {
  SmallVector<double> diagonals = diagonalsOf(op);
  if (diagonals.size() < 2 || std::abs(diagonals[0]) > 0x1p30)
    return {};
  int64_t first = static_cast<int64_t>(diagonals[0]), step = diagonals[1] > diagonals[0] ? 1 : -1;
  for (auto [k, value] : llvm::enumerate(diagonals))
    if (value != static_cast<double>(first + step * static_cast<int64_t>(k)))
      return {};
  return diagonalAt(op, at) * step + first;
}

class MaskEvaluator {
public:
  std::optional<Choice> choiceAt(Value tensor, ArrayRef<Expr> at) {
    if (std::optional<double> number = knownNumber(tensor))
      return Choice{{}, *number, *number};
    sym::Dims indices(at);
    Operation *op = skipMovement(tensor, indices);
    if (!op || !op->hasTrait<Elementwise>())
      return choiceOfConstant(op, indices);
    if (isa<LessOp, LessEqualOp, GreaterOp, GreaterEqualOp>(op))
      if (Expr a = integerAt(op->getOperand(0), indices))
        if (Expr b = integerAt(op->getOperand(1), indices)) {
          Expr excess = isa<LessOp, LessEqualOp>(op) ? b - a : a - b;
          return Choice{{excess - isa<LessOp, GreaterOp>(op)}, 1, 0};
        }
    SmallVector<Choice> operands;
    for (Value operand : op->getOperands()) {
      std::optional<Choice> choice = choiceAt(operand, indices);
      if (!choice)
        return std::nullopt;
      operands.push_back(*choice);
    }
    return combine(op, operands);
  }

private:
  /// Finds the op that computes the element of `tensor` at `at`, to which it is broadcast, and
  /// changes `at` to the indices there.
  Operation *skipMovement(Value tensor, sym::Dims &at) {
    for (; visits++ < mostVisits; tensor = tensor.getDefiningOp()->getOperand(0)) {
      Operation *op = tensor.getDefiningOp();
      if (!op || !hasKnownShapes(op) || op->getNumResults() != 1 || !broadcast(at, dimsOf(tensor)))
        return nullptr;
      if (auto permute = dyn_cast<PermuteDimsOp>(op)) {
        for (auto [axis, index] : llvm::zip(axesOf(permute), sym::Dims(at)))
          at[axis] = index;
      } else if (auto slice = dyn_cast<StridedSliceOp>(op)) {
        for (auto [index, range] : llvm::zip(at, slice.getRanges()))
          index = range.start + index * range.stride;
      } else if (isa<ReshapeOp, ExpandDimsOp, SqueezeOp>(op)) {
        if (!regroup(at, dimsOf(tensor), dimsOf(op->getOperand(0))))
          return nullptr;
      } else if (!isa<BroadcastToOp>(op)) {
        return op;
      }
      if (!keepsSizes(op))
        return nullptr;
    }
    return nullptr;
  }

  static bool broadcast(sym::Dims &at, ArrayRef<Expr> shape) {
    if (at.size() < shape.size())
      return false;
    at.erase(at.begin(), at.end() - shape.size());
    for (auto [index, size] : llvm::zip(at, shape))
      index = size.isConstant(1) ? size * 0 : index;
    return true;
  }

  /// Whether no symbolic size of an operand is broadcast just because it turns out to be 1.
  static bool keepsSizes(Operation *op) {
    if (!op->hasTrait<Elementwise>() && !isa<BroadcastToOp>(op))
      return true;
    return llvm::all_of(op->getOperands(), [&](Value operand) {
      return hasSizesOf(dimsOf(operand), dimsOf(op->getResult(0)));
    });
  }

  /// For shapes that differ only in axes of size 1.
  static bool regroup(sym::Dims &at, ArrayRef<Expr> from, ArrayRef<Expr> to) {
    sym::Dims indices;
    size_t axis = 0;
    for (Expr size : to) {
      while (!size.isConstant(1) && axis < from.size() && from[axis].isConstant(1))
        ++axis;
      if (!size.isConstant(1) && (axis == from.size() || from[axis] != size))
        return false;
      indices.push_back(size.isConstant(1) ? size * 0 : at[axis++]);
    }
    at = indices;
    return true;
  }

  /// Null if it is not known. Positions are taken to fit any type of 32 bits or more.
  Expr integerAt(Value tensor, sym::Dims at) {
    Type dtype = dtypeOf(tensor);
    if (!dtype.isSignlessInteger(32) && !dtype.isSignlessInteger(64))
      return {};
    MLIRContext *context = tensor.getContext();
    if (std::optional<double> number = knownNumber(tensor))
      return std::abs(*number) < 0x1p30 ? Expr::constant(context, int64_t(*number)) : Expr();
    Operation *op = skipMovement(tensor, at);
    if (isa_and_nonnull<ConstantOp>(op))
      return integerOfConstant(op, at);
    if (isa_and_nonnull<IotaOp>(op)) {
      Expr offset = Expr::constant(context, 0);
      for (auto [index, size] : llvm::zip(at, dimsOf(op->getResult(0))))
        offset = offset * size + index;
      return offset;
    }
    if (isa_and_nonnull<ShapeToTensorOp>(op) && at[0].getConstant())
      return dimsOf(op->getOperand(0))[at[0].getValue()];
    if (!isa_and_nonnull<AddOp, SubtractOp, MultiplyOp, NegativeOp, AstypeOp>(op) ||
        !keepsSizes(op))
      return {};
    sym::Dims x;
    for (Value operand : op->getOperands())
      if (!x.emplace_back(integerAt(operand, at)))
        return {};
    return TypeSwitch<Operation *, Expr>(op)
        .Case([&](AddOp) { return x[0] + x[1]; })
        .Case([&](SubtractOp) { return x[0] - x[1]; })
        .Case([&](MultiplyOp) { return x[0] * x[1]; })
        .Case([&](NegativeOp) { return -x[0]; })
        .Default(x[0]);
  }

  /// The operands may test two sets of conditions, if only one outcome of the four is apart.
  static std::optional<Choice> combine(Operation *op, MutableArrayRef<Choice> operands) {
    SmallVector<sym::Dims, 2> sets;
    for (Choice &choice : operands) {
      if (choice.conditions.size() == 1 && llvm::is_contained(sets, choice.flipped().conditions))
        choice = choice.flipped();
      if (!choice.conditions.empty() && !llvm::is_contained(sets, choice.conditions))
        sets.push_back(choice.conditions);
    }
    if (sets.size() > 2 || !keepsSizes(op))
      return std::nullopt;
    // Bit `k` of an outcome says that set `k` does not hold.
    SmallVector<double, 4> outcomes;
    for (unsigned outcome = 0; outcome < 1U << sets.size(); ++outcome) {
      std::optional<double> result =
          compute(op, llvm::map_to_vector(operands, [&](Choice &choice) {
                    size_t set = llvm::find(sets, choice.conditions) - sets.begin();
                    return outcome >> set & 1 ? choice.outside : choice.inside;
                  }));
      if (!result)
        return std::nullopt;
      outcomes.push_back(*result);
    }
    if (sets.size() < 2)
      return Choice{sets.empty() ? sym::Dims() : sets[0], outcomes.front(), outcomes.back()};
    for (auto [outcome, apart] : llvm::enumerate(outcomes)) {
      Choice both{{}, apart, outcomes[3 - outcome]};
      if (llvm::count(outcomes, both.outside) != 3 || apart == both.outside)
        continue;
      for (auto [k, set] : llvm::enumerate(sets)) {
        if (outcome >> k & 1 && set.size() > 1)
          return std::nullopt;
        llvm::append_range(both.conditions, outcome >> k & 1 ? sym::Dims{-set[0] - 1} : set);
      }
      return both;
    }
    return std::nullopt;
  }

  static constexpr int mostVisits = 128;
  int visits = 0;
};

} // namespace

std::optional<Band> proveBand(Value mask, Expr queries, Expr keys) {
  ArrayRef<Expr> shape = dimsOf(mask);
  if (!hasSizesOf(shape.take_back(2), {queries, keys}))
    return std::nullopt;
  // No symbol of a function has these names.
  auto symbol = [&](const Twine &name) {
    return Expr::symbol(StringAttr::get(mask.getContext(), name));
  };
  Expr i = symbol("<query>"), j = symbol("<key>"), other = symbol("<batch>");
  sym::Dims at(std::max<size_t>(shape.size(), 2) - 2, other);
  at.append({i, j});
  std::optional<Choice> choice = MaskEvaluator().choiceAt(mask, at);
  if (!choice)
    return std::nullopt;

  auto isFixed = [&](Expr rest) {
    return rest.isKnown() && llvm::none_of(ArrayRef{i, j, other},
                                           [&](Expr index) { return sym::contains(rest, index); });
  };
  // A single query has the index 0, which the conditions no longer show.
  Expr age = (queries.isConstant(1) ? i * 0 : i) - j;
  if (choice->conditions.size() == 1 && isFixed(choice->conditions[0] + age))
    choice = choice->flipped();
  Band band{{}, {}, choice->inside, choice->outside};
  Expr oldest;
  for (Expr condition : choice->conditions) {
    if (!band.offset && isFixed(condition - age))
      band.offset = condition - age;
    else if (!oldest && isFixed(condition + age))
      oldest = condition + age;
    else
      return std::nullopt;
  }
  if (!band.offset)
    return std::nullopt;
  band.window = oldest ? oldest + band.offset + 1 : Expr();
  return band;
}

} // namespace rx
