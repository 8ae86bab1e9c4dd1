#include "lib/Schedule/Cpu/CostModel.h"

#include "lib/Schedule/Loops/LoopBuilder.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {
namespace {

constexpr double assumedExtent = 64, mathCost = 12, horizontalCost = 12;
constexpr double gatherLaneCost = 1.5, scatterLaneCost = 3, everyOtherCost = 4;

double sizeOf(ArrayRef<sym::Expr> extents) {
  double size = 1;
  for (sym::Expr extent : extents)
    size *= std::max<double>(extent.getConstant().value_or(assumedExtent), 1);
  return size;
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
        cost += region.empty() ? 0 : trips * costOf(region.front(), analysis, lanes);
    } else if (analysis && analysis->readsEveryOther(&op)) {
      cost += everyOtherCost;
    } else if (analysis && analysis->needsGather(&op)) {
      cost += (isa<tir::StoreOp>(op) ? scatterLaneCost : gatherLaneCost) * lanes;
    } else if (!op.hasTrait<OpTrait::ConstantLike>()) {
      cost += isa<math::MathDialect>(op.getDialect()) ? mathCost : 1;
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
      !sym::provesAtMost(extents[position], sym::Expr::constant(block.getContext(), 4 * lanes)) &&
      canInterchange(analysis))
    hint.lanes = lanes, hint.interchange = 1;
}

} // namespace

VectorChoice chooseVectors(tir::ReduceOp reduce, int64_t lanes) {
  sym::Dims extents = reduce.getDomain();
  VectorChoice choice = chooseAxis(*reduce.getBody(), extents, 0, lanes);
  if (choice.hint.lanes && sizeOf(extents[extents.size() - choice.hint.axis]) >= 4 * lanes)
    choice.hint.vectors = 4;
  return choice;
}

Hint chooseVectors(tir::BlockOp block, size_t firstAxis, int64_t lanes) {
  sym::Dims extents = block.getDomain();
  for (size_t count = extents.size() - firstAxis; count > 1; --count) {
    if (isMultipleOf(extents.back(), 4 * lanes) || !block.getOps<tir::ReduceOp>().empty() ||
        !canFuseAxes(block, count) || !canVectorize(LaneAnalysis(block.getAxes().back(), lanes)))
      continue;
    Hint hint;
    hint.fuse = count, hint.axis = 1, hint.lanes = lanes;
    return hint;
  }
  Hint hint = chooseAxis(*block.getBody(), extents, firstAxis, lanes).hint;
  if (hint.lanes)
    refine(block, firstAxis, hint);
  return hint;
}

} // namespace rx::schedule
