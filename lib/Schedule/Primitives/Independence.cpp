#include "dialect/TIR/IndexAnalysis.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "llvm/ADT/MapVector.h"

namespace rx::schedule {

using sym::Expr;

bool isIndependent(tir::ForOp loop) {
  if (!loop.getInits().empty() || loop.getParallel())
    return loop.getParallel();
  llvm::MapVector<Value, SmallVector<Operation *>> uses;
  DenseSet<Value> written;
  loop.walk([&](Operation *op) {
    for (Value operand : op->getOperands()) {
      if (!isa<tir::BufferType>(operand.getType()))
        continue;
      Value root = tir::rootBuffer(operand);
      uses[root].push_back(op);
      if (hasEffect<MemoryEffects::Write>(op, operand) &&
          !loop->isAncestor(root.getParentBlock()->getParentOp()))
        written.insert(root);
    }
  });

  tir::IndexAnalysis analysis;
  Expr index = analysis.toExpr(loop.getIndex());
  size_t depth = analysis.axesAround(loop).size() + 1;
  // Each iteration keeps to a range of some axis, and the ranges are no longer than their step.
  auto separates = [&](Value buffer, size_t axis) {
    Expr step, start, end;
    for (Operation *op : uses[buffer]) {
      if (accessOf(op).first != buffer ||
          llvm::any_of(op->getOperandTypes(), llvm::IsaPred<VectorType>) ||
          llvm::any_of(op->getResultTypes(), llvm::IsaPred<VectorType>))
        return false;
      std::optional<sym::Linear> linear =
          sym::asLinear(analysis.toExpr(accessOf(op).second[axis]), index);
      if (!linear || linear->coefficient.getConstant() <= 0 ||
          (step && step != linear->coefficient))
        return false;
      SmallVector<tir::LoopAxis> around = analysis.axesAround(op);
      ArrayRef<tir::LoopAxis> inner = ArrayRef(around).drop_front(depth);
      Expr low = tir::extremeValue(linear->rest, inner, false);
      Expr high = tir::extremeValue(linear->rest, inner, true);
      step = linear->coefficient;
      start = start ? sym::min(start, low) : low;
      end = end ? sym::max(end, high) : high;
    }
    return !sym::contains(start, index) && sym::provesAtMost(end - start + 1, step);
  };
  return llvm::all_of(written, [&](Value buffer) {
    size_t rank = cast<tir::BufferType>(buffer.getType()).getShape().size();
    return llvm::any_of(llvm::seq(rank), [&](size_t axis) { return separates(buffer, axis); });
  });
}

} // namespace rx::schedule
