#include "lib/Schedule/Loops/LoopBuilder.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

/// In scalar operations: a microsecond or two of vector code, a few times what a hand-over costs.
constexpr int64_t leastTaskWork = 1 << 16;
constexpr int64_t assumedTripCount = 16;

bool isExpensive(Operation *op) {
  using namespace math;
  return isa<MathDialect>(op->getDialect()) &&
         !isa<AbsFOp, AbsIOp, CopySignOp, FloorOp, CeilOp, RoundEvenOp, TruncOp>(op);
}

sym::Expr estimateWork(Operation *op) {
  MLIRContext *context = op->getContext();
  if (!op->getNumRegions())
    return sym::Expr::constant(context, isExpensive(op) ? mathCost : 1);
  sym::Expr work = sym::Expr::constant(context, 0);
  for (Region &region : op->getRegions())
    for (Block &block : region)
      for (Operation &inner : block.without_terminator())
        work = work + estimateWork(&inner);
  return TypeSwitch<Operation *, sym::Expr>(op)
      .Case<tir::BlockOp, tir::ReduceOp>(
          [&](auto loop) { return work * volume(context, loop.getDomain()); })
      .Case([&](tir::ForOp) { return work * assumedTripCount; })
      .Default(work);
}

void parallelize(tir::BlockOp block, sym::Expr work, int64_t mostTasks) {
  LoopBuilder b(block);
  sym::Dims extents = block.getDomain();
  sym::Expr points = volume(b.getContext(), extents);
  if (!points.isKnown() || sym::provesAtMost(points, b.expr(1)) ||
      (!mostTasks && work.isKnown() && sym::provesAtMost(work, b.expr(leastTaskWork))))
    return;
  Value count = b.index(points), perTask = b.index(1);
  if (mostTasks) {
    perTask = b.createOrFold<arith::MaxSIOp>(b.ceilDiv(count, b.index(mostTasks)), perTask);
  } else if (work.isKnown()) {
    Value perPoint = b.createOrFold<arith::MaxSIOp>(b.div(b.index(work), count), b.index(1));
    perTask = b.ceilDiv(b.index(leastTaskWork), perPoint);
  }
  auto tasks = b.create<tir::ForOp>(b.ceilDiv(count, perTask), ValueRange(), /*parallel=*/true);
  inheritAttributes(tasks, block->getDiscardableAttrDictionary());
  b.setInsertionPointToStart(tasks.getBody());
  // The points of one task take turns with its scratch.
  for (auto alloc : llvm::make_early_inc_range(block.getOps<tir::AllocOp>()))
    if (!alloc.getZeroed() && alloc.getSymbols().empty())
      alloc->moveBefore(tasks.getBody()->getTerminator());
  Value first = b.mul(tasks.getIndex(), perTask);
  b.forEach(b.min(perTask, b.sub(count, first)), [&](Value step) {
    for (auto [axis, index] : llvm::zip(block.getAxes(), b.unflatten(b.add(first, step), extents)))
      axis.replaceAllUsesWith(index);
    auto &body = block.getBody()->getOperations();
    b.getBlock()->getOperations().splice(b.getInsertionPoint(), body, body.begin(),
                                         std::prev(body.end()));
  });
  block.erase();
}

} // namespace rx::schedule
