#include "lib/Rewrite/Notes.h"
#include "lib/Schedule/Gpu/Passes.h"
#include "lib/Schedule/Gpu/Workgroups.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rx::schedule {
#define GEN_PASS_DEF_APPLYGPUSCHEDULE
#include "lib/Schedule/Gpu/Passes.h.inc"

namespace {

/// Emits the block's hint and the smaller ones, each for the sizes that suit no earlier one. The
/// last serves all that are left.
template <typename Form>
bool emitVersions(tir::BlockOp block, const std::optional<Form> &form,
                  bool (*isLegal)(const Form &, const Hint &),
                  Indicator (*suits)(const Form &, const Hint &),
                  void (*emit)(const Form &, const Hint &, Indicator)) {
  SmallVector<Hint> hints{Hint::of(block)};
  if (auto smaller = block->getAttrOfType<ArrayAttr>(smallerAttrName))
    for (Attribute each : smaller)
      hints.push_back(isa<tir::ScheduleAttr>(each) ? cast<tir::ScheduleAttr>(each).getHint()
                                                   : Hint());
  if (!form || !llvm::all_of(hints, [&](const Hint &hint) { return isLegal(*form, hint); }))
    return false;
  Indicator isLeft = sym::Expr::constant(block.getContext(), 1);
  for (const Hint &hint : hints) {
    Indicator fits = &hint == &hints.back() ? isLeft : suits(*form, hint);
    if (Indicator taken = sym::min(isLeft, fits); !taken.isConstant(0))
      emit(*form, hint, taken);
    isLeft = sym::min(isLeft, negated(fits));
  }
  return true;
}

bool holdsBuffer(tir::BlockOp block) {
  return block.walk([](tir::AllocOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

/// The path that it took; empty if its hint does not apply.
StringRef applyHint(tir::BlockOp block, const Hint &hint) {
  if (!hint.invocations) {
    if (block.getAxes().empty() || holdsBuffer(block))
      return {};
    return spreadPoints(block, hint), "vector loads";
  }
  if (emitVersions(block, OnlineSoftmax::match(block), canAttendInWorkgroups, suitsAttention,
                   attendInWorkgroups))
    return "attention in workgroups";
  if (emitVersions(block, Contraction::match(block), canTileInWorkgroups, suitsTiles,
                   tileInWorkgroups))
    return hint.pairs ? "cooperative matrices" : "workgroup tiles";
  if (hint.rows || hint.lanes > hint.invocations || !findSharableReduction(block))
    return {};
  return reduceInWorkgroups(block, hint), "workgroup reduction";
}

void applyToBlocks(ArrayRef<tir::BlockOp> blocks) {
  tir::BlockOp first = blocks.front();
  Hint hint = Hint::of(first);
  if (blocks.size() > 1) {
    noteTaken(first, "a workgroup for each row");
    tir::BlockOp rows = mergeRows(blocks, Hint::of(blocks[1]).merge);
    runRowsInWorkgroups(rows, hint.invocations);
    rows.erase();
  } else if (!hint.invocations && !hint.lanes) {
    return;
  } else if (StringRef path = applyHint(first, hint); !path.empty()) {
    noteTaken(first, path);
    first.erase();
  } else {
    emitRemark(first.getLoc()) << "the hint '" << hintAttrName << "' is dropped: a workgroup "
                               << "cannot share this block in that way";
    first->removeAttr(hintAttrName);
  }
}

struct ApplyGpuSchedule : impl::ApplyGpuScheduleBase<ApplyGpuSchedule> {
  void runOnOperation() override {
    SmallVector<tir::PrimFuncOp> kernels = findGpuKernels(getOperation());
    llvm::for_each(kernels, applyGpuSchedule);
    if (kernels.empty())
      markAllAnalysesPreserved();
  }
};

} // namespace

void applyGpuSchedule(tir::PrimFuncOp kernel) {
  if (kernel.isExternal() || !isParallel(kernel))
    return;
  for (auto block : llvm::to_vector(kernel.getOps<tir::BlockOp>()))
    if (block->removeAttr(inlineAttrName) && findOnlyReader(block))
      inlineIntoReader(block);
  auto all = llvm::to_vector(kernel.getOps<tir::BlockOp>());
  for (ArrayRef<tir::BlockOp> blocks = all; !blocks.empty();) {
    size_t count = 1;
    int64_t depth =
        blocks.size() > 1 && Hint::of(blocks[0]).invocations ? Hint::of(blocks[1]).merge : 0;
    while (depth && count < blocks.size() && Hint::of(blocks[count]).merge == depth &&
           canMergeRows(blocks.take_front(count + 1), depth))
      ++count;
    applyToBlocks(blocks.take_front(count));
    blocks = blocks.drop_front(count);
  }
}

} // namespace rx::schedule
