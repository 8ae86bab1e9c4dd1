// Indices that are provably out of bounds.
#include "dialect/TIR/AccessAnalysis.h"
#include "dialect/TIR/IndexAnalysis.h"

namespace rx::tir {

using sym::Expr;

static LogicalResult verifyIndices(Operation *access, Value buffer, ValueRange position,
                                   IndexAnalysis &indices) {
  if (!isUnconditional(access))
    return success();
  SmallVector<LoopAxis> axes = indices.axesAround(access);
  for (const LoopAxis &axis : axes) {
    // In a loop that never runs, or only for some outer indices, the extremes may not be reached.
    auto limits = [&](const LoopAxis &other) { return sym::contains(other.extent, axis.index); };
    if (sym::provesAtMost(axis.extent, Expr::constant(access->getContext(), 0)) ||
        llvm::any_of(axes, limits))
      return success();
  }
  ArrayRef<Expr> shape = cast<BufferType>(buffer.getType()).getShape();
  for (auto [axis, value, size] : llvm::enumerate(position, shape)) {
    Expr index = indices.toExpr(value);
    if (llvm::any_of(axes,
                     [&, size = size](auto &a) { return a.index == index && a.extent == size; }))
      continue;
    sym::Prover prover = indices.proverAt(access);
    Expr low = extremeValue(index, axes, false), high = extremeValue(index, axes, true);
    bool below = prover.provesNonNegative(-low - 1);
    if (!below && !prover.provesNonNegative(high - size))
      continue;
    InFlightDiagnostic error = emitError(access->getLoc())
                               << "index out of bounds: it reaches " << toString(below ? low : high)
                               << " on axis " << axis << " of ";
    if (auto argument = dyn_cast<BlockArgument>(buffer))
      error << "'"
            << getParameters(access->getParentOfType<PrimFuncOp>())[argument.getArgNumber()]
                   .name.getValue()
            << "', ";
    return error << "a buffer of shape " << sym::toString(shape);
  }
  return success();
}

LogicalResult verifyBounds(PrimFuncOp kernel) {
  IndexAnalysis indices;
  LogicalResult result = success();
  kernel.walk([&](Operation *op) {
    if (auto load = dyn_cast<LoadOp>(op); load && !load.getMask())
      result = verifyIndices(op, load.getBuffer(), load.getIndices(), indices);
    else if (auto store = dyn_cast<StoreOp>(op); store && !store.getMask())
      result = verifyIndices(op, store.getBuffer(), store.getIndices(), indices);
    // What follows a run-time check may never be reached.
    bool stops = failed(result) || isa<AssertOp, sym::CheckOp>(op);
    return stops ? WalkResult::interrupt() : WalkResult::advance();
  });
  return result;
}

} // namespace rx::tir
