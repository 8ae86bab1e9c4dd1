// A reduction down columns, with the reduction outside: it then reads memory row by row.
#include "lib/Schedule/Loops/BlockedSum.h"
#include "lib/Schedule/Loops/Split.h"
#include "lib/Schedule/Loops/Widener.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

static tir::BlockOp blockOf(const LaneAnalysis &analysis) {
  return cast<tir::BlockOp>(analysis.axis.getOwner()->getParentOp());
}

bool canInterchange(const LaneAnalysis &analysis) {
  auto reductions = blockOf(analysis).getOps<tir::ReduceOp>();
  if (!llvm::hasSingleElement(reductions))
    return false;
  tir::ReduceOp reduce = *reductions.begin();
  // What precedes the reduction is repeated for each of its steps.
  return analysis.isWide(reduce) && onlyReadsUpTo(reduce) && canVectorize(analysis) &&
         llvm::all_of(reduce.getResultTypes(), tir::isElementType);
}

tir::BlockOp interchange(const LaneAnalysis &analysis) {
  tir::BlockOp block = blockOf(analysis);
  tir::ReduceOp reduce = *block.getOps<tir::ReduceOp>().begin();
  int64_t lanes = analysis.lanes;
  LoopBuilder b(block);
  SplitBlock result = splitBlock(b, block, Cut{analysis.axis, longestPiece}, lanes);
  Piece piece = result.pieces.front();
  llvm::SmallBitVector sums = findRunningSums(reduce);
  bool isBlocked = sums.any() && mayNeedBlocks(reduce.getDomain());
  // A sum in blocks has its total apart from what a block carries.
  Values partials, totals;
  for (auto [index, type] : llvm::enumerate(reduce.getResultTypes())) {
    partials.push_back(b.allocate(b.expr(longestPiece), type));
    totals.push_back(isBlocked && sums[index] ? b.allocate(b.expr(longestPiece), type)
                                              : partials.back());
  }

  auto sweep = [&](const IRMapping &axes, function_ref<void(Widener &, Value)> body) {
    return b.foldVectors(
        piece.count, lanes, piece.hasTail, {}, [&](Value first, Value mask, ValueRange) {
          Widener widener(b, analysis, axes, b.add(piece.start, first), mask);
          for (Operation &op : llvm::make_range(block.getBody()->begin(), reduce->getIterator()))
            widener.widen(&op);
          return body(widener, first), Values();
        });
  };
  auto restore = [&](Widener &widener, ValueRange values, ValueRange buffers, Value first) {
    for (auto [value, buffer] : llvm::zip(values, buffers))
      widener.setVector(value, b.loadVector(buffer, first, lanes));
  };
  auto step = [&](ValueRange point, ValueRange) {
    IRMapping axes = result.axes;
    axes.map(reduce.getAxes(), point);
    return sweep(axes, [&](Widener &widener, Value first) {
      restore(widener, reduce.getCarried(), partials, first);
      for (auto [next, partial] : llvm::zip(widener.widen(*reduce.getBody()), partials))
        b.create<tir::StoreOp>(next, partial, first);
    });
  };
  auto addBlock = [&](ValueRange, auto foldBlock) {
    foldBlock(ValueRange(), step);
    b.forEach(b.ceilDiv(piece.count, b.index(lanes)), [&](Value vector) {
      Value first = b.mul(vector, lanes);
      for (unsigned index : sums.set_bits()) {
        Value total = b.loadVector(totals[index], first, lanes);
        auto [sum, lost] = addCompensated(b, total, b.loadVector(partials[index], first, lanes));
        b.create<tir::StoreOp>(sum, totals[index], first);
        b.create<tir::StoreOp>(lost, partials[index], first);
      }
    });
    return Values();
  };

  sweep(result.axes, [&](Widener &widener, Value first) {
    for (auto [init, partial, total] : llvm::zip(reduce.getInits(), partials, totals)) {
      Value vector = widener.vectorOf(init);
      b.create<tir::StoreOp>(vector, total, first);
      if (partial != total)
        b.create<tir::StoreOp>(b.zero(vector.getType()), partial, first);
    }
  });
  if (isBlocked)
    foldBlocks(b, reduce.getDomain(), stepsInSumBlock, {}, addBlock);
  else
    b.foldNest(b.indices(reduce.getDomain()), {}, step);
  sweep(result.axes, [&](Widener &widener, Value first) {
    restore(widener, reduce.getResults(), totals, first);
    for (Operation *op = reduce->getNextNode(); !isa<tir::YieldOp>(op); op = op->getNextNode())
      widener.widen(op);
  });
  block.erase();
  return result.outer;
}

} // namespace rx::schedule
