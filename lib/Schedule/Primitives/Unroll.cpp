#include "dialect/TIR/IndexAnalysis.h"
#include "lib/Schedule/Loops/LoopBuilder.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

/// Bounds the code that one loop may grow to.
constexpr int64_t mostUnrolledOps = 1 << 16;

static std::optional<SmallVector<int64_t>> constantExtents(Operation *loop) {
  SmallVector<int64_t> extents;
  for (const tir::LoopAxis &axis : tir::IndexAnalysis().axesOf(loop)) {
    if (!axis.extent.getConstant() || axis.extent.getValue() > mostUnrolledOps)
      return std::nullopt;
    extents.push_back(std::max<int64_t>(axis.extent.getValue(), 0));
  }
  return extents;
}

std::optional<int64_t> countCopies(Operation *loop) {
  auto counted = dyn_cast<tir::ForOp>(loop);
  std::optional<SmallVector<int64_t>> extents = constantExtents(loop);
  if (!isa<tir::ForOp, tir::BlockOp, tir::ReduceOp>(loop) || (counted && counted.getParallel()) ||
      !extents)
    return std::nullopt;
  int64_t copies = 1, size = 0;
  loop->walk([&](Operation *) { ++size; });
  for (int64_t extent : *extents)
    if ((copies *= extent) * size > mostUnrolledOps)
      return std::nullopt;
  return copies;
}

void unroll(Operation *loop) {
  LoopBuilder b(loop);
  SmallVector<int64_t> extents = *constantExtents(loop);
  Block &body = loop->getRegion(0).front();
  Values carried(loop->getOperands().take_back(loop->getNumResults()));
  for (int64_t copy : llvm::seq(*countCopies(loop))) {
    IRMapping mapping;
    for (size_t axis = extents.size(); axis--; copy /= extents[axis])
      mapping.map(body.getArgument(axis), b.index(copy % extents[axis]));
    mapping.map(body.getArguments().drop_front(extents.size()), carried);
    carried = b.cloneBody(body, mapping);
  }
  loop->replaceAllUsesWith(carried);
  loop->erase();
}

/// Returns the steps that `op` has become, or more than `most` if a loop is left in it.
static int64_t unrollFromInside(Operation *op, int64_t most) {
  int64_t steps = 1;
  for (Region &region : op->getRegions())
    for (Block &block : region)
      for (Operation &inner : llvm::make_early_inc_range(block))
        steps = std::max(steps, unrollFromInside(&inner, most));
  if (!isa<tir::ForOp, tir::BlockOp, tir::ReduceOp>(op))
    return steps;
  std::optional<int64_t> copies = countCopies(op);
  if (!copies || steps > most || steps * *copies > most)
    return most + 1;
  unroll(op);
  return steps * *copies;
}

void unrollInnermost(Operation *op, int64_t mostSteps) { unrollFromInside(op, mostSteps); }

} // namespace rx::schedule
