#include "lib/Schedule/Loops/LoopBuilder.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rx::schedule {

sym::Expr volume(MLIRContext *context, ArrayRef<sym::Expr> extents) {
  return sym::product(
      context, llvm::map_to_vector(extents, [](sym::Expr extent) { return sym::max(extent, 0); }));
}

bool isMultipleOf(sym::Expr extent, int64_t factor) {
  return sym::floorDiv(extent, factor) * factor == extent;
}

void inheritAttributes(Operation *successor, DictionaryAttr optional) {
  for (NamedAttribute attribute : optional)
    if (StringRef name = attribute.getName();
        !name.starts_with("meta_schedule.") && !name.starts_with("tir."))
      successor->setAttr(name, attribute.getValue());
}

Value LoopBuilder::index(sym::Expr value) {
  return value.getConstant() ? index(value.getValue()) : create<tir::DimOp>(value);
}

Values LoopBuilder::unflatten(Value flat, ArrayRef<sym::Expr> extents) {
  Values point(extents.size());
  for (size_t axis = extents.size(); axis-- > 1;) {
    // Written without a remainder, the division cancels where the point is flattened again.
    Value extent = index(extents[axis]), outer = div(flat, extent);
    point[axis] = extents[axis].isConstant(1) ? index(0) : sub(flat, mul(outer, extent));
    flat = outer;
  }
  if (!point.empty())
    point.front() = flat;
  return point;
}

Value LoopBuilder::offsetOf(Value buffer, ValueRange indices) {
  Value offset = index(0);
  for (auto [at, size] : llvm::zip(indices, cast<tir::BufferType>(buffer.getType()).getShape()))
    offset = add(mul(offset, index(size)), at);
  return offset;
}

Value LoopBuilder::convertInteger(Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (type.isIndex() || value.getType().isIndex())
    return create<arith::IndexCastOp>(type, value);
  if (type.getIntOrFloatBitWidth() < value.getType().getIntOrFloatBitWidth())
    return create<arith::TruncIOp>(type, value);
  return create<arith::ExtSIOp>(type, value);
}

Value LoopBuilder::splat(Value scalar, int64_t lanes) {
  return createOrFold<vector::BroadcastOp>(VectorType::get(lanes, scalar.getType()), scalar);
}

Value LoopBuilder::integers(Type element, ArrayRef<int64_t> values) {
  auto lanes = llvm::map_to_vector(
      values, [&](int64_t value) -> Attribute { return getIntegerAttr(element, value); });
  auto type = VectorType::get(static_cast<int64_t>(lanes.size()), element);
  return create<arith::ConstantOp>(DenseElementsAttr::get(type, lanes));
}

Value LoopBuilder::ramp(Type element, int64_t lanes, int64_t stride) {
  return integers(element,
                  llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) { return i * stride; }));
}

Value LoopBuilder::firstLanes(Value count, int64_t lanes) {
  Value narrow = createOrFold<arith::IndexCastOp>(getI32Type(), min(count, index(lanes)));
  return less(ramp(getI32Type(), lanes, 1), splat(narrow, lanes));
}

Value LoopBuilder::loadVector(Value buffer, ValueRange indices, int64_t lanes, Value mask) {
  Type element = tir::computeType(cast<tir::BufferType>(buffer.getType()).getElementType());
  return create<tir::LoadOp>(VectorType::get(lanes, element), buffer, indices, mask);
}

Value LoopBuilder::repeat(Value vector, int64_t count) {
  auto type = cast<VectorType>(vector.getType());
  int64_t lanes = type.getNumElements();
  // NEON has no vector of four bytes, and LLVM would widen them on the way.
  if (lanes == 4 && type.getElementType().isInteger(8)) {
    Value word = create<vector::BitCastOp>(VectorType::get(1, getI32Type()), vector);
    return create<vector::BitCastOp>(VectorType::get(count * lanes, getI8Type()),
                                     splat(create<vector::ExtractOp>(word, 0), count));
  }
  auto picks = llvm::map_to_vector(llvm::seq(count * lanes), [&](int64_t i) { return i % lanes; });
  return create<vector::ShuffleOp>(vector, vector, picks);
}

