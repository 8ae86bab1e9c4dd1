#include "lib/Schedule/Cpu/CostModel.h"

#include "lib/Schedule/Loops/LoopBuilder.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "lib/Schedule/Tiles/TileEpilogue.h"

#include <numeric>

namespace rx::schedule {
namespace {

constexpr double assumedExtent = 64, horizontalCost = 12;
constexpr double gatherLaneCost = 1.5, scatterLaneCost = 8, runCost = 2, edgeShare = 0.125;
/// Up to so many steps of a window are unrolled.
constexpr int64_t mostUnrolledSteps = 16;

double sizeOf(ArrayRef<sym::Expr> extents) {
  double size = 1;
  for (sym::Expr extent : extents)
    size *= std::max<double>(extent.getConstant().value_or(assumedExtent), 1);
  return size;
}

/// Whether it is the second side of a test of indices, and so runs only at the edges.
bool isAtEdge(Region &region) {
  auto branch = dyn_cast<scf::IfOp>(region.getParentOp());
  Operation *test = branch ? branch.getCondition().getDefiningOp() : nullptr;
  while (isa_and_nonnull<arith::AndIOp>(test))
    test = test->getOperand(1).getDefiningOp();
  return region.getRegionNumber() == 1 && isa_and_nonnull<arith::CmpIOp>(test) &&
         test->getOperand(0).getType().isIndex();
}

/// Whether it reads or writes anything lane by lane.
bool gathers(const LaneAnalysis &analysis, Operation *root) {
  return root
      ->walk([&](Operation *op) {
        return WalkResult(failure(accessOf(op).first && analysis.needsGather(op) &&
                                  analysis.findRuns(op).empty()));
      })
      .wasInterrupted();
}

/// Of one run of `body`: in vectors if there is an `analysis`, and otherwise with each reduction
/// vectorised by itself where that pays.
double costOf(Block &body, const LaneAnalysis *analysis, int64_t lanes) {
  double cost = 0;
  for (Operation &op : body.without_terminator()) {
    auto reduce = dyn_cast<tir::ReduceOp>(op);
    if (reduce && !analysis) {
      cost += sizeOf(reduce.getDomain()) * chooseVectors(reduce, lanes).cost;
    } else if (op.getNumRegions()) {
      double trips = reduce ? sizeOf(reduce.getDomain()) : isa<scf::IfOp>(op) ? 1 : assumedExtent;
      for (Region &region : op.getRegions().take_front(reduce ? 1 : 2))
        cost += region.empty() ? 0
                               : (isAtEdge(region) ? edgeShare : trips) *
                                     costOf(region.front(), analysis, lanes);
    } else if (analysis && analysis->needsGather(&op)) {
      double runs = static_cast<double>(analysis->findRuns(&op).size());
      cost += runs > 0 ? runCost * runs
                       : (isa<tir::StoreOp>(op) ? scatterLaneCost : gatherLaneCost) * lanes;
    } else if (!op.hasTrait<OpTrait::ConstantLike>()) {
      cost += isExpensive(&op) ? mathCost : 1;
    }
  }
  return cost;
}

VectorChoice chooseAxis(Block &body, ArrayRef<sym::Expr> extents, size_t firstAxis, int64_t lanes) {
  bool isReduction = isa<tir::ReduceOp>(body.getParentOp());
  VectorChoice best{{}, costOf(body, nullptr, lanes)};
  for (size_t position = extents.size(); position-- > firstAxis;) {
    LaneAnalysis analysis(body.getArgument(position), lanes);
    if (!(isReduction ? canVectorizeReduction(analysis) : canVectorize(analysis)))
      continue;
    // With no loop inside to gain, vectors that are stored lane by lane only spoil the order.
    if (!isReduction && body.getOps<tir::ReduceOp>().empty() &&
        llvm::any_of(body.getOps<tir::StoreOp>(),
                     [&](Operation *store) { return analysis.needsGather(store); }) &&
        llvm::none_of(body, [](Operation &op) { return isExpensive(&op); }))
      continue;
    double length = sizeOf(extents[position]);
    double cost = costOf(body, &analysis, lanes) * std::ceil(length / lanes) / length;
    if (isReduction)
      cost += horizontalCost / sizeOf(extents);
    if (cost < best.cost) {
      best.cost = cost;
      best.hint.lanes = lanes;
      best.hint.axis = extents.size() - position;
    }
  }
  return best;
}

/// Of one point, in vectors that run across the last two axes.
double costWithShortAxisFolded(tir::BlockOp block, int64_t lanes) {
  int64_t wide = std::lcm(lanes, findShortAxis(block));
  OwningOpRef<tir::BlockOp> copy = block.clone();
  foldShortAxis(*copy);
  LaneAnalysis analysis(copy->getAxes().back(), wide);
  double length = sizeOf(copy->getDomain().back());
  return canVectorize(analysis) && length >= wide
             ? costOf(*copy->getBody(), &analysis, lanes) / static_cast<double>(lanes)
             : INFINITY;
}

/// How many times over a block that only moves or combines narrow integers can fill a vector.
int64_t narrownessOf(tir::BlockOp block) {
  unsigned widest = 8;
  block.walk([&](Operation *op) {
    for (Type type : op->getResultTypes())
      if (!type.isIndex())
        widest = std::max(widest, type.isSignlessInteger() ? type.getIntOrFloatBitWidth() : 32);
  });
  return std::max(32 / widest, 1U);
}

/// The steps of a polynomial each wait for the one before, so two vectors take turns at them. Four
/// that are rounded to bytes are packed and stored as one.
int64_t interleavingOf(tir::BlockOp block) {
  bool isLong = llvm::any_of(*block.getBody(), [](Operation &op) { return isExpensive(&op); });
  return isLong ? 2 : roundsToBytes(block) ? 4 : 1;
}

/// Whether the block slides a window along `axis`: a reduction reads a buffer at several places
/// that move with it.
bool slidesWindow(tir::BlockOp block, BlockArgument axis) {
  DenseMap<Value, int> reads;
  int most = 0;
  block.walk([&](tir::LoadOp load) {
    if (load->getParentOfType<tir::ReduceOp>() && Slice::of(load, block).inputs.contains(axis))
      most = std::max(most, ++reads[load.getBuffer()]);
  });
  return most > 1;
}

/// As many points as have registers for their sums and pixels, or a few less if they then divide
/// the row.
int64_t chooseJam(sym::Expr length) {
  constexpr int64_t most = 7, fewest = 4;
  for (int64_t count = most; count >= fewest; --count)
    if (isMultipleOf(length, count))
      return count;
  return std::min(length.getConstant().value_or(fewest), fewest);
}

/// Fits a block's vectors to the way in which it goes through memory.
void refine(tir::BlockOp block, size_t firstAxis, Hint &hint) {
  sym::Dims extents = block.getDomain();
  size_t position = extents.size() - hint.axis;
  LaneAnalysis analysis(block.getAxes()[position], hint.lanes);
  if (block.getOps<tir::ReduceOp>().empty()) {
    for (size_t other = extents.size(); other-- > firstAxis && !hint.transpose;)
      if (2 * sizeOf(extents[other]) > hint.lanes &&
          !findTransposedLoads(analysis, block.getAxes()[other]).empty())
        hint.transpose = extents.size() - other;
    if (int64_t wide = hint.lanes * narrownessOf(block);
        !hint.transpose && sizeOf(extents[position]) >= 2 * wide) {
      LaneAnalysis wider(analysis.axis, wide);
      if (canVectorize(wider) && costOf(*block.getBody(), &wider, wide) / wide <
                                     costOf(*block.getBody(), &analysis, hint.lanes) / hint.lanes)
        hint.lanes = wide;
    }
    if (!hint.transpose && !analysis.needsGather(block) &&
        sizeOf(extents[position]) >= 8 * hint.lanes)
      hint.lanes *= interleavingOf(block);
    return;
  }
  if (position > firstAxis && slidesWindow(block, block.getAxes()[position - 1]) &&
      canJam(block.getAxes()[position - 1])) {
    hint.jam = chooseJam(sym::max(extents[position - 1], 0));
    return;
  }
  // Several vectors at once hide the latency of a carried value, and share the loop's overhead.
  int64_t lanes = hint.lanes;
  while (hint.lanes < 4 * lanes && isMultipleOf(extents[position], 2 * hint.lanes))
    hint.lanes *= 2;
  // A long walk down wide rows defeats the hardware's prefetching.
  tir::ReduceOp reduce = *block.getOps<tir::ReduceOp>().begin();
  if (sizeOf(reduce.getDomain()) >= assumedExtent && !analysis.needsGather(reduce) &&
      !sym::provesAtMost(extents[position], sym::Expr::constant(block.getContext(), 8 * lanes)) &&
      canInterchange(analysis))
    hint.lanes = lanes, hint.interchange = 1;
  // LLVM leaves loops as they are.
  if (reduce.getAxes().empty())
    return;
  double steps = sizeOf(reduce.getDomain()), row = sizeOf(reduce.getDomain().back());
  if (!hint.interchange && row <= mostUnrolledSteps && !gathers(analysis, reduce))
    hint.unroll = static_cast<int64_t>(steps <= mostUnrolledSteps ? steps : row);
}

} // namespace

VectorChoice chooseVectors(tir::ReduceOp reduce, int64_t lanes) {
  sym::Dims extents = reduce.getDomain();
  VectorChoice choice = chooseAxis(*reduce.getBody(), extents, 0, lanes);
  double length = choice.hint.lanes ? sizeOf(extents[extents.size() - choice.hint.axis]) : 0;
  choice.hint.vectors = length >= 4 * lanes ? 4 : length == 2 * lanes ? 2 : 0;
  return choice;
}

double estimateCost(tir::BlockOp block, size_t firstAxis, int64_t lanes) {
  return chooseAxis(*block.getBody(), block.getDomain(), firstAxis, lanes).cost;
}

Hint chooseVectors(tir::BlockOp block, size_t firstAxis, int64_t lanes) {
  sym::Dims extents = block.getDomain();
  bool reduces = !block.getOps<tir::ReduceOp>().empty();
  for (size_t count = extents.size() - firstAxis; count > 1; --count) {
    if (isMultipleOf(extents.back(), 4 * lanes) || reduces || !canFuseAxes(block, count) ||
        !canVectorize(LaneAnalysis(block.getAxes().back(), lanes)))
      continue;
    Hint hint;
    hint.fuse = count, hint.axis = 1;
    hint.lanes = lanes * narrownessOf(block) * interleavingOf(block);
    return hint;
  }
  auto [hint, cost] = chooseAxis(*block.getBody(), extents, firstAxis, lanes);
  if (extents.size() > firstAxis + 1 && findShortAxis(block) &&
      costWithShortAxisFolded(block, lanes) < cost) {
    Hint folded;
    folded.fuse = 2, folded.axis = 1, folded.lanes = lanes;
    return folded;
  }
  if (hint.lanes)
    refine(block, firstAxis, hint);
  // Longer rows are read in longer runs.
  for (size_t count = 2; hint.interchange && hint.axis == 1 && count + firstAxis <= extents.size();
       ++count)
    if (canFuseAxes(block, count))
      hint.fuse = static_cast<int64_t>(count);
  return hint;
}

} // namespace rx::schedule
