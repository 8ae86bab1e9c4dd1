#include "lib/Schedule/Attention/SoftmaxEmitter.h"

#include "lib/Schedule/Loops/VectorMath.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rx::schedule {

SoftmaxEmitter::SoftmaxEmitter(LoopBuilder &builder, const OnlineSoftmax &softmax, const Hint &hint)
    : b(builder), s(softmax), hint(hint), lanes(hint.lanes), type(s.elementType()),
      keyCount(extentOf(s.keyAxis())), width(extentOf(s.widthAxis())),
      features(extentOf(s.featureAxis)), alongKeys(s.keyAxis(), lanes),
      alongFeatures(s.featureAxis, lanes) {}

SoftmaxEmitter::Keys SoftmaxEmitter::findKeys(IRMapping axes) {
  Keys keys{b.index(0), b.index(keyCount)};
  axes.map(s.keyAxis(), keys.first);
  for (const OnlineSoftmax::Bound &bound : s.bounds) {
    Value lhs = bound.lhs.clone(b, axes);
    // By how much the first key passes. Each later one has one less, or one more.
    Value slack = b.add(b.sub(lhs, bound.rhs.clone(b, axes)), -bound.margin);
    if (bound.isUpper)
      keys.end = b.add(b.min(b.add(keys.end, -1), slack), 1);
    else
      keys.first = b.max(keys.first, b.sub(b.index(0), slack));
  }
  return {b.min(keys.first, b.index(keyCount)), b.max(keys.end, b.index(0))};
}

Value SoftmaxEmitter::seesAny(const IRMapping &axes, Keys keys) {
  if (s.masks.empty())
    return b.truth(true);
  auto test = [&](Value offset, Value mask, ValueRange found) {
    Widener widener(b, alongKeys, axes, b.add(keys.first, offset), mask);
    Value visible = mask;
    for (const Slice &condition : s.masks)
      visible = visible ? b.both(visible, widener.widen(condition)) : widener.widen(condition);
    return Values{b.create<arith::OrIOp>(found.front(), visible)};
  };
  Values found = b.foldVectors(b.sub(keys.end, keys.first), lanes, /*tail=*/true,
                               b.splat(b.truth(false), lanes), test);
  return b.create<vector::ReductionOp>(vector::CombiningKind::OR, found.front());
}

Value SoftmaxEmitter::emitScores(Widener &widener, Value products, bool limited,
                                 ArrayRef<Operation *> staged) {
  DenseSet<Operation *> done(staged.begin(), staged.end());
  auto evaluate = [&](const Slice &slice) {
    for (Operation *op : slice.ops)
      if (done.insert(op).second)
        widener.widen(op);
    return widener.vectorOf(slice.value);
  };
  widener.setVector(s.dot.getResult(0), products);
  Value scores = evaluate(s.score);
  for (ArrayRef<Slice> conditions :
       {ArrayRef<Slice>(s.masks), limited ? s.limits : ArrayRef<Slice>()})
    for (const Slice &condition : conditions)
      scores = b.select(evaluate(condition), scores, minusInfinities());
  return scores;
}

Value SoftmaxEmitter::raise(Value peak, Value score) {
  return b.select(b.create<arith::CmpFOp>(arith::CmpFPredicate::OGT, score, peak), score, peak);
}

Value SoftmaxEmitter::weigh(Value score, Value peak) {
  Value power = b.create<arith::SubFOp>(score, peak);
  return type.isF32() ? emitExpOfNonPositive(b, power) : b.create<math::ExpOp>(power);
}

Value SoftmaxEmitter::fma(Value x, Value y, Value z) { return b.create<vector::FMAOp>(x, y, z); }

Value SoftmaxEmitter::lowestPeaks() {
  return b.splat(b.clone(*s.reduce.getInits()[0].getDefiningOp())->getResult(0), lanes);
}

Value SoftmaxEmitter::minusInfinities() {
  return b.splat(b.create<arith::ConstantOp>(b.getFloatAttr(type, -INFINITY)), lanes);
}

Value SoftmaxEmitter::loadSplat(Value buffer, ValueRange indices) {
  return b.splat(b.create<tir::LoadOp>(buffer, indices), lanes);
}

void SoftmaxEmitter::store(Value value, Value buffer, ValueRange indices) {
  b.create<tir::StoreOp>(value, buffer, indices);
}

void SoftmaxEmitter::spread(tir::BlockOp pieces) {
  // As `estimateWork` would count the two products, were they apart.
  constexpr int64_t workOfProduct = 4;
  sym::Expr work = keyCount * (width + features) * workOfProduct;
  for (BlockArgument axis : s.block.getAxes())
    work = axis == s.featureAxis ? work : work * extentOf(axis);
  inheritAttributes(pieces, s.block->getDiscardableAttrDictionary());
  if (hint.threads)
    parallelize(pieces, work, hint.tasks);
}

} // namespace rx::schedule
