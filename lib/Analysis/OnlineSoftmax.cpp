#include "lib/Analysis/OnlineSoftmax.h"

#include "lib/Analysis/Contraction.h"

namespace rx {
namespace {

/// The operand of a commutative `Op` that is not `known`; otherwise null.
template <typename Op>
Value partnerIn(Value result, Value known) {
  auto op = result ? result.getDefiningOp<Op>() : nullptr;
  return !op || !known          ? Value()
         : op.getLhs() == known ? op.getRhs()
         : op.getRhs() == known ? op.getLhs()
                                : Value();
}

/// Whether `value` is `exp(x - peak)`, with or without a limit of zero on the difference.
bool isExpBelow(Value value, Value x, Value peak) {
  auto exp = value ? value.getDefiningOp<math::ExpOp>() : nullptr;
  Value power = exp ? exp.getOperand() : Value();
  if (auto limit = exp ? power.getDefiningOp<arith::MinimumFOp>() : nullptr)
    power = matchPattern(limit.getRhs(), m_AnyZeroFloat()) ? limit.getLhs() : power;
  auto difference = exp ? power.getDefiningOp<arith::SubFOp>() : nullptr;
  return difference && difference.getLhs() == x && difference.getRhs() == peak;
}

/// The score that the body folds in, or null. Sets the factors of the sum's term.
Value matchUpdate(tir::ReduceOp reduce, Value &factor, Value &value) {
  ValueRange old = reduce.getCarried(), next = reduce.getBody()->getTerminator()->getOperands();
  Value score = partnerIn<arith::MaximumFOp>(next[0], old[0]);
  auto termOf = [&](size_t index) -> Value {
    auto sum = next[index].getDefiningOp<arith::AddFOp>();
    for (unsigned side : {0, 1})
      if (sum &&
          isExpBelow(partnerIn<arith::MulFOp>(sum->getOperand(side), old[index]), old[0], next[0]))
        return sum->getOperand(1 - side);
    return nullptr;
  };
  Value weight = termOf(1), term = termOf(2);
  // A reducer in TE merges in the state of one key, whose total is one.
  if (auto scaled = weight ? weight.getDefiningOp<arith::MulFOp>() : nullptr)
    for (unsigned side : {0, 1})
      if (matchPattern(scaled->getOperand(side), m_OneFloat()))
        weight = scaled->getOperand(1 - side);
  auto product = term ? term.getDefiningOp<arith::MulFOp>() : nullptr;
  if (!product || !score || !isExpBelow(weight, score, next[0]))
    return nullptr;
  for (unsigned side : {0, 1}) {
    factor = product->getOperand(side), value = product->getOperand(1 - side);
    Value narrow = OnlineSoftmax::narrowOf(factor);
    auto rounding = narrow ? narrow.getDefiningOp<arith::TruncFOp>() : nullptr;
    if (factor == weight || (rounding && rounding.getIn() == weight))
      return score;
  }
  return nullptr;
}

bool startsEmpty(tir::ReduceOp reduce) {
  APFloat peak(0.0);
  return matchPattern(reduce.getInits()[0], m_ConstantFloat(&peak)) && peak.isFinite() &&
         llvm::all_of(reduce.getInits().drop_front(),
                      [](Value init) { return matchPattern(init, m_AnyZeroFloat()); });
}

std::optional<OnlineSoftmax::Bound> matchBound(const OnlineSoftmax &softmax,
                                               const Slice &condition) {
  using Order = arith::CmpIPredicate;
  auto compare = condition.value.getDefiningOp<arith::CmpIOp>();
  if (!compare || !compare.getLhs().getType().isIndex() || !condition.getLoads().empty())
    return std::nullopt;
  Order order = compare.getPredicate();
  Value lhs = compare.getLhs(), rhs = compare.getRhs();
  if (order == Order::sle || order == Order::slt)
    std::swap(lhs, rhs);
  else if (order != Order::sge && order != Order::sgt)
    return std::nullopt;
  auto slopeAlong = [&](BlockArgument axis) -> std::optional<int64_t> {
    LaneAnalysis analysis(axis, LaneAnalysis::wholeAxis);
    std::optional<int64_t> left = analysis.strideOf(lhs), right = analysis.strideOf(rhs);
    return left && right ? std::optional(*left - *right) : std::nullopt;
  };
  int64_t slope = slopeAlong(softmax.keyAxis()).value_or(0);
  if (std::abs(slope) != 1 || (softmax.queryAxis && !slopeAlong(softmax.queryAxis)))
    return std::nullopt;
  return OnlineSoftmax::Bound{Slice::of(lhs, softmax.block), Slice::of(rhs, softmax.block),
                              order == Order::sgt || order == Order::slt, slope < 0};
}

/// Peels the selections of minus infinity off `score`, and returns their conditions.
SmallVector<Slice> takeConditions(Value &score, OnlineSoftmax &softmax) {
  SetVector<Value> pending;
  APFloat hidden(0.0);
  while (auto select = score.getDefiningOp<arith::SelectOp>()) {
    if (!matchPattern(select.getFalseValue(), m_ConstantFloat(&hidden)) ||
        !hidden.isNegInfinity() ||
        llvm::is_contained(Slice::of(select.getCondition(), softmax.block).ops, softmax.dot))
      break;
    pending.insert(select.getCondition());
    score = select.getTrueValue();
  }
  SmallVector<Slice> conditions;
  for (size_t next = 0; next < pending.size(); ++next) {
    if (auto both = pending[next].getDefiningOp<arith::AndIOp>())
      pending.insert(both->operand_begin(), both->operand_end());
    else
      conditions.push_back(Slice::of(pending[next], softmax.block));
  }
  return conditions;
}

tir::ReduceOp onlyReductionIn(Block *body) {
  auto reductions = body->getOps<tir::ReduceOp>();
  tir::ReduceOp reduce = llvm::hasSingleElement(reductions) ? *reductions.begin() : nullptr;
  return reduce && reduce.getAxes().size() == 1 ? reduce : nullptr;
}

} // namespace

Value OnlineSoftmax::narrowOf(Value factor) {
  auto widening = factor.getDefiningOp<arith::ExtFOp>();
  return widening && widening.getIn().getType().isBF16() ? widening.getIn() : Value();
}

bool OnlineSoftmax::multipliesBFloat16() const {
  return elementType().isF32() &&
         llvm::all_of(std::array{query.value, key.value, value.value, weight}, narrowOf);
}

std::optional<OnlineSoftmax> OnlineSoftmax::match(tir::BlockOp block) {
  OnlineSoftmax s;
  s.block = block, s.reduce = onlyReductionIn(block.getBody());
  if (!s.reduce || s.reduce.getNumResults() != 3 || !s.reduce.getMergeBody() ||
      !startsEmpty(s.reduce) || !onlyReadsUpTo(s.reduce))
    return std::nullopt;
  Value value, score = matchUpdate(s.reduce, s.weight, value);
  s.dot = onlyReductionIn(s.reduce.getBody());
  Operation *product = s.dot ? findProduct(s.dot) : nullptr;
  if (!score || !product || !(value.getType().isF32() || value.getType().isF64()) ||
      s.dot.getType(0) != value.getType() || !matchPattern(s.dot.getInits()[0], m_AnyZeroFloat()))
    return std::nullopt;

  s.query = Slice::of(product->getOperand(0), block),
  s.key = Slice::of(product->getOperand(1), block);
  if (s.query.dependsOn(s.keyAxis()))
    std::swap(s.query, s.key);
  s.value = Slice::of(value, block);
  Slice whole = Slice::of(score, block);
  auto usesState = [&](Value carried) {
    return whole.dependsOn(carried) || s.value.dependsOn(carried);
  };
  if (s.query.dependsOn(s.keyAxis()) || !s.key.dependsOn(s.keyAxis()) ||
      llvm::any_of(s.reduce.getCarried(), usesState) || llvm::is_contained(s.value.ops, s.dot))
    return std::nullopt;

  for (BlockArgument axis : block.getAxes())
    if (s.value.dependsOn(axis) && !whole.dependsOn(axis))
      s.featureAxis = axis;
  for (BlockArgument axis : block.getAxes()) {
    bool isShared = !s.key.dependsOn(axis) && !s.value.dependsOn(axis);
    if (axis != s.featureAxis)
      (isShared ? s.rowAxes : s.batchAxes).push_back(axis);
    if (isShared && s.query.dependsOn(axis))
      s.queryAxis = axis;
  }
  for (Slice &condition : takeConditions(score, s)) {
    std::optional<Bound> bound = matchBound(s, condition);
    (bound ? s.limits : s.masks).push_back(std::move(condition));
    if (bound)
      s.bounds.push_back(std::move(*bound));
  }
  s.score = Slice::of(score, block, s.dot.getResults());
  return s.featureAxis ? std::optional(std::move(s)) : std::nullopt;
}

} // namespace rx
