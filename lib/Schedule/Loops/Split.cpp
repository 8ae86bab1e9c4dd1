#include "lib/Schedule/Loops/Split.h"

namespace rx::schedule {

SplitBlock splitBlock(LoopBuilder &b, tir::BlockOp block, ArrayRef<Cut> cuts, int64_t lanes) {
  sym::Dims domain = block.getDomain(), extents;
  auto extentOf = [&](Cut cut) { return sym::max(domain[cut.axis.getArgNumber()], 0); };
  auto isWhole = [&](Cut cut) {
    return !cut.length || sym::provesAtMost(extentOf(cut), b.expr(cut.length));
  };
  Values kept;
  for (auto [axis, extent] : llvm::zip(block.getAxes(), domain))
    if (llvm::none_of(cuts, [axis = axis](Cut cut) { return cut.axis == axis; }))
      kept.push_back(axis), extents.push_back(extent);
  for (Cut cut : cuts)
    if (!isWhole(cut))
      extents.push_back(sym::ceilDiv(extentOf(cut), cut.length));

  SplitBlock result;
  result.outer = b.create<tir::BlockOp>(extents);
  result.axes.map(kept, result.outer.getAxes());
  b.setInsertionPointToStart(result.outer.getBody());
  size_t next = kept.size();
  for (Cut cut : cuts) {
    Piece piece{b.index(0), b.index(extentOf(cut)), !isMultipleOf(extentOf(cut), lanes)};
    if (!isWhole(cut)) {
      piece.start = b.mul(result.outer.getAxes()[next++], cut.length);
      piece.count = b.min(b.sub(piece.count, piece.start), b.index(cut.length));
    }
    result.pieces.push_back(piece);
  }
  return result;
}

} // namespace rx::schedule
