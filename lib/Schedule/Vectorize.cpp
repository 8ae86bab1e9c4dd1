#include "lib/Schedule/Primitives.h"
#include "lib/Schedule/Widener.h"

namespace rx::schedule {

/// The piece of a long axis that one task takes.
constexpr int64_t pieceLength = 2048;

bool canVectorize(const LaneAnalysis &analysis) {
  return llvm::all_of(analysis.axis.getOwner()->without_terminator(),
                      [&](Operation &op) { return analysis.canWiden(&op); });
}

tir::BlockOp vectorize(const LaneAnalysis &analysis, bool split) {
  auto block = cast<tir::BlockOp>(analysis.axis.getOwner()->getParentOp());
  LoopBuilder b(block);
  size_t position = analysis.axis.getArgNumber();
  sym::Dims extents = block.getDomain();
  sym::Expr length = sym::max(extents[position], 0);
  split &= !sym::provesAtMost(length, b.expr(pieceLength));
  extents.erase(extents.begin() + position);
  extents.push_back(split ? sym::ceilDiv(length, pieceLength) : b.expr(1));
  auto outer = b.create<tir::BlockOp>(ArrayRef<sym::Expr>(extents).drop_back(!split));

  b.setInsertionPointToStart(outer.getBody());
  IRMapping axes;
  for (auto [index, axis] : llvm::enumerate(block.getAxes()))
    if (index != position)
      axes.map(axis, outer.getAxes()[index - (index > position)]);
  Value start = split ? b.mul(outer.getAxes().back(), pieceLength) : b.index(0);
  Value count =
      split ? b.min(b.sub(b.index(length), start), b.index(pieceLength)) : b.index(length);
  b.foldVectors(
      count, analysis.lanes, !isMultipleOf(length, analysis.lanes), {},
      [&](Value first, Value mask, ValueRange) {
        return Widener(b, analysis, axes, b.add(start, first), mask).widen(*block.getBody());
      });
  block.erase();
  return outer;
}

} // namespace rx::schedule
