#include "lib/Rewrite/Notes.h"
#include "lib/Schedule/Gpu/Passes.h"
#include "lib/Schedule/Gpu/Workgroups.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {
#define GEN_PASS_DEF_CHOOSEGPUSCHEDULE
#include "lib/Schedule/Gpu/Passes.h.inc"

namespace {

/// A version of a tile, which is taken if it makes `fill` workgroups for each core, and the result
/// has `least` rows and columns.
struct Candidate {
  int64_t invocations, lanes, rows, vectors, steps, split;
  double fill;
  int64_t least;

  Hint hintFor(const Gpu &gpu) const {
    Hint hint;
    hint.invocations = invocations, hint.lanes = lanes, hint.rows = rows, hint.vectors = vectors;
    hint.steps = steps, hint.split = split, hint.chunk = least;
    hint.tasks = static_cast<int64_t>(std::ceil(fill * static_cast<double>(gpu.cores)));
    return hint;
  }
};

/// From 128 by 128 results down to one row of 16.
constexpr Candidate usualTiles[] = {{256, 16, 8, 8, 16, 0, 1.5, 65},
                                    {128, 16, 8, 4, 16, 0, 1.5, 33},
                                    {256, 8, 4, 4, 64, 4, 0.5, 17},
                                    {256, 4, 4, 4, 128, 16, 0, 3},
                                    {256, 4, 1, 4, 256, 64, 0, 0}};
/// In subgroups and matrices rather than invocations and sums.
constexpr Candidate matrixTiles[] = {
    {8, 4, 4, 2, 32, 0, 1, 65}, {4, 2, 2, 2, 64, 0, 1, 33}, {4, 2, 1, 1, 128, 0, 0, 3}};
constexpr Candidate attentionTiles[] = {{256, 16, 4, 4, 32, 0, 1, 33},
                                        {256, 16, 1, 4, 64, 0, 0, 0}};

/// A longer row keeps one workgroup busy for too long.
constexpr int64_t longestMergedRow = 32768;

bool mayReach(tir::BlockOp block, ArrayRef<BlockArgument> axes, int64_t least) {
  return countPoints(block.getContext(), axes).getConstant().value_or(least) >= least;
}

bool asksForCooperativeFetch(tir::ReduceOp reduce) {
  for (Operation *op = reduce; op; op = op->getParentOp())
    if (Attribute hint = op->getAttr("meta_schedule.cooperative_fetch"))
      return !matchPattern(hint, m_Zero());
  return false;
}

/// Makes it smaller until the device has room for it: first in steps, then in invocations.
bool fit(Hint &hint, const Gpu &gpu, int64_t fewestSteps, function_ref<int64_t()> sharedBytes) {
  while (hint.invocations > gpu.invocations || sharedBytes() > gpu.sharedBytes) {
    if (hint.invocations <= gpu.invocations && hint.steps > std::max(fewestSteps, 4 * hint.split)) {
      hint.steps /= 2;
    } else if (hint.invocations > 32 && !hint.pairs) {
      hint.invocations /= 2, hint.split /= 2;
    } else {
      return false;
    }
  }
  return true;
}

/// Keeps those that some sizes would take.
void attachVersions(tir::BlockOp block, ArrayRef<Hint> hints,
                    function_ref<Indicator(const Hint &)> suits) {
  SmallVector<Attribute> kept;
  for (const Hint &hint : hints) {
    Indicator fits = suits(hint);
    if (!fits.isConstant(0) || &hint == &hints.back())
      kept.push_back(tir::ScheduleAttr::get(block.getContext(), hint));
    if (fits.isConstant(1))
      break;
  }
  block->setAttr(hintAttrName, kept.front());
  if (kept.size() > 1)
    block->setAttr(smallerAttrName,
                   ArrayAttr::get(block.getContext(), ArrayRef(kept).drop_front()));
}

bool chooseAttention(tir::BlockOp block, const Gpu &gpu) {
  std::optional<OnlineSoftmax> softmax = OnlineSoftmax::match(block);
  if (!softmax)
    return false;
  int64_t features = extentOf(softmax->featureAxis).getConstant().value_or(64);
  int64_t width = extentOf(softmax->widthAxis()).getConstant().value_or(64);
  SmallVector<Hint> hints;
  for (const Candidate &candidate : attentionTiles) {
    Hint hint = candidate.hintFor(gpu);
    hint.jam = features <= 32 ? 2 : features <= 64 ? 4 : 8;
    hint.steps = std::min<int64_t>(hint.steps, llvm::PowerOf2Ceil(std::max<int64_t>(width, 16)));
    if (fit(hint, gpu, 16, [&] { return sharedBytesOfAttention(hint); }) &&
        canAttendInWorkgroups(*softmax, hint))
      hints.push_back(hint);
  }
  if (!hints.empty())
    attachVersions(block, hints, [&](const Hint &hint) { return suitsAttention(*softmax, hint); });
  return !hints.empty();
}

bool chooseTiles(tir::BlockOp block, const Gpu &gpu) {
  std::optional<Contraction> c = Contraction::match(block);
  if (!c)
    return false;
  TileAxes axes(*c);
  bool fills = (c->column || mayReach(block, axes.rows, 8)) && mayReach(block, axes.columns, 8) &&
               mayReach(block, c->reduce.getAxes(), 8);
  if (!fills && !asksForCooperativeFetch(c->reduce))
    return noteMissed(block, "workgroup tiles", "it has fewer than 8 columns or steps"), false;
  int64_t depth = countPoints(block.getContext(), c->reduce.getAxes()).getConstant().value_or(1024);
  SmallVector<Hint> hints;
  auto offer = [&](Hint hint) {
    // A short sum has no use for a long block, nor for many slices of it.
    for (int64_t side = hint.pairs ? gpu.matrix : 4; hint.steps >= 2 * std::max(depth, side);) {
      hint.steps /= 2;
      if (hint.split > 1 && hint.steps < 4 * hint.split && hint.invocations > 32)
        hint.split /= 2, hint.invocations /= 2;
    }
    hint.split = std::min(hint.split, hint.steps);
    if (fit(hint, gpu, hint.pairs ? gpu.matrix : 8, [&] { return sharedBytesOfTiles(*c, hint); }) &&
        canTileInWorkgroups(*c, hint))
      hints.push_back(hint);
  };
  for (const Candidate &candidate : gpu.matrix ? ArrayRef(matrixTiles) : std::nullopt) {
    Hint hint = candidate.hintFor(gpu);
    hint.invocations *= gpu.subgroup, hint.pairs = 1;
    if (hint.invocations <= gpu.invocations)
      offer(hint);
  }
  // What matrices leave is a few rows, or a very long sum.
  for (const Candidate &candidate : ArrayRef(usualTiles).take_back(hints.empty() ? 99 : 2))
    offer(candidate.hintFor(gpu));
  if (hints.empty())
    return noteMissed(block, "workgroup tiles", "it sums integers"), false;
  attachVersions(block, hints, [&](const Hint &hint) { return suitsTiles(*c, hint); });
  return true;
}

/// The block's reduction, if that is long enough to share and runs along memory.
tir::ReduceOp findRowReduction(tir::BlockOp block) {
  tir::ReduceOp reduce = findSharableReduction(block);
  bool isContiguous =
      reduce && llvm::any_of(reduce.getBody()->getTerminator()->getOperands(), [&](Value next) {
        return runsAlong(Slice::of(next, block), innermostOf(reduce.getAxes()));
      });
  return isContiguous && mayReach(block, reduce.getAxes(), 32) ? reduce : nullptr;
}

/// About four terms for each. Subgroups of up to 64 are then full.
int64_t invocationsFor(tir::ReduceOp reduce, const Gpu &gpu) {
  int64_t length = countPoints(reduce.getContext(), reduce.getAxes()).getConstant().value_or(512);
  return std::clamp<int64_t>(llvm::bit_floor<uint64_t>(length / 4), 64,
                             gpu.invocations < 256 ? 128 : 256);
}

bool chooseReduction(tir::BlockOp block, const Gpu &gpu) {
  constexpr int64_t termsOfEachInPart = 32;
  tir::ReduceOp reduce = findSharableReduction(block);
  Hint hint;
  if (findRowReduction(block)) {
    hint.invocations = invocationsFor(reduce, gpu);
  } else if (reduce && mayReach(block, reduce.getAxes(), 256) &&
             countPoints(block.getContext(), block.getAxes()).getConstant() < 1024 * gpu.cores) {
    hint.invocations = gpu.invocations < 256 ? 128 : 256;
    hint.lanes = mayReach(block, block.getAxes(), 16) ? 32 : 0;
  } else {
    return false;
  }
  int64_t part = termsOfEachInPart * hint.invocations / std::max<int64_t>(hint.lanes, 1);
  if (mayReach(block, reduce.getAxes(), 4 * part))
    hint.split = part, hint.tasks = 4 * gpu.cores;
  return hint.attachTo(block), true;
}

/// The axis, counted from the last, along which the block reads if that is not the last; or zero.
int64_t findTransposition(tir::BlockOp block) {
  ArrayRef<BlockArgument> axes = block.getAxes();
  for (auto load : block.getOps<tir::LoadOp>()) {
    Slice read = Slice::of(load, block);
    if (!read.dependsOn(axes.back()) || runsAlong(read, axes.back()))
      continue;
    for (auto [count, axis] : llvm::enumerate(llvm::reverse(axes)))
      if (runsAlong(read, axis) && mayReach(block, axis, 8))
        return static_cast<int64_t>(count) + 1;
  }
  return 0;
}

void choosePoints(tir::BlockOp block, const Gpu &gpu) {
  Hint hint;
  for (size_t count = 2; canFuseAxes(block, count); ++count)
    hint.fuse = static_cast<int64_t>(count);
  // With fewer points, more invocations are worth more than wider loads.
  if (!mayReach(block, block.getAxes(), 512 * gpu.cores) || block.getAxes().empty() ||
      !mayReach(block, block.getAxes().take_back(std::max<int64_t>(hint.fuse, 1)), 16) ||
      block.walk([](tir::AllocOp) { return WalkResult::interrupt(); }).wasInterrupted())
    return;
  LaneAnalysis analysis(block.getAxes().back(), 4);
  if (llvm::none_of(block.getOps<tir::StoreOp>(),
                    [&](Operation *store) { return analysis.isContiguous(store); }))
    return;
  hint.lanes = 4;
  hint.transpose = hint.fuse ? 0 : findTransposition(block);
  hint.attachTo(block);
}

/// How many of the blocks, from the first on, a workgroup takes one row through.
size_t chooseRows(ArrayRef<tir::BlockOp> blocks, const Gpu &gpu) {
  auto isProduct = [](tir::BlockOp block) {
    return Contraction::match(block) || OnlineSoftmax::match(block);
  };
  const tir::BlockOp *found = llvm::find_if(
      blocks, [](tir::BlockOp block) { return !block.getOps<tir::ReduceOp>().empty(); });
  tir::ReduceOp reduce = found == blocks.end() ? nullptr : findRowReduction(*found);
  if (!reduce)
    return 0;
  sym::Expr length = countPoints(reduce.getContext(), reduce.getAxes());
  ArrayRef<BlockArgument> axes = tir::BlockOp(*found).getAxes();
  size_t depth = innermostOf(axes) ? innermostOf(axes).getArgNumber() + 1 : !axes.empty();
  // An unknown length is taken to be short, unless it is an area.
  if (!depth ||
      length.getConstant().value_or(reduce.getAxes().size() > 1 ? INT32_MAX : 0) > longestMergedRow)
    return 0;
  size_t count = 0;
  for (tir::BlockOp block : blocks) {
    if (block->hasAttr(hintAttrName) || isProduct(block) ||
        !canMergeRows(blocks.take_front(count + 1), depth))
      break;
    // A row of any other length could be far longer, or leave the workgroup idle.
    sym::Expr row = countPoints(block.getContext(), block.getAxes().drop_front(depth));
    if (!row.isConstant(1) && (row != length || !block.getOps<tir::ReduceOp>().empty()))
      break;
    ++count;
  }
  if (count < 2 || found >= blocks.begin() + count)
    return 0;
  Hint first, later;
  first.invocations = invocationsFor(reduce, gpu), later.merge = static_cast<int64_t>(depth);
  for (tir::BlockOp block : blocks.take_front(count))
    (block == blocks.front() ? first : later).attachTo(block);
  return count;
}

/// A padded copy costs a dispatch and a trip through memory, and a window can test its indices.
bool isWorthInlining(tir::BlockOp producer) {
  tir::BlockOp reader = findOnlyReader(producer);
  WalkResult computes = producer.walk([](Operation *op) {
    return WalkResult(success(isa<tir::LoadOp, scf::IfOp, arith::ConstantOp, arith::SelectOp>(op) ||
                              llvm::none_of(op->getResultTypes(), llvm::IsaPred<FloatType>)));
  });
  if (!reader || computes.wasInterrupted() || reader.getOps<tir::ReduceOp>().empty())
    return false;
  Slice element = Slice::of((*producer.getOps<tir::StoreOp>().begin()).getValue(), producer);
  return runsAlong(element, innermostOf(producer.getAxes()));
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
  if (kernel->hasAttr(plainAttrName))
    return;
  Gpu gpu = Gpu::of(kernel);
  auto all = llvm::to_vector(kernel.getOps<tir::BlockOp>());
  for (auto [index, block] : llvm::enumerate(all)) {
    if (block->hasAttr(hintAttrName))
      continue;
    if (isWorthInlining(block))
      block->setAttr(inlineAttrName, UnitAttr::get(block.getContext()));
    else if (!chooseRows(ArrayRef(all).drop_front(index), gpu) &&
             !(findSharableReduction(block) &&
               (chooseAttention(block, gpu) || chooseTiles(block, gpu) ||
                chooseReduction(block, gpu))))
      choosePoints(block, gpu);
  }
}

} // namespace rx::schedule
