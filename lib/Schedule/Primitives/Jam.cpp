// Several neighbouring points of a block in one pass of its body, so that they share the loads that
// they have in common: a window's weights, and the pixels where windows overlap.
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {
namespace {

/// Copies ops once for each point, op by op.
class Jammer {
public:
  Jammer(LoopBuilder &builder, const LaneAnalysis &along, SmallVector<IRMapping> points)
      : b(builder), along(along), points(std::move(points)) {}

  /// Returns what the body yields, point after point.
  Values copy(Block &body) {
    for (Operation &op : body.without_terminator())
      copy(&op);
    return lookup(body.getTerminator()->getOperands());
  }

private:
  Values lookup(ValueRange values) {
    Values all;
    for (IRMapping &point : points)
      for (Value value : values)
        all.push_back(point.lookupOrDefault(value));
    return all;
  }

  void map(ValueRange values, ValueRange all) {
    for (auto [index, point] : llvm::enumerate(points))
      point.map(values, all.slice(index * values.size(), values.size()));
  }

  void share(ValueRange values, ValueRange common) {
    for (IRMapping &point : points)
      point.map(values, common);
  }

  void copy(Operation *op) {
    auto branch = dyn_cast<scf::IfOp>(op);
    if (auto reduce = dyn_cast<tir::ReduceOp>(op); reduce && along.isWide(op))
      return copyReduction(reduce);
    if (branch && along.isWide(op) && op->getNumResults() && along.isUniform(branch.getCondition()))
      return copyBranch(branch);
    if (op->getNumResults() && along.isUniform(op->getResult(0)))
      return share(op->getResults(), b.clone(*op, points.front())->getResults());
    for (IRMapping &point : points)
      b.clone(*op, point);
  }

  void copyReduction(tir::ReduceOp reduce) {
    auto joint = b.create<tir::ReduceOp>(reduce.getDomain(), lookup(reduce.getInits()));
    inheritAttributes(joint, reduce->getDiscardableAttrDictionary());
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(joint.getBody());
    share(reduce.getAxes(), joint.getAxes());
    map(reduce.getCarried(), joint.getCarried());
    b.create<tir::YieldOp>(copy(*reduce.getBody()));
    map(reduce.getResults(), joint.getResults());
  }

  void copyBranch(scf::IfOp branch) {
    SmallVector<Type> types;
    for (size_t point = 0; point < points.size(); ++point)
      llvm::append_range(types, branch.getResultTypes());
    map(branch.getResults(),
        b.choose(
            points.front().lookupOrDefault(Value(branch.getCondition())), types,
            [&] { return copy(*branch.thenBlock()); }, [&] { return copy(*branch.elseBlock()); }));
  }

  LoopBuilder &b;
  const LaneAnalysis &along;
  SmallVector<IRMapping> points;
};

} // namespace

bool canJam(BlockArgument axis) {
  DenseSet<Value> read, written;
  // Only loads may be shared, and none of them may see a store.
  WalkResult walk = axis.getOwner()->walk([&](Operation *op) {
    if (Value buffer = accessOf(op).first)
      (isa<tir::LoadOp>(op) ? read : written).insert(tir::rootBuffer(buffer));
    else if (!isa<tir::ReduceOp, scf::IfOp>(op) && !isMemoryEffectFree(op))
      return WalkResult::interrupt();
    return WalkResult::advance();
  });
  return !walk.wasInterrupted() &&
         llvm::none_of(written, [&](Value buffer) { return read.contains(buffer); });
}

tir::BlockOp jam(BlockArgument axis, int64_t count) {
  auto block = cast<tir::BlockOp>(axis.getOwner()->getParentOp());
  LoopBuilder b(block);
  sym::Dims extents = block.getDomain();
  sym::Expr length = sym::max(extents[axis.getArgNumber()], 0);
  extents[axis.getArgNumber()] = sym::ceilDiv(length, count);
  auto groups = b.create<tir::BlockOp>(extents);
  b.setInsertionPointToStart(groups.getBody());
  Value first = b.mul(groups.getAxes()[axis.getArgNumber()], count);
  auto pointAt = [&](Value index) {
    IRMapping point;
    point.map(block.getAxes(), groups.getAxes());
    point.map(axis, index);
    return point;
  };
  LaneAnalysis along(axis, LaneAnalysis::wholeAxis);
  auto together = [&] {
    auto points = llvm::map_to_vector(llvm::seq(count),
                                      [&](int64_t index) { return pointAt(b.add(first, index)); });
    Jammer(b, along, std::move(points)).copy(*block.getBody());
  };
  auto singly = [&] {
    b.forEach(b.sub(b.index(length), first), [&](Value index) {
      Jammer(b, along, {pointAt(b.add(first, index))}).copy(*block.getBody());
    });
  };
  if (isMultipleOf(length, count))
    together();
  else
    b.when(b.less(first, b.index(length - count + 1)), together, singly);
  block.erase();
  return groups;
}

} // namespace rx::schedule
