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
  return analysis.isUniform(value)
             ? first
             : b.add(first, b.integers(value.getType(), *analysis.offsetsOf(value)));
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

Value Widener::loadRuns(tir::LoadOp load, ArrayRef<LaneAnalysis::Run> runs) {
  Value result;
  for (const LaneAnalysis::Run &run : runs) {
    Values start(llvm::map_range(load.getIndices(), [&](Value index) {
      return b.add(scalars.lookupOrDefault(index), (*analysis.offsetsOf(index))[run.lane]);
    }));
    start.back() = b.add(start.back(), run.start);
    Value part = b.loadVector(scalars.lookupOrDefault(Value(load.getBuffer())), start, run.length);
    SmallVector<int64_t> places, blend;
    for (auto [lane, place] : llvm::enumerate(run.places)) {
      places.push_back(std::max<int64_t>(place, 0));
      blend.push_back(static_cast<int64_t>(lane) + (place < 0 ? 0 : analysis.lanes));
    }
    part = b.create<vector::ShuffleOp>(part, part, places);
    result = result ? b.create<vector::ShuffleOp>(result, part, blend) : part;
  }
  return result;
}

/// LLVM makes one permutation of each vector's worth of the table.
Value Widener::lookUp(tir::LoadOp load) {
  int64_t lanes = analysis.lanes, length = load.getBuffer().getType().getShape().back().getValue();
  auto word = [&](int64_t value) { return b.splat(b.integer(b.getI32Type(), value), lanes); };
  Value index = b.create<arith::IndexCastOp>(VectorType::get(lanes, b.getI32Type()),
                                             vectorOf(load.getIndices().back()));
  Value within = b.create<arith::AndIOp>(index, word(lanes - 1)), result;
  Values start = lookup(scalars, load.getIndices());
  for (int64_t first = 0; first < length; first += lanes) {
    start.back() = b.index(first);
    Value part = b.loadVector(scalars.lookupOrDefault(Value(load.getBuffer())), start, lanes);
    Value picked = part;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Value place = b.create<vector::ExtractOp>(within, lane);
      picked =
          b.create<vector::InsertOp>(b.create<vector::ExtractElementOp>(part, place), picked, lane);
    }
    result = result ? b.select(b.less(index, word(first)), result, picked) : picked;
  }
  return result;
}

Value Widener::widenLoad(tir::LoadOp load) {
  Value buffer = scalars.lookupOrDefault(Value(load.getBuffer()));
  if (!mask && !analysis.isContiguous(load))
    if (SmallVector<LaneAnalysis::Run> runs = analysis.findRuns(load); !runs.empty())
      return loadRuns(load, runs);
  if (analysis.readsSmallTable(load))
    return lookUp(load);
  Values indices = indicesOf(load);
  auto emit = [&] { return Values{b.loadVector(buffer, indices, analysis.lanes, mask)}; };
  if (analysis.offsetsOf(load.getIndices().back()) ||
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

/// A scalar that implies the condition in every lane. Null unless that only compares values whose
/// lanes lie at known distances, so that the outermost ones tell.
Value Widener::holdsInAllLanes(Value condition) {
  using Predicate = arith::CmpIPredicate;
  if (analysis.isUniform(condition))
    return scalars.lookupOrDefault(condition);
  if (llvm::is_contained(assumed, condition))
    return b.truth(true);
  if (auto both = condition.getDefiningOp<arith::AndIOp>()) {
    Value lhs = holdsInAllLanes(both.getLhs()), rhs = holdsInAllLanes(both.getRhs());
    return lhs && rhs ? b.both(lhs, rhs) : Value();
  }
  auto comparison = condition.getDefiningOp<arith::CmpIOp>();
  if (!comparison)
    return {};
  std::optional<LaneAnalysis::Offsets> lhs = analysis.offsetsOf(comparison.getLhs()),
                                       rhs = analysis.offsetsOf(comparison.getRhs());
  if (!lhs || !rhs ||
      !llvm::is_contained(
          {Predicate::slt, Predicate::sle, Predicate::sgt, Predicate::sge, Predicate::ult},
          comparison.getPredicate()))
    return {};
  auto holdsAt = [&](int64_t lane) -> Value {
    auto at = [&](Value value, int64_t offset) {
      return b.add(scalars.lookupOrDefault(value), b.integer(value.getType(), offset));
    };
    return b.create<arith::CmpIOp>(comparison.getPredicate(), at(comparison.getLhs(), (*lhs)[lane]),
                                   at(comparison.getRhs(), (*rhs)[lane]));
  };
  auto lanes = llvm::to_vector(llvm::seq(analysis.lanes));
  auto [lowest, highest] = std::minmax_element(lanes.begin(), lanes.end(), [&](auto i, auto j) {
    return (*lhs)[i] - (*rhs)[i] < (*lhs)[j] - (*rhs)[j];
  });
  Value first = holdsAt(*lowest);
  return b.both(first, holdsAt(*highest));
}

Values Widener::widenBranch(scf::IfOp branch) {
  SmallVector<Type> types = vectorTypes(branch.getResultTypes());
  auto widenThen = [&] { return widen(*branch.thenBlock()); };
  if (analysis.isUniform(branch.getCondition()))
    return b.choose(scalars.lookupOrDefault(Value(branch.getCondition())), types, widenThen,
                    [&] { return branch.elseBlock() ? widen(*branch.elseBlock()) : Values(); });
  // Lanes that would gather under masks are faster one by one, each on its own side.
  std::optional<Slice> slice;
  if (types.size() == 1 && tir::isElementType(branch.getResult(0).getType()) &&
      analysis.needsGather(branch) && onlyReadsUpTo(branch) &&
      branch->getBlock() == analysis.axis.getOwner() && isa<tir::BlockOp>(branch->getParentOp()))
    slice = Slice::of(branch.getResult(0), branch->getParentOp());
  // The interior of a pad or a window needs neither masks nor tests of its lanes.
  Value isInterior = mask && !slice ? Value() : holdsInAllLanes(branch.getCondition());
  if (!isInterior)
    return widenUnderMasks(branch);
  if (matchPattern(isInterior, m_One()))
    return widenThen();
  // A clone would lose the block arguments that the first version has mapped.
  auto widenInterior = [&] { return Widener(*this).widen(*branch.thenBlock()); };
  return b.choose(isInterior, types, widenInterior,
                  [&] { return slice ? Values{computeByLane(*slice)} : widenUnderMasks(branch); });
}

Value Widener::computeByLane(const Slice &slice) {
  Value lanes = b.allocate(b.expr(analysis.lanes), slice.value.getType());
  b.forEach(b.index(analysis.lanes), [&](Value lane) {
    IRMapping own = scalars;
    own.map(analysis.axis, b.add(scalars.lookup(Value(analysis.axis)), lane));
    b.when(mask ? b.create<vector::ExtractElementOp>(mask, lane) : b.truth(true),
           [&] { b.create<tir::StoreOp>(slice.clone(b, own), lanes, lane); });
  });
  return b.loadVector(lanes, b.index(0), analysis.lanes);
}

Values Widener::widenUnderMasks(scf::IfOp branch) {
  SmallVector<Type> types = vectorTypes(branch.getResultTypes());
  auto widenRegion = [&](Region &region) {
    return region.empty() ? Values() : widen(region.front());
  };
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
  if (Value approximation = emitVectorMath(b, op, operands))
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
