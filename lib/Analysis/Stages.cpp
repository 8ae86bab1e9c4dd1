#include "lib/Analysis/Stages.h"
#include "lib/Analysis/Contraction.h"

#include "mlir/IR/Matchers.h"

namespace rx {
namespace {

StageKind classifyReduction(tir::ReduceOp reduce, tir::BlockOp stage) {
  std::optional<Contraction> contraction = Contraction::match(stage, reduce);
  return !contraction               ? StageKind::Reduction
         : contraction->isBatched() ? StageKind::BatchedContraction
                                    : StageKind::Contraction;
}

/// Whether the store reaches every element of its buffer exactly once.
bool fillsBuffer(tir::StoreOp store) {
  auto stage = dyn_cast<tir::BlockOp>(store->getParentOp());
  if (!stage || !isa<tir::PrimFuncOp>(stage->getParentOp()) ||
      isa<VectorType>(store.getValue().getType()))
    return false;
  sym::Dims domain = stage.getDomain();
  llvm::SmallBitVector used(domain.size());
  for (auto [index, size] : llvm::zip(store.getIndices(), store.getBuffer().getType().getShape())) {
    if (size.isConstant(1) && matchPattern(index, m_Zero()))
      continue;
    auto axis = dyn_cast<BlockArgument>(index);
    if (!axis || used[axis.getArgNumber()] || domain[axis.getArgNumber()] != size)
      return false;
    used.set(axis.getArgNumber());
  }
  return llvm::all_of(llvm::enumerate(domain),
                      [&](auto axis) { return used[axis.index()] || axis.value().isConstant(1); });
}

} // namespace

StageKind classifyStage(tir::BlockOp stage) {
  StageKind kind = StageKind::Movement;
  int loads = 0;
  stage.getBody()->walk([&](Operation *op) {
    if (auto reduce = dyn_cast<tir::ReduceOp>(op))
      kind = std::max(kind, classifyReduction(reduce, stage));
    else if (isa<tir::ForOp, tir::BlockOp, LoopLikeOpInterface>(op))
      kind = std::max(kind, StageKind::Reduction);
    else if (isa<tir::LoadOp>(op)
                 ? ++loads > 1
                 : !isa<tir::StoreOp, tir::YieldOp, arith::ConstantOp>(op) &&
                       (op->getNumResults() != 1 || !op->getResult(0).getType().isIndex()))
      kind = std::max(kind, StageKind::Elementwise);
  });
  return kind;
}

/// Whether the user has scheduled the kernel, or gives hints for that. Fusion would lose that.
static bool hasOwnSchedule(tir::PrimFuncOp kernel) {
  static constexpr StringLiteral keys[] = {"tir.is_scheduled",
                                           "tir.schedule.vectorize",
                                           "tir.schedule.tensorize",
                                           "meta_schedule.parallel",
                                           "meta_schedule.vectorize",
                                           "meta_schedule.unroll_explicit",
                                           "meta_schedule.unroll_implicit",
                                           "meta_schedule.auto_tensorize"};
  auto isMarked = [](Operation *op) {
    return llvm::any_of(keys, [&](StringRef key) { return op->hasAttr(key); });
  };
  return isMarked(kernel) || llvm::any_of(kernel.getOps<tir::BlockOp>(), isMarked);
}

std::optional<StageKind> classifyKernel(tir::PrimFuncOp kernel) {
  if (kernel.isExternal() || hasOwnSchedule(kernel))
    return std::nullopt;
  DenseSet<Value> filled;
  for (auto [argument, parameter] : llvm::zip(kernel.getArguments(), tir::getParameters(kernel))) {
    if (parameter.access == tir::Access::InOut)
      return std::nullopt;
    if (parameter.access == tir::Access::Read)
      filled.insert(argument);
  }

  StageKind kind = StageKind::Movement;
  for (Operation &op : kernel.getBody().front().without_terminator()) {
    auto stage = dyn_cast<tir::BlockOp>(op);
    if (!stage) {
      bool isSetUp =
          isa<tir::AllocOp, sym::CheckOp>(op) || (isPure(&op) && op.getNumRegions() == 0);
      if (!isSetUp)
        return std::nullopt;
      continue;
    }
    WalkResult irregular = stage.getBody()->walk([&](Operation *inner) {
      if (auto load = dyn_cast<tir::LoadOp>(inner))
        return WalkResult(
            success(filled.contains(load.getBuffer()) && !isa<VectorType>(load.getType())));
      if (auto store = dyn_cast<tir::StoreOp>(inner))
        return WalkResult(success(fillsBuffer(store)));
      return WalkResult(
          failure(isa<tir::AllocOp, tir::ViewOp, tir::CallOp, tir::PrefetchOp>(inner)));
    });
    if (irregular.wasInterrupted())
      return std::nullopt;
    for (auto store : stage.getOps<tir::StoreOp>())
      if (!filled.insert(store.getBuffer()).second)
        return std::nullopt;
    kind = std::max(kind, classifyStage(stage));
  }
  bool fillsAll =
      llvm::all_of(kernel.getArguments(), [&](Value buffer) { return filled.contains(buffer); });
  return fillsAll ? std::optional(kind) : std::nullopt;
}

} // namespace rx
