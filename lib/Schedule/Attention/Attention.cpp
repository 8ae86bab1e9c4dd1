#include "lib/Schedule/Attention/Attention.h"

#include "lib/Schedule/Attention/SoftmaxEmitter.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

/// A block of keys and one of values fit in L1 at the usual widths, and each copy of them serves
/// enough queries to cost a few percent.
constexpr int64_t keysInBlock = 96, queriesInChunk = 256;
/// Merging the parts costs a twentieth of computing them.
constexpr int64_t keysInPart = 256;
/// Tiles do about so many times as much in a cycle as single queries do.
constexpr int64_t advantageOfTiles = 3;

void chooseAttention(const OnlineSoftmax &softmax, const Cpu &cpu, Hint &hint) {
  hint.lanes = cpu.getVectorBits() / softmax.elementType().getIntOrFloatBitWidth();
  bool hasManyRegisters = cpu.getVectorRegisters() > 16;
  hint.vectors = hasManyRegisters && cpu.getVectorBits() == 128 ? 4 : 2;
  hint.rows = hasManyRegisters && hint.vectors == 2 ? 8 : 6;
  hint.pairs = cpu.hasFastBFloat16() && softmax.multipliesBFloat16();
  hint.chunk = queriesInChunk, hint.steps = keysInBlock, hint.split = keysInPart;
}

bool canScheduleAttention(const OnlineSoftmax &s, const Hint &hint) {
  if (!hint.lanes || !hint.rows || !hint.vectors || !hint.chunk || !hint.steps || !hint.split ||
      hint.steps % hint.rows || hint.steps % hint.lanes || hint.split % hint.lanes ||
      hint.chunk % (hint.vectors * hint.lanes))
    return false;
  return llvm::all_of(
      std::array{s.featureAxis, s.queryAxis, s.keyAxis(), s.widthAxis()},
      [&](BlockArgument axis) { return !axis || canVectorize(LaneAnalysis(axis, hint.lanes)); });
}

void scheduleAttention(tir::BlockOp block, const Hint &hint) {
  // Heads that share keys and values then become rows, and read them while they are in the cache.
  SmallVector<BlockArgument> batchAxes = OnlineSoftmax::match(block)->batchAxes;
  for (BlockArgument axis : batchAxes)
    splitGroups(axis);
  OnlineSoftmax s = *OnlineSoftmax::match(block);
  LoopBuilder b(block);

  Value useTiles = b.truth(false);
  sym::Expr queries = s.queryAxis ? extentOf(s.queryAxis) : b.expr(1);
  int64_t fewest = std::min<int64_t>(hint.lanes, 8);
  if (!sym::provesAtMost(queries, b.expr(fewest - 1))) {
    sym::Expr points = b.expr(1);
    for (BlockArgument axis : block.getAxes())
      points = axis == s.featureAxis || axis == s.queryAxis ? points : points * extentOf(axis);
    sym::Expr panels = points * sym::ceilDiv(queries, hint.vectors * hint.lanes);
    Value starves =
        hint.threads < advantageOfTiles
            ? b.truth(false)
            : b.both(b.less(b.index(panels * advantageOfTiles), b.index(hint.threads + 1)),
                     b.less(b.index(2 * hint.split), b.index(extentOf(s.keyAxis()))));
    useTiles = b.select(starves, b.truth(false), b.less(b.index(fewest - 1), b.index(queries)));
  }
  b.when(useTiles, [&] { attendInTiles(b, s, hint); }, [&] { attendByRows(b, s, hint); });
  block.erase();
}

} // namespace rx::schedule
