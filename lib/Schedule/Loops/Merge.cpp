#include "lib/Schedule/Loops/Merge.h"

#include "lib/Analysis/Slice.h"
#include "lib/Schedule/Loops/VectorMath.h"

namespace rx::schedule {

Values startOfPart(LoopBuilder &b, tir::ReduceOp reduce, ValueRange inits) {
  // Repeating the initial value is harmless except in a sum or a product.
  Values start(inits);
  for (auto [index, value] : llvm::enumerate(start)) {
    Operation *combiner = reduce.getMergeBody() ? nullptr : findCombiner(reduce, index);
    if (isa_and_nonnull<arith::AddFOp, arith::AddIOp, arith::XOrIOp>(combiner))
      value = b.zero(value.getType());
    else if (isa_and_nonnull<arith::MulFOp, arith::MulIOp>(combiner))
      value = b.create<arith::ConstantOp>(b.getOneAttr(value.getType()));
  }
  return start;
}

/// A copy of an op of a merge region for other operands, which may be vectors.
static ValueRange apply(LoopBuilder &b, Operation *op, ValueRange operands) {
  auto vector = dyn_cast<VectorType>(operands.front().getType());
  if (Value approximation = vector ? emitVectorMath(b, op, operands.front()) : Value())
    return approximation.getDefiningOp()->getResults();
  Operation *copy = b.insert(op->clone());
  copy->setOperands(operands);
  for (Value result : copy->getResults())
    result.setType(vector ? vector.clone(result.getType()) : result.getType());
  return copy->getResults();
}

static Value cloneConstant(LoopBuilder &b, Value value) {
  if (matchPattern(value, m_Constant()))
    return b.clone(*value.getDefiningOp())->getResult(0);
  IRMapping mapping;
  Operation *kernel = value.getDefiningOp()->getParentOfType<tir::PrimFuncOp>();
  return Slice::of(value, kernel).clone(b, mapping);
}

Values merge(LoopBuilder &b, tir::ReduceOp reduce, ValueRange lhs, ValueRange rhs) {
  Block *body = reduce.getMergeBody();
  if (!body)
    return Values(llvm::map_range(llvm::seq(lhs.size()), [&](size_t index) {
      return apply(b, findCombiner(reduce, index), {lhs[index], rhs[index]}).front();
    }));

  IRMapping mapping;
  mapping.map(body->getArguments().take_front(lhs.size()), lhs);
  mapping.map(body->getArguments().drop_front(lhs.size()), rhs);
  auto lookup = [&](Value value) {
    if (Value known = mapping.lookupOrNull(value))
      return known;
    Value constant = cloneConstant(b, value);
    auto vector = dyn_cast<VectorType>(lhs.front().getType());
    return vector ? b.splat(constant, vector.getNumElements()) : constant;
  };
  for (Operation &op : body->without_terminator())
    if (op.getNumOperands())
      mapping.map(op.getResults(),
                  apply(b, &op, Values(llvm::map_range(op.getOperands(), lookup))));
  return Values(llvm::map_range(body->getTerminator()->getOperands(), lookup));
}

tir::ReduceOp reduceLike(LoopBuilder &b, tir::ReduceOp reduce, ArrayRef<sym::Expr> extents,
                         ValueRange inits, function_ref<Values(ValueRange, ValueRange)> step) {
  auto result = b.create<tir::ReduceOp>(extents, inits, reduce.getMergeBody());
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(result.getBody());
  b.create<tir::YieldOp>(step(result.getAxes(), result.getCarried()));
  if (Block *body = result.getMergeBody()) {
    b.setInsertionPointToStart(body);
    ValueRange states = body->getArguments();
    b.create<tir::YieldOp>(
        merge(b, reduce, states.take_front(inits.size()), states.drop_front(inits.size())));
  }
  return result;
}

} // namespace rx::schedule
