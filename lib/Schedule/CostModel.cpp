#include "lib/Schedule/CostModel.h"

#include "lib/Schedule/LoopBuilder.h"
#include "lib/Schedule/Primitives.h"

namespace rx::schedule {
namespace {

constexpr double assumedExtent = 64, mathCost = 12, gatherLaneCost = 1.5, horizontalCost = 12;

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
      for (Region &region : op.getRegions())
        cost += region.empty() ? 0 : trips * costOf(region.front(), analysis, lanes);
    } else if (analysis && analysis->needsGather(&op)) {
      cost += gatherLaneCost * lanes;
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
  // Several vectors at once hide the latency of a carried value, and share the loop's overhead.
  if (best.hint.lanes && (isReduction || !body.getOps<tir::ReduceOp>().empty()))
    while (best.hint.lanes < 4 * lanes &&
           isMultipleOf(extents[extents.size() - best.hint.axis], 2 * best.hint.lanes))
      best.hint.lanes *= 2;
  return best;
}

} // namespace

VectorChoice chooseVectors(tir::ReduceOp reduce, int64_t lanes) {
  return chooseAxis(*reduce.getBody(), reduce.getDomain(), 0, lanes);
}

VectorChoice chooseVectors(tir::BlockOp block, size_t firstAxis, int64_t lanes) {
  return chooseAxis(*block.getBody(), block.getDomain(), firstAxis, lanes);
}

} // namespace rx::schedule
