#include "lib/Analysis/LaneAnalysis.h"

namespace rx {

/// Keeps products of strides far from overflow.
constexpr int64_t largestStride = 1 << 24;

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
  aligned.insert(axis);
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
  if (std::optional<int64_t> stride = strideOfResult(op);
      stride && std::abs(*stride) <= largestStride) {
    strides[op->getResult(0)] = stride;
    return;
  }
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

std::optional<int64_t> LaneAnalysis::strideOfResult(Operation *op) {
  auto isWord = [](Type type) { return type.isIndex() || type.isInteger(64); };
  if (op->getNumResults() != 1 || op->getNumOperands() == 0 ||
      !isWord(op->getResult(0).getType()) || !llvm::all_of(op->getOperandTypes(), isWord))
    return std::nullopt;
  Value lhs = op->getOperands().front(), rhs = op->getOperands().back();
  if (isa<arith::AddIOp, arith::MulIOp>(op) && isUniform(lhs))
    std::swap(lhs, rhs);
  std::optional<int64_t> left = strideOf(lhs), right = strideOf(rhs), constant = smallConstant(rhs);
  if (!left || !right)
    return std::nullopt;
  auto isMultiple = [&](Value value) {
    auto product = value.getDefiningOp<arith::MulIOp>();
    return llvm::any_of(
        product ? ValueRange(product->getOperands()) : ValueRange(value),
        [&](Value factor) { return smallConstant(factor).value_or(1) % lanes == 0; });
  };

  if (isa<arith::IndexCastOp, arith::AddIOp, arith::SubIOp>(op)) {
    bool isCast = isa<arith::IndexCastOp>(op);
    if (aligned.contains(lhs) && (isCast || (*right == 0 && isMultiple(rhs))))
      aligned.insert(op->getResult(0));
    return isCast ? *left : isa<arith::AddIOp>(op) ? *left + *right : *left - *right;
  }
  if (isa<arith::MulIOp>(op) && constant)
    return *left * *constant;
  // An aligned group does not straddle a multiple of the divisor. Truncation needs it not negative.
  if (aligned.contains(lhs) && constant > 0 && *constant % lanes == 0) {
    if (isa<arith::FloorDivSIOp, arith::DivUIOp>(op) || (isa<arith::DivSIOp>(op) && lhs == axis))
      return 0;
    if (isa<arith::RemUIOp>(op) || (isa<arith::RemSIOp>(op) && lhs == axis))
      return aligned.insert(op->getResult(0)), 1;
  }
  return std::nullopt;
}

bool LaneAnalysis::isContiguous(Operation *access) const {
  auto [buffer, indices] = accessOf(access);
  ArrayRef<sym::Expr> shape = buffer.getType().getShape();
  while (!indices.empty() && shape.back().isConstant(1) && isUniform(indices.back()))
    shape = shape.drop_back(), indices = indices.drop_back();
  return !indices.empty() && strideOf(indices.back()) == 1 &&
         llvm::all_of(indices.drop_back(), [&](Value index) { return isUniform(index); });
}

bool LaneAnalysis::readsEveryOther(Operation *access) const {
  ValueRange indices = accessOf(access).second;
  return isa<tir::LoadOp>(access) && !indices.empty() && strideOf(indices.back()) == 2 &&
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
    if (isa<tir::AllocOp, tir::CallOp>(inner))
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
