#include "lib/Analysis/LaneAnalysis.h"

#include <numeric>

namespace rx {

/// Keeps products of strides far from overflow.
constexpr int64_t largestStride = 1 << 24;
/// With more lanes than this, only strides are kept.
constexpr int64_t mostListedLanes = 256;
constexpr int deepestCongruence = 6;

std::pair<TypedValue<tir::BufferType>, ValueRange> accessOf(Operation *op) {
  if (auto load = dyn_cast<tir::LoadOp>(op))
    return {load.getBuffer(), load.getIndices()};
  if (auto store = dyn_cast<tir::StoreOp>(op))
    return {store.getBuffer(), store.getIndices()};
  return {};
}

MutableOperandRange mutableIndices(Operation *access) {
  auto load = dyn_cast<tir::LoadOp>(access);
  return load ? load.getIndicesMutable() : cast<tir::StoreOp>(access).getIndicesMutable();
}

static std::optional<int64_t> smallConstant(Value value) {
  APInt constant;
  if (matchPattern(value, m_ConstantInt(&constant)) && constant.abs().ule(largestStride))
    return constant.getSExtValue();
  return std::nullopt;
}

LaneAnalysis::LaneAnalysis(BlockArgument axis, int64_t lanes) : axis(axis), lanes(lanes) {
  strides[axis] = 1;
  congruences[axis] = {lanes, 0, true};
  if (auto reduce = dyn_cast<tir::ReduceOp>(axis.getOwner()->getParentOp()))
    for (Value carried : reduce.getCarried())
      strides[carried] = std::nullopt;
  for (Operation &op : axis.getOwner()->without_terminator())
    visit(&op);
}

std::optional<int64_t> LaneAnalysis::strideOf(Value value) const {
  auto found = strides.find(value);
  return found == strides.end() ? 0 : found->second;
}

void LaneAnalysis::visit(Operation *op) {
  WalkResult search = op->walk([&](Operation *inner) {
    bool uniform =
        llvm::all_of(inner->getOperands(), [&](Value value) { return isUniform(value); });
    return uniform ? WalkResult::advance() : WalkResult::interrupt();
  });
  if (!search.wasInterrupted())
    return;
  // A prefetch is only a hint, so the first lane stands for all.
  auto prefetch = dyn_cast<tir::PrefetchOp>(op);
  if (prefetch ? strideOf(prefetch.getOffset()).has_value() : analyzeArithmetic(op))
    return;
  wide.insert(op);
  for (Value result : op->getResults())
    strides[result] = std::nullopt;
  // A merge region is not part of the loop.
  for (Region &region : op->getRegions().take_front(isa<tir::ReduceOp>(op) ? 1 : 2)) {
    for (Block &block : region) {
      for (Value carried : block.getArguments().take_back(op->getNumResults()))
        strides[carried] = std::nullopt;
      for (Operation &inner : block.without_terminator())
        visit(&inner);
    }
  }
}

std::optional<LaneAnalysis::Offsets> LaneAnalysis::offsetsOf(Value value) const {
  if (std::optional<int64_t> stride = strideOf(value); stride && lanes <= mostListedLanes)
    return Offsets(llvm::map_range(llvm::seq(lanes), [&](int64_t lane) { return lane * *stride; }));
  auto found = irregular.find(value);
  return found == irregular.end() ? std::nullopt : std::optional(found->second);
}

void LaneAnalysis::record(Value value, const Offsets &offsets) {
  bool isRegular = llvm::all_of(
      llvm::seq(lanes), [&](int64_t lane) { return offsets[lane] == lane * offsets[lanes > 1]; });
  strides[value] = isRegular ? std::optional(offsets[lanes > 1]) : std::nullopt;
  if (!isRegular)
    irregular[value] = offsets;
}

static bool isWord(Type type) { return type.isIndex() || type.isInteger(64); }

static bool computesWord(Operation *op) {
  return op && op->getNumResults() == 1 && op->getNumOperands() &&
         isWord(op->getResult(0).getType()) && llvm::all_of(op->getOperandTypes(), isWord);
}

LaneAnalysis::Congruence LaneAnalysis::congruenceOf(Value value, int depth) const {
  if (auto found = congruences.find(value); found != congruences.end())
    return found->second;
  if (std::optional<int64_t> constant = smallConstant(value))
    return {0, *constant, *constant >= 0};
  Operation *op = value.getDefiningOp();
  if (depth > deepestCongruence || !computesWord(op) ||
      !isa<arith::IndexCastOp, arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return {};
  Congruence x = congruenceOf(op->getOperands().front(), depth + 1);
  if (isa<arith::IndexCastOp>(op))
    return x;
  Congruence y = congruenceOf(op->getOperand(1), depth + 1);
  Congruence result{std::gcd(x.modulus, y.modulus), x.remainder + y.remainder,
                    x.isNatural && y.isNatural && !isa<arith::SubIOp>(op)};
  if (isa<arith::SubIOp>(op))
    result.remainder = x.remainder - y.remainder;
  if (isa<arith::MulIOp>(op)) {
    result.modulus =
        std::gcd(x.modulus * y.modulus, std::gcd(x.modulus * y.remainder, y.modulus * x.remainder));
    result.remainder = x.remainder * y.remainder;
  }
  return llvm::isInt<32>(result.modulus) && llvm::isInt<32>(result.remainder) ? result
                                                                              : Congruence();
}

/// Records the result, if its lanes follow from the first.
bool LaneAnalysis::analyzeArithmetic(Operation *op) {
  if (!computesWord(op))
    return false;
  Value lhs = op->getOperands().front(), rhs = op->getOperands().back(), result = op->getResult(0);
  if (isa<arith::MulIOp>(op) && isUniform(lhs))
    std::swap(lhs, rhs);
  std::optional<int64_t> constant = smallConstant(rhs);
  if (isa<arith::FloorDivSIOp, arith::DivUIOp, arith::DivSIOp, arith::RemUIOp, arith::RemSIOp>(
          op)) {
    bool follows = constant > 0 && analyzeDivision(op, *constant);
    hasDivided |= follows;
    return follows;
  }
  if (!isa<arith::IndexCastOp, arith::AddIOp, arith::SubIOp>(op) &&
      !(isa<arith::MulIOp>(op) && constant))
    return false;
  auto combine = [&](int64_t x, int64_t y) {
    return isa<arith::IndexCastOp>(op) ? x
           : isa<arith::MulIOp>(op)    ? x * *constant
           : isa<arith::AddIOp>(op)    ? x + y
                                       : x - y;
  };
  auto isSmall = [](int64_t step) { return std::abs(step) <= largestStride; };
  if (std::optional<int64_t> left = strideOf(lhs), right = strideOf(rhs); left && right) {
    if (!isSmall(combine(*left, *right)))
      return false;
    strides[result] = combine(*left, *right);
  } else {
    std::optional<Offsets> offsets = offsetsOf(lhs), others = offsetsOf(rhs);
    if (!offsets || !others)
      return false;
    for (auto [own, other] : llvm::zip(*offsets, *others))
      own = combine(own, other);
    if (!llvm::all_of(*offsets, isSmall))
      return false;
    record(result, *offsets);
  }
  Congruence first = congruenceOf(result);
  congruences[result] = first;
  return true;
}

bool LaneAnalysis::analyzeDivision(Operation *op, int64_t divisor) {
  Value dividend = op->getOperand(0), result = op->getResult(0);
  Congruence first = congruenceOf(dividend);
  bool isQuotient = !isa<arith::RemUIOp, arith::RemSIOp>(op);
  bool roundsDown = first.isNatural || isa<arith::FloorDivSIOp>(op);
  // A power of two divides the point at which unsigned numbers wrap.
  auto isExactFor = [&](int64_t period) {
    return roundsDown || (isa<arith::DivUIOp, arith::RemUIOp>(op) && llvm::isPowerOf2_64(period));
  };
  // An aligned group does not straddle a multiple of the divisor.
  if (strideOf(dividend) == 1 && divisor % lanes == 0 && first.modulus % lanes == 0 &&
      first.remainder % lanes == 0 && isExactFor(lanes)) {
    strides[result] = !isQuotient;
    congruences[result] = {isQuotient ? 1 : lanes, 0, first.isNatural || !isQuotient};
    return true;
  }
  std::optional<Offsets> offsets = offsetsOf(dividend);
  if (!offsets || first.modulus % divisor || !isExactFor(divisor))
    return false;
  auto apply = [&](int64_t x) {
    return isQuotient ? llvm::divideFloorSigned(x, divisor) : llvm::mod(x, divisor);
  };
  for (int64_t &offset : *offsets)
    offset = apply(first.remainder + offset) - apply(first.remainder);
  record(result, *offsets);
  congruences[result] = {isQuotient ? first.modulus / divisor : 0, apply(first.remainder),
                         first.isNatural || !isQuotient};
  return true;
}

/// One for each lane, or none if they are not constants.
SmallVector<LaneAnalysis::Distance> LaneAnalysis::findDistances(Operation *access) const {
  auto [buffer, indices] = accessOf(access);
  if (!buffer || lanes > mostListedLanes)
    return {};
  SmallVector<Distance> distances(lanes);
  int64_t stride = 1;
  for (auto [index, size] : llvm::reverse(llvm::zip(indices, buffer.getType().getShape()))) {
    std::optional<Offsets> offsets = offsetsOf(index);
    if (!offsets)
      return {};
    for (auto [distance, offset] : llvm::zip(distances, *offsets)) {
      distance.second += offset * stride;
      distance.first.push_back(stride ? 0 : offset);
    }
    int64_t known = size.getConstant().value_or(0);
    stride =
        known > 0 && known <= largestStride && stride * known <= largestStride ? stride * known : 0;
  }
  return distances;
}

bool LaneAnalysis::isContiguous(Operation *access) const {
  auto [buffer, indices] = accessOf(access);
  if (llvm::any_of(indices, [&](Value index) { return irregular.contains(index); })) {
    SmallVector<Distance> all = findDistances(access);
    return !all.empty() && llvm::all_of(llvm::seq(lanes), [&](int64_t lane) {
      return all[lane] == Distance(all.front().first, lane);
    });
  }
  ArrayRef<sym::Expr> shape = buffer.getType().getShape();
  while (!indices.empty() && shape.back().isConstant(1) && isUniform(indices.back()))
    shape = shape.drop_back(), indices = indices.drop_back();
  return !indices.empty() && strideOf(indices.back()) == 1 &&
         llvm::all_of(indices.drop_back(), [&](Value index) { return isUniform(index); });
}

SmallVector<LaneAnalysis::Run> LaneAnalysis::findRuns(Operation *load) const {
  SmallVector<Distance> at = isa<tir::LoadOp>(load) ? findDistances(load) : SmallVector<Distance>();
  auto order = llvm::to_vector(llvm::seq<int64_t>(at.size()));
  llvm::stable_sort(order, [&](int64_t a, int64_t b) { return at[a] < at[b]; });
  SmallVector<Run> runs;
  for (ArrayRef<int64_t> rest = order; !rest.empty();) {
    // Lanes that lie close together share runs, of which the last ends at the last of them.
    size_t count = 1;
    while (count < rest.size() && at[rest[count]].first == at[rest[0]].first &&
           at[rest[count]].second - at[rest[count - 1]].second < lanes)
      ++count;
    int64_t origin = at[rest[0]].second, span = at[rest[count - 1]].second - origin + 1;
    int64_t length = llvm::bit_floor<uint64_t>(std::min(span, lanes)), end = 0;
    for (int64_t lane : rest.take_front(count)) {
      int64_t place = at[lane].second - origin;
      if (place >= end) {
        runs.push_back({rest[0], std::min(place, span - length), length, Offsets(lanes, -1)});
        end = runs.back().start + length;
      }
      runs.back().places[lane] = place - runs.back().start;
    }
    rest = rest.drop_front(count);
  }
  return 2 * runs.size() <= order.size() && runs.size() <= 8 ? runs : SmallVector<Run>();
}

bool LaneAnalysis::readsSmallTable(Operation *load) const {
  auto [buffer, indices] = accessOf(load);
  if (!isa<tir::LoadOp>(load) || indices.empty() || offsetsOf(indices.back()))
    return false;
  int64_t length = buffer.getType().getShape().back().getConstant().value_or(0);
  return (length == lanes || length == 2 * lanes) && llvm::isPowerOf2_64(lanes) && lanes <= 16 &&
         tir::elementBytes(buffer.getType().getElementType()) == 4 &&
         llvm::all_of(indices.drop_back(), [&](Value index) { return isUniform(index); });
}

bool LaneAnalysis::needsGather(Operation *op) const {
  return op
      ->walk([&](Operation *inner) {
        bool gathers = isWide(inner) && accessOf(inner).first && !isContiguous(inner);
        return gathers ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

bool LaneAnalysis::canWiden(Operation *op) const {
  auto isSupported = [&](Operation *inner) {
    // Whatever holds a buffer of its own needs one for each lane.
    if (isa<tir::AllocOp, tir::CallOp, scf::WhileOp>(inner))
      return false;
    if (!isWide(inner))
      return true;
    if (llvm::any_of(inner->getOperandTypes(), llvm::IsaPred<VectorType>) ||
        llvm::any_of(inner->getResultTypes(), llvm::IsaPred<VectorType>))
      return false;
    if (auto loop = dyn_cast<tir::ForOp>(inner))
      return isUniform(loop.getExtent());
    if (isa<tir::LoadOp, tir::StoreOp>(inner))
      return !accessOf(inner).second.empty();
    return isa<tir::ReduceOp, scf::IfOp>(inner) ||
           (isa<arith::ArithDialect, math::MathDialect>(inner->getDialect()) &&
            OpTrait::hasElementwiseMappableTraits(inner));
  };
  return !op->walk([&](Operation *inner) {
              return isSupported(inner) ? WalkResult::advance() : WalkResult::interrupt();
            }).wasInterrupted();
}

} // namespace rx
