#include "lib/Schedule/Gpu/Lanes.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rx::schedule {

bool isPackable(Type element, int64_t count) {
  int64_t width = element.isIntOrFloat() ? element.getIntOrFloatBitWidth() : 0;
  return count > 1 && llvm::is_contained({8, 16, 32}, width) &&
         llvm::is_contained({32, 64, 128}, width * count);
}

Type packedType(Type element, int64_t count) {
  return count == 1 ? element : VectorType::get(count, element);
}

Value pack(LoopBuilder &b, ValueRange lanes) {
  if (lanes.size() == 1)
    return lanes.front();
  Value packed = b.create<vector::BroadcastOp>(
      packedType(lanes.front().getType(), static_cast<int64_t>(lanes.size())), lanes.front());
  for (size_t lane = 1; lane < lanes.size(); ++lane)
    packed = b.create<vector::InsertOp>(lanes[lane], packed, static_cast<int64_t>(lane));
  return packed;
}

Values unpack(LoopBuilder &b, Value packed) {
  auto type = dyn_cast<VectorType>(packed.getType());
  if (!type)
    return {packed};
  return Values(llvm::map_range(llvm::seq(type.getNumElements()), [&](int64_t lane) -> Value {
    return b.create<vector::ExtractOp>(packed, lane);
  }));
}

Lanes::Lanes(LoopBuilder &builder, const IRMapping &first, BlockArgument axis, int64_t count)
    : b(builder), count(count), mappings(count, first) {
  if (count > 1)
    analysis.emplace(axis, count);
  for (int64_t lane = 1; lane < count; ++lane)
    mappings[lane].map(axis, b.add(first.lookup(Value(axis)), lane));
}

Values Lanes::get(Value value) {
  return Values(llvm::map_range(
      mappings, [&](const IRMapping &mapping) { return mapping.lookupOrDefault(value); }));
}

void Lanes::set(Value value, ValueRange lanes) {
  for (auto [mapping, lane] : llvm::zip(mappings, lanes))
    mapping.map(value, lane);
}

Value Lanes::getPacked(Value value) {
  return vectors.contains(value) ? vectors.lookup(value) : pack(b, get(value));
}

void Lanes::setPacked(Value value, Value packed) {
  vectors.map(value, packed);
  set(value, unpack(b, packed));
}

Value Lanes::copy(const Slice &slice) {
  for (Operation *op : slice.ops)
    copy(op);
  return getPacked(slice.value);
}

void Lanes::copyAround(tir::ReduceOp reduce, function_ref<Values(int64_t, ValueRange)> results) {
  for (Operation &op : reduce->getBlock()->without_terminator()) {
    if (&op != reduce)
      copy(&op);
    for (int64_t lane = 0; &op == reduce && lane < count; ++lane)
      mappings[lane].map(op.getResults(), results(lane, lookup(mappings[lane], reduce.getInits())));
  }
}

void Lanes::copy(Operation *op) {
  if (analysis && analysis->isWide(op)) {
    if (auto reduce = dyn_cast<tir::ReduceOp>(op))
      copyReduction(reduce);
    else if (!copyAsVector(op))
      copyByLane(op);
    return;
  }
  // The other lanes have the first one's results, or lie at constant distances from them.
  b.clone(*op, mappings.front());
  for (Value result : analysis ? op->getResults() : ValueRange()) {
    llvm::SmallDenseMap<int64_t, Value> shifted{{0, mappings.front().lookup(result)}};
    LaneAnalysis::Offsets offsets = *analysis->offsetsOf(result);
    for (auto [mapping, offset] : llvm::zip(mappings, offsets)) {
      if (!shifted.contains(offset))
        shifted.try_emplace(offset, b.add(shifted.lookup(0), b.integer(result.getType(), offset)));
      mapping.map(result, shifted.lookup(offset));
    }
  }
}

bool Lanes::copyAsVector(Operation *op) {
  const IRMapping &first = mappings.front();
  auto fits = [&](Type type) { return isPackable(type, count); };
  if (auto [buffer, indices] = accessOf(op); buffer) {
    auto store = dyn_cast<tir::StoreOp>(op);
    if (!fits(store ? store.getValue().getType() : op->getResult(0).getType()) ||
        !analysis->isContiguous(op))
      return false;
    Value memory = first.lookupOrDefault(Value(buffer));
    if (store)
      b.create<tir::StoreOp>(getPacked(store.getValue()), memory, lookup(first, indices));
    else
      setPacked(op->getResult(0), b.loadVector(memory, lookup(first, indices), count));
    return true;
  }
  auto branch = dyn_cast<scf::IfOp>(op);
  if (!branch || !analysis->isUniform(branch.getCondition()) ||
      !llvm::all_of(op->getResultTypes(), fits))
    return false;
  auto copySide = [&](Block *side) {
    if (!side)
      return Values();
    for (Operation &inner : side->without_terminator())
      copy(&inner);
    return Values(llvm::map_range(side->getTerminator()->getOperands(),
                                  [&](Value value) { return getPacked(value); }));
  };
  auto types =
      llvm::map_to_vector(op->getResultTypes(), [&](Type type) { return packedType(type, count); });
  Values results = b.choose(
      first.lookupOrDefault(Value(branch.getCondition())), types,
      [&] { return copySide(branch.thenBlock()); }, [&] { return copySide(branch.elseBlock()); });
  for (auto [result, packed] : llvm::zip(op->getResults(), results))
    setPacked(result, packed);
  return true;
}

void Lanes::copyReduction(tir::ReduceOp reduce) {
  auto getAll = [&](ValueRange values) {
    Values all;
    for (Value value : values)
      llvm::append_range(all, get(value));
    return all;
  };
  auto setAll = [&](ValueRange values, ValueRange all) {
    for (auto [index, value] : llvm::enumerate(values))
      set(value, all.slice(index * count, count));
  };
  auto joint = b.create<tir::ReduceOp>(reduce.getDomain(), getAll(reduce.getInits()), false);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(joint.getBody());
  for (IRMapping &mapping : mappings)
    mapping.map(reduce.getAxes(), joint.getAxes());
  setAll(reduce.getCarried(), joint.getCarried());
  for (Operation &op : reduce.getBody()->without_terminator())
    copy(&op);
  if (reduce.getNumResults())
    b.create<tir::YieldOp>(getAll(reduce.getBody()->getTerminator()->getOperands()));
  setAll(reduce.getResults(), joint.getResults());
}

/// Lanes that would load one element, such as the byte that holds their fields, share that.
void Lanes::copyByLane(Operation *op) {
  for (auto [lane, mapping] : llvm::enumerate(mappings)) {
    Values operands = lookup(mapping, op->getOperands());
    bool isShareable = !op->getNumRegions() && op->getNumResults() == 1 && lane;
    if (isShareable && operands == lookup(mappings[lane - 1], op->getOperands()))
      mapping.map(op->getResult(0), mappings[lane - 1].lookup(Value(op->getResult(0))));
    else
      b.clone(*op, mapping);
  }
}

} // namespace rx::schedule
