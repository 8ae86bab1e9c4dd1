// A reduction down columns, with the reduction outside: it then reads memory row by row.
#include "lib/Schedule/Primitives.h"
#include "lib/Schedule/Split.h"
#include "lib/Schedule/Widener.h"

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
  Values partials, extents;
  for (Type type : reduce.getResultTypes())
    partials.push_back(b.create<tir::AllocOp>(tir::BufferType::get({b.expr(longestPiece)}, type)));
  for (sym::Expr extent : reduce.getDomain())
    extents.push_back(b.index(extent));

  auto sweep = [&](const IRMapping &axes, function_ref<void(Widener &, Value)> body) {
    return b.foldVectors(
        piece.count, lanes, piece.hasTail, {}, [&](Value first, Value mask, ValueRange) {
          Widener widener(b, analysis, axes, b.add(piece.start, first), mask);
          for (Operation &op : llvm::make_range(block.getBody()->begin(), reduce->getIterator()))
            widener.widen(&op);
          return body(widener, first), Values();
        });
  };
  auto restore = [&](Widener &widener, ValueRange values, Value first) {
    for (auto [value, partial] : llvm::zip(values, partials))
      widener.setVector(value, b.loadVector(partial, first, lanes));
  };

  sweep(result.axes, [&](Widener &widener, Value first) {
    for (auto [init, partial] : llvm::zip(reduce.getInits(), partials))
      b.create<tir::StoreOp>(widener.vectorOf(init), partial, first);
  });
  b.foldNest(extents, {}, [&](ValueRange point, ValueRange) {
    IRMapping axes = result.axes;
    axes.map(reduce.getAxes(), point);
    return sweep(axes, [&](Widener &widener, Value first) {
      restore(widener, reduce.getCarried(), first);
      for (auto [next, partial] : llvm::zip(widener.widen(*reduce.getBody()), partials))
        b.create<tir::StoreOp>(next, partial, first);
    });
  });
  sweep(result.axes, [&](Widener &widener, Value first) {
    restore(widener, reduce.getResults(), first);
    for (Operation *op = reduce->getNextNode(); !isa<tir::YieldOp>(op); op = op->getNextNode())
      widener.widen(op);
  });
  block.erase();
  return result.outer;
}

} // namespace rx::schedule
