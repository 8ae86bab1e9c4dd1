#include "lib/Schedule/Loops/Split.h"
#include "lib/Schedule/Loops/Widener.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

bool canVectorize(const LaneAnalysis &analysis) {
  return llvm::all_of(analysis.axis.getOwner()->without_terminator(),
                      [&](Operation &op) { return analysis.canWiden(&op); });
}

tir::BlockOp vectorize(const LaneAnalysis &analysis, bool split, int64_t tasks) {
  auto block = cast<tir::BlockOp>(analysis.axis.getOwner()->getParentOp());
  LoopBuilder b(block);
  int64_t length = split ? longestPiece / analysis.lanes * analysis.lanes : 0;
  std::optional<int64_t> extent = block.getDomain()[analysis.axis.getArgNumber()].getConstant();
  if (split && tasks && extent > 0 && block.getAxes().size() == 1)
    length =
        std::min<int64_t>(length, llvm::alignTo(llvm::divideCeil(*extent, tasks), analysis.lanes));
  SplitBlock result = splitBlock(b, block, Cut{analysis.axis, length}, analysis.lanes);
  Piece piece = result.pieces.front();
  auto emit = [&](Value first, Value mask, ValueRange) {
    return Widener(b, analysis, result.axes, b.add(piece.start, first), mask)
        .widen(*block.getBody());
  };
  // Where points may be computed twice, the last vector starts early, and needs no mask.
  if (piece.hasTail && matchPattern(piece.start, m_Zero()) && !analysis.assumesAlignment() &&
      sym::provesAtMost(b.expr(analysis.lanes), extentOf(analysis.axis)) && canJam(analysis.axis)) {
    Value last = b.add(piece.count, -analysis.lanes);
    b.forEach(b.ceilDiv(piece.count, b.index(analysis.lanes)),
              [&](Value step) { emit(b.min(b.mul(step, analysis.lanes), last), {}, {}); });
  } else {
    b.foldVectors(piece.count, analysis.lanes, piece.hasTail, {}, emit);
  }
  block.erase();
  return result.outer;
}

} // namespace rx::schedule
