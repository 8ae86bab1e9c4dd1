// A reduction down columns, with the reduction outside: it then reads memory row by row.
#include "lib/Schedule/Loops/BlockedSum.h"
#include "lib/Schedule/Loops/Split.h"
#include "lib/Schedule/Loops/Widener.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

/// They share a trip of the partial results through memory, and are read side by side.
constexpr int64_t rowsTogether = 4;

static tir::BlockOp blockOf(const LaneAnalysis &analysis) {
  return cast<tir::BlockOp>(analysis.axis.getOwner()->getParentOp());
}

bool canInterchange(const LaneAnalysis &analysis) {
  auto reductions = blockOf(analysis).getOps<tir::ReduceOp>();
  if (!llvm::hasSingleElement(reductions))
    return false;
  tir::ReduceOp reduce = *reductions.begin();
  // What precedes the reduction is repeated for each of its steps.
  return analysis.isWide(reduce) && !reduce.getAxes().empty() && onlyReadsUpTo(reduce) &&
         canVectorize(analysis) && llvm::all_of(reduce.getResultTypes(), tir::isElementType);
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

  auto enter = [&](const IRMapping &axes, Value first, Value mask) {
    Widener widener(b, analysis, axes, b.add(piece.start, first), mask);
    for (Operation &op : llvm::make_range(block.getBody()->begin(), reduce->getIterator()))
      widener.widen(&op);
    return widener;
  };
  auto sweep = [&](function_ref<void(Widener &, Value)> body) {
    b.foldVectors(piece.count, lanes, piece.hasTail, {}, [&](Value first, Value mask, ValueRange) {
      Widener widener = enter(result.axes, first, mask);
      return body(widener, first), Values();
    });
  };
  auto takeSteps = [&](Values point, int64_t count) {
    IRMapping axes = result.axes;
    b.foldVectors(piece.count, lanes, piece.hasTail, {}, [&](Value first, Value mask, ValueRange) {
      Values state(llvm::map_range(
          partials, [&](Value partial) { return b.loadVector(partial, first, lanes); }));
      for (int64_t index = 0; index < count; ++index) {
        axes.map(reduce.getAxes(), point);
        axes.map(reduce.getAxes().back(), b.add(point.back(), index));
        Widener widener = enter(axes, first, mask);
        for (auto [carried, vector] : llvm::zip(reduce.getCarried(), state))
          widener.setVector(carried, vector);
        state = widener.widen(*reduce.getBody());
      }
      for (auto [next, partial] : llvm::zip(state, partials))
        b.create<tir::StoreOp>(next, partial, first);
      return Values();
    });
  };
  sym::Dims groups = reduce.getDomain();
  sym::Expr rows = sym::max(groups.back(), 0);
  groups.back() = sym::ceilDiv(rows, rowsTogether);
  auto step = [&](ValueRange group, ValueRange) {
    Values point(group);
    Value first = point.back() = b.mul(point.back(), rowsTogether);
    Value left = b.sub(b.index(rows), first);
    b.when(
        isMultipleOf(rows, rowsTogether) ? b.truth(true) : b.less(b.index(rowsTogether - 1), left),
        [&] { takeSteps(point, rowsTogether); },
        [&] {
          b.forEach(left,
                    [&](Value row) { point.back() = b.add(first, row), takeSteps(point, 1); });
        });
    return Values();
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

  sweep([&](Widener &widener, Value first) {
    for (auto [init, partial, total] : llvm::zip(reduce.getInits(), partials, totals)) {
      Value vector = widener.vectorOf(init);
      b.create<tir::StoreOp>(vector, total, first);
      if (partial != total)
        b.create<tir::StoreOp>(b.zero(vector.getType()), partial, first);
    }
  });
  if (isBlocked)
    foldBlocks(b, groups, stepsInSumBlock / rowsTogether, {}, addBlock);
  else
    b.foldNest(b.indices(groups), {}, step);
  sweep([&](Widener &widener, Value first) {
    for (auto [value, total] : llvm::zip(reduce.getResults(), totals))
      widener.setVector(value, b.loadVector(total, first, lanes));
    for (Operation *op = reduce->getNextNode(); !isa<tir::YieldOp>(op); op = op->getNextNode())
      widener.widen(op);
  });
  block.erase();
  return result.outer;
}

} // namespace rx::schedule
