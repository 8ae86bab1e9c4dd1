#include "lib/Rewrite/Notes.h"
#include "lib/Schedule/Gpu/Passes.h"
#include "lib/Schedule/Gpu/Workgroups.h"

namespace rx::schedule {
#define GEN_PASS_DEF_CHOOSEGPUSCHEDULE
#include "lib/Schedule/Gpu/Passes.h.inc"

namespace {

bool asksForCooperativeFetch(tir::ReduceOp reduce) {
  for (Operation *op = reduce; op; op = op->getParentOp())
    if (Attribute hint = op->getAttr("meta_schedule.cooperative_fetch"))
      return !matchPattern(hint, m_Zero());
  return false;
}

/// 32 by 64 results, 4 by 4 in each invocation of the largest workgroup that every device has.
Hint usualTiles() {
  Hint hint;
  hint.invocations = 128, hint.lanes = 16, hint.rows = hint.vectors = 4, hint.steps = 16;
  return hint;
}

Hint choose(tir::BlockOp block) {
  tir::ReduceOp reduce = findSharableReduction(block);
  if (!reduce)
    return {};
  auto mayReach = [&](ArrayRef<BlockArgument> axes, int64_t least) {
    return countPoints(block.getContext(), axes).getConstant().value_or(least) >= least;
  };
  ArrayRef<BlockArgument> steps = reduce.getAxes();
  if (std::optional<Contraction> contraction = Contraction::match(block)) {
    TileAxes axes(*contraction);
    bool fillsTiles = mayReach(axes.rows, 8) && mayReach(axes.columns, 16) && mayReach(steps, 8);
    if (!canTileInWorkgroups(*contraction, usualTiles()))
      noteMissed(block, "workgroup tiles", "it sums integers");
    else if (fillsTiles || asksForCooperativeFetch(reduce))
      return usualTiles();
    else
      noteMissed(block, "workgroup tiles", "it has fewer than 8 rows, 16 columns or 8 steps");
  }

  // An invocation to a point is better if the points keep the device busy and lie side by side.
  bool isContiguous =
      llvm::any_of(reduce.getBody()->getTerminator()->getOperands(),
                   [&](Value next) { return runsAlong(Slice::of(next, block), steps.back()); });
  Hint hint;
  if ((isContiguous && mayReach(steps, 32)) ||
      (!mayReach(block.getAxes(), 4096) && mayReach(steps, 256)))
    hint.invocations = 64;
  return hint;
}

struct ChooseGpuSchedule : impl::ChooseGpuScheduleBase<ChooseGpuSchedule> {
  void runOnOperation() override {
    SmallVector<tir::PrimFuncOp> kernels = findGpuKernels(getOperation());
    llvm::for_each(kernels, chooseGpuSchedule);
    if (kernels.empty())
      markAllAnalysesPreserved();
  }
};

} // namespace

void chooseGpuSchedule(tir::PrimFuncOp kernel) {
  if (kernel.isExternal() || !isParallel(kernel))
    return noteMissed(kernel, "workgroups", "its loops run in order");
  noteTaken(kernel, "Vulkan");
  for (auto block : kernel.getOps<tir::BlockOp>())
    if (!block->hasAttr(hintAttrName) && !kernel->hasAttr(plainAttrName))
      choose(block).attachTo(block);
}

} // namespace rx::schedule
