#include "lib/Schedule/Loops/Widener.h"

#include "lib/Schedule/Loops/BlockedSum.h"
#include "lib/Schedule/Loops/VectorMath.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rx::schedule {

Widener::Widener(LoopBuilder &builder, const LaneAnalysis &analysis, IRMapping outer, Value first,
                 Value mask)
    : b(builder), analysis(analysis), scalars(std::move(outer)), mask(mask) {
  scalars.map(analysis.axis, first);
}

Value Widener::vectorOf(Value value) {
  if (Value vector = vectors.lookupOrNull(value))
    return vector;
  Value first = b.splat(scalars.lookupOrDefault(value), analysis.lanes);
  int64_t stride = *analysis.strideOf(value);
  return stride ? b.add(first, b.ramp(value.getType(), analysis.lanes, stride)) : first;
}

Values Widener::vectorsOf(ValueRange values) {
  return Values(llvm::map_range(values, [&](Value value) { return vectorOf(value); }));
}

SmallVector<Type> Widener::vectorTypes(TypeRange types) const {
  return llvm::map_to_vector(
      types, [&](Type type) -> Type { return VectorType::get(analysis.lanes, type); });
}

Values Widener::indicesOf(Operation *access) {
  ValueRange indices = accessOf(access).second;
  bool contiguous = analysis.isContiguous(access);
  Values result;
  for (Value index : indices)
    result.push_back(contiguous || analysis.isUniform(index) ? scalars.lookupOrDefault(index)
                                                             : vectorOf(index));
  // Lanes that all store to one element scatter to it.
  if (llvm::all_of(indices, [&](Value index) { return analysis.isUniform(index); }))
    result.back() = vectorOf(indices.back());
  return result;
}

Values Widener::widen(Block &block) {
  for (Operation &op : block.without_terminator())
    widen(&op);
  return vectorsOf(block.getTerminator()->getOperands());
}

Value Widener::widen(const Slice &slice) {
  for (Operation *op : slice.ops)
    widen(op);
  return vectorOf(slice.value);
}

void Widener::widen(Operation *op) {
  if (!analysis.isWide(op)) {
    b.clone(*op, scalars);
    return;
  }
  Location outer = b.getLoc();
  b.setLoc(op->getLoc());
  Values results =
      TypeSwitch<Operation *, Values>(op)
          .Case([&](tir::LoadOp load) { return Values{widenLoad(load)}; })
          .Case([&](tir::StoreOp store) {
            Value value = vectorOf(store.getValue());
            b.create<tir::StoreOp>(value, scalars.lookupOrDefault(Value(store.getBuffer())),
                                   indicesOf(store), mask);
            return Values();
          })
          .Case<tir::ForOp, tir::ReduceOp>([&](Operation *) { return widenLoop(op); })
          .Case([&](scf::IfOp branch) { return widenBranch(branch); })
          .Default([&](Operation *) { return widenElementwise(op); });
  vectors.map(op->getResults(), results);
  b.setLoc(outer);
}

Value Widener::widenLoad(tir::LoadOp load) {
  Value buffer = scalars.lookupOrDefault(Value(load.getBuffer()));
  if (!mask && analysis.readsEveryOther(load)) {
    // The second vector ends at the last lane's element, so nothing beyond that is read.
    Values first = lookup(scalars, load.getIndices()), second = first;
    second.back() = b.add(first.back(), analysis.lanes - 1);
    auto picks = llvm::map_to_vector(llvm::seq(analysis.lanes), [&](int64_t lane) {
      return 2 * lane + (2 * lane >= analysis.lanes);
    });
    return b.create<vector::ShuffleOp>(b.loadVector(buffer, first, analysis.lanes),
                                       b.loadVector(buffer, second, analysis.lanes), picks);
  }
  Values indices = indicesOf(load);
  auto emit = [&] { return Values{b.loadVector(buffer, indices, analysis.lanes, mask)}; };
  if (analysis.strideOf(load.getIndices().back()) ||
      !llvm::all_of(load.getIndices().drop_back(),
                    [&](Value index) { return analysis.isUniform(index); }))
    return emit().front();

  // Clamped, wrapped and broadcast indices are mostly consecutive, and a gather is slow enough to
  // be worth finding that out.
  Value lanes = indices.back(), first = b.create<vector::ExtractOp>(lanes, 0);
  Value consecutive =
      b.add(b.splat(first, analysis.lanes), b.ramp(b.getIndexType(), analysis.lanes, 1));
  Value strays = b.create<arith::CmpIOp>(arith::CmpIPredicate::ne, lanes, consecutive);
  Value gathers = b.create<vector::ReductionOp>(
      vector::CombiningKind::OR, mask ? b.create<arith::AndIOp>(strays, mask) : strays);
  return b
      .choose(gathers, vectorTypes(load.getType()), emit,
              [&] { return indices.back() = first, emit(); })
      .front();
}