Value LoopBuilder::interleave(Value first, Value second) {
  int64_t lanes = cast<VectorType>(first.getType()).getNumElements();
  SmallVector<int64_t> picks;
  for (int64_t lane = 0; lane < lanes; ++lane)
    llvm::append_values(picks, lane, lanes + lane);
  return create<vector::ShuffleOp>(first, second, picks);
}

Values LoopBuilder::transpose(Values rows) {
  // Interleaves the two halves once for each bit of an index.
  int64_t size = rows.size();
  SmallVector<int64_t> picks[2];
  for (int64_t lane = 0; lane < size; ++lane)
    llvm::append_values(picks[lane >= size / 2], lane, size + lane);
  for (int64_t round = 1; round < size; round *= 2) {
    Values next;
    for (int64_t row = 0; row < size; ++row)
      next.push_back(
          create<vector::ShuffleOp>(rows[row / 2], rows[row / 2 + size / 2], picks[row % 2]));
    rows = next;
  }
  return rows;
}

Values LoopBuilder::cloneBody(Block &body, IRMapping &mapping) {
  for (Operation &op : body.without_terminator())
    clone(op, mapping);
  return lookup(mapping, body.getTerminator()->getOperands());
}

Values LoopBuilder::fold(Value extent, ValueRange inits,
                         function_ref<Values(Value, ValueRange)> body) {
  if (matchPattern(extent, m_Zero()))
    return inits;
  if (matchPattern(extent, m_One()))
    return body(index(0), inits);
  auto loop = create<tir::ForOp>(extent, inits);
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  Values yielded = body(loop.getIndex(), loop.getCarried());
  if (!inits.empty())
    create<tir::YieldOp>(yielded);
  return loop.getResults();
}

void LoopBuilder::forEach(Value extent, function_ref<void(Value)> body) {
  fold(extent, {}, [&](Value index, ValueRange) { return body(index), Values(); });
}

Values LoopBuilder::foldNest(ValueRange extents, ValueRange inits,
                             function_ref<Values(ValueRange, ValueRange)> body) {
  if (extents.empty())
    return body({}, inits);
  return foldNest(extents.drop_back(), inits, [&](ValueRange outer, ValueRange carried) {
    return fold(extents.back(), carried, [&](Value index, ValueRange inner) {
      Values point(outer);
      point.push_back(index);
      return body(point, inner);
    });
  });
}

void LoopBuilder::markLoopsWithin(Block *outer, DictionaryAttr optional) {
  for (Block *body = getInsertionBlock(); body != outer; body = body->getParentOp()->getBlock())
    inheritAttributes(body->getParentOp(), optional);
}

Values LoopBuilder::choose(Value condition, TypeRange types, function_ref<Values()> thenBody,
                           function_ref<Values()> elseBody) {
  if (matchPattern(condition, m_One()))
    return thenBody();
  if (matchPattern(condition, m_Zero()))
    return elseBody ? elseBody() : Values();
  auto branch = create<scf::IfOp>(types, condition, /*addThenBlock=*/true, bool(elseBody));
  InsertionGuard guard(*this);
  for (auto [region, body] : llvm::zip(branch->getRegions(), std::array{thenBody, elseBody})) {
    if (!body)
      continue;
    setInsertionPointToStart(&region.front());
    create<scf::YieldOp>(body());
  }
  return branch.getResults();
}

void LoopBuilder::when(Value condition, function_ref<void()> thenBody,
                       function_ref<void()> elseBody) {
  auto otherwise = [&] { return elseBody(), Values(); };
  choose(
      condition, {}, [&] { return thenBody(), Values(); },
      elseBody ? function_ref<Values()>(otherwise) : nullptr);
}

Values LoopBuilder::foldVectors(Value count, int64_t lanes, bool tail, ValueRange inits,
                                VectorBody body) {
  Value whole = div(count, index(lanes));
  Values results = fold(whole, inits, [&](Value step, ValueRange carried) {
    return body(mul(step, lanes), {}, carried);
  });
  return tail ? foldTail(mul(whole, lanes), count, lanes, results, body) : results;
}

Values LoopBuilder::foldTail(Value done, Value count, int64_t lanes, ValueRange inits,
                             VectorBody body) {
  auto finish = [&] { return body(done, firstLanes(sub(count, done), lanes), inits); };
  auto keep = [&] { return Values(inits); };
  return choose(less(done, count), inits.getTypes(), finish,
                inits.empty() ? nullptr : function_ref<Values()>(keep));
}

} // namespace rx::schedule
