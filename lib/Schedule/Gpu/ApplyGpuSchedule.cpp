#include "lib/Rewrite/Notes.h"
#include "lib/Schedule/Gpu/Passes.h"
#include "lib/Schedule/Gpu/Workgroups.h"

namespace rx::schedule {
#define GEN_PASS_DEF_APPLYGPUSCHEDULE
#include "lib/Schedule/Gpu/Passes.h.inc"

void applyGpuSchedule(tir::PrimFuncOp kernel) {
  if (kernel.isExternal() || !isParallel(kernel))
    return;
  for (auto block : llvm::make_early_inc_range(kernel.getOps<tir::BlockOp>())) {
    Hint hint = Hint::of(block);
    if (!hint.invocations)
      continue;
    std::optional<Contraction> contraction = Contraction::match(block);
    if (contraction && canTileInWorkgroups(*contraction, hint)) {
      noteTaken(block, "workgroup tiles");
      tileInWorkgroups(*contraction, hint);
    } else if (!hint.rows && findSharableReduction(block)) {
      noteTaken(block, "workgroup reduction");
      reduceInWorkgroups(block, hint.invocations);
    } else {
      emitRemark(block.getLoc()) << "the hint '" << hintAttrName << "' is dropped: a workgroup "
                                 << "cannot share this block in that way";
      block->removeAttr(hintAttrName);
    }
  }
}

namespace {

struct ApplyGpuSchedule : impl::ApplyGpuScheduleBase<ApplyGpuSchedule> {
  void runOnOperation() override {
    SmallVector<tir::PrimFuncOp> kernels = findGpuKernels(getOperation());
    llvm::for_each(kernels, applyGpuSchedule);
    if (kernels.empty())
      markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace rx::schedule