Values Widener::widenLoop(Operation *loop) {
  Block &body = loop->getRegion(0).front(), *outer = b.getInsertionBlock();
  auto step = [&](ValueRange point, ValueRange carried) {
    b.markLoopsWithin(outer, loop->getDiscardableAttrDictionary());
    scalars.map(body.getArguments().take_front(point.size()), point);
    vectors.map(body.getArguments().drop_front(point.size()), carried);
    return widen(body);
  };
  if (auto reduce = dyn_cast<tir::ReduceOp>(loop))
    return foldSums(b, reduce.getDomain(), vectorsOf(reduce.getInits()), findRunningSums(reduce),
                    step);
  auto inOrder = cast<tir::ForOp>(loop);
  return b.foldNest(scalars.lookupOrDefault(Value(inOrder.getExtent())),
                    vectorsOf(inOrder.getInits()), step);
}

Values Widener::widenBranch(scf::IfOp branch) {
  SmallVector<Type> types = vectorTypes(branch.getResultTypes());
  auto widenRegion = [&](Region &region) {
    return region.empty() ? Values() : widen(region.front());
  };
  if (analysis.isUniform(branch.getCondition()))
    return b.choose(
        scalars.lookupOrDefault(Value(branch.getCondition())), types,
        [&] { return widenRegion(branch.getThenRegion()); },
        [&] { return widenRegion(branch.getElseRegion()); });

  // Each side runs under its own mask, and only if some lane takes it.
  auto predicated = [&](Region &region, Value taken) {
    if (region.empty() || llvm::hasSingleElement(region.front()))
      return widenRegion(region);
    Value outer = std::exchange(mask, mask ? b.create<arith::AndIOp>(mask, taken) : taken);
    Values results = b.choose(
        b.create<vector::ReductionOp>(vector::CombiningKind::OR, mask), types,
        [&] { return widenRegion(region); },
        [&] { return Values(llvm::map_range(types, [&](Type type) { return b.zero(type); })); });
    mask = outer;
    return results;
  };
  Value condition = vectorOf(branch.getCondition());
  Values results = predicated(branch.getThenRegion(), condition);
  Value all = b.splat(b.create<arith::ConstantIntOp>(1, 1), analysis.lanes);
  Values others = predicated(branch.getElseRegion(), b.create<arith::XOrIOp>(condition, all));
  for (auto [result, other] : llvm::zip(results, others))
    result = b.create<arith::SelectOp>(condition, result, other);
  return results;
}

Values Widener::widenElementwise(Operation *op) {
  Values operands = vectorsOf(op->getOperands());
  if (Value approximation = emitVectorMath(b, op, operands.front()))
    return {approximation};
  Operation *clone = b.insert(op->clone());
  clone->setOperands(operands);
  // A sum of products may use fused multiply-adds, as it would in a tile.
  if (isa<arith::AddFOp, arith::MulFOp>(op) && isa<tir::ReduceOp>(op->getParentOp()))
    clone->setAttr("fastmath", b.getAttr<arith::FastMathFlagsAttr>(arith::FastMathFlags::contract));
  for (auto [result, type] : llvm::zip(clone->getResults(), vectorTypes(op->getResultTypes())))
    result.setType(type);
  return clone->getResults();
}

} // namespace rx::schedule
