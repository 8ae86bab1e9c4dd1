#include "lib/Rewrite/Notes.h"
#include "lib/Schedule/Attention/Attention.h"
#include "lib/Schedule/Cpu/CostModel.h"
#include "lib/Schedule/Cpu/Explain.h"
#include "lib/Schedule/Cpu/Passes.h"
#include "lib/Schedule/Cpu/UserHints.h"
#include "lib/Schedule/Loops/LoopBuilder.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "lib/Schedule/Tiles/BlockContraction.h"
#include "lib/Target/Cpu.h"

namespace rx::schedule {

#define GEN_PASS_DEF_CHOOSESCHEDULE
#include "lib/Schedule/Cpu/Passes.h.inc"

namespace {

/// Bounds the time spent on a kernel of very many blocks.
constexpr size_t mostMergedBlocks = 16;
/// Keeps what passes between the stages of attention in L2. Fewer rows would read the panels too
/// often.
constexpr int64_t mostStageRows = 66, fewestStageRows = 36, stageElements = 1 << 15;

constexpr int64_t mostInShortRow = 32;

constexpr int64_t mostPointsToSplit = 4, stepsInPart = 1 << 15;

/// The number of axes, without the trailing ones of extent one.
size_t effectiveRank(tir::BlockOp block) {
  sym::Dims extents = block.getDomain();
  while (!extents.empty() && extents.back().isConstant(1))
    extents.pop_back();
  return extents.size();
}

/// Whether what follows the first axes is so little that each stage would wait for the one before,
/// and the last of those axes is short enough to go through a stage at once.
bool hasShortRows(ArrayRef<tir::BlockOp> blocks, size_t depth) {
  return llvm::all_of(blocks, [&](tir::BlockOp block) {
    sym::Dims extents = block.getDomain();
    ArrayRef<sym::Expr> rest = ArrayRef<sym::Expr>(extents).drop_front(depth);
    sym::Expr row = volume(block.getContext(), rest), limit = row * 0 + mostInShortRow;
    return sym::provesAtMost(row, limit) &&
           sym::provesAtMost(extents[depth - 1], limit * mostInShortRow);
  });
}

/// How many indices of its first axis make a part of a long reduction that has too few points to
/// occupy the threads; otherwise zero. It ignores their number, so that results do too.
int64_t chooseSplit(tir::BlockOp block) {
  tir::ReduceOp reduce = findSplittableReduction(block);
  std::optional<int64_t> points = volume(block.getContext(), block.getDomain()).getConstant();
  if (!reduce || !points || *points > mostPointsToSplit)
    return 0;
  sym::Dims extents = reduce.getDomain();
  std::optional<int64_t> inner =
      volume(block.getContext(), ArrayRef<sym::Expr>(extents).drop_front()).getConstant();
  int64_t length = llvm::divideCeil(stepsInPart, std::max<int64_t>(inner.value_or(256), 1));
  bool isShort =
      sym::provesAtMost(extents.front(), sym::Expr::constant(block.getContext(), 4 * length));
  return isShort ? 0 : length;
}

class Planner {
public:
  Planner(ArrayRef<tir::BlockOp> blocks, const Cpu &cpu, int64_t threads)
      : blocks(blocks), cpu(cpu), threads(threads), hints(blocks.size()),
        sharedAxes(blocks.size()) {}

  void run() {
    for (auto [block, hint] : llvm::zip(blocks, hints))
      if (!chooseOnlineSoftmax(block, hint) && !chooseBlockTile(block, hint))
        chooseTile(block, hint);
    // A hint speaks of the axes that its block was written with.
    if (llvm::none_of(blocks, hasUserHint)) {
      for (size_t first = 0; first < blocks.size();)
        first += mergeStagesOfRows(first);
      mergeBatches();
    }
    int64_t lanes = cpu.getVectorBits() / 32;
    for (auto [block, hint, shared] : llvm::zip(blocks, hints, sharedAxes)) {
      if (!hint.rows) {
        Hint merged = std::exchange(hint, chooseVectors(block, shared, lanes));
        hint.merge = merged.merge, hint.chunk = merged.chunk;
      }
      if (!hint.lanes)
        block->walk(
            [&](tir::ReduceOp reduce) { chooseVectors(reduce, lanes).hint.attachTo(reduce); });
      if (!hint.lanes && !shared && !hasUserHint(block))
        hint.split = chooseSplit(block);
      hint.threads = threads;
      followUserHints(block, cpu, hint);
      hint.attachTo(block);
      explainChoice(block, cpu);
    }
  }

private:
  bool chooseOnlineSoftmax(tir::BlockOp block, Hint &hint) {
    std::optional<OnlineSoftmax> softmax = OnlineSoftmax::match(block);
    if (softmax)
      chooseAttention(*softmax, cpu, hint);
    if (softmax && !canScheduleAttention(*softmax, hint))
      hint = {};
    return hint.steps;
  }

  bool chooseBlockTile(tir::BlockOp block, Hint &hint) {
    Tile tile = BlockContraction::chooseTile(cpu);
    if (!BlockContraction::match(block, tile))
      return false;
    hint.rows = tile.rows, hint.vectors = tile.vectors, hint.lanes = tile.lanes;
    hint.pairs = tile.pairs;
    return true;
  }

  void chooseTile(tir::BlockOp block, Hint &hint) {
    std::optional<TiledContraction> contraction = TiledContraction::match(block);
    if (!contraction)
      return;
    Tile tile = contraction->chooseTile(cpu);
    // Packing at run time pays only if several rows share the panel.
    bool hasRows = llvm::any_of(contraction->rowAxes,
                                [&](BlockArgument axis) { return !extentOf(axis).isConstant(1); });
    bool isPacked = contraction->packedFactor(tile.columns());
    if (!contraction->canTile(tile) ||
        !(hasRows || isPacked || contraction->decodesPackedFields(tile.columns())))
      return;
    hint.rows = tile.rows, hint.vectors = tile.vectors, hint.lanes = tile.lanes;
    hint.pairs = !isPacked && contraction->stepsAtOnce(cpu) == 2;
  }

  /// Softmax and its kin: blocks over rows, between blocks over the rows' elements. Returns how
  /// many blocks from `first` on are settled.
  size_t mergeStagesOfRows(size_t first) {
    size_t count = 1, depth = effectiveRank(blocks[first]), deepest = depth;
    for (; !hints[first].rows && first + count < blocks.size() && count < mostMergedBlocks;
         ++count) {
      size_t rank = effectiveRank(blocks[first + count]);
      if (hints[first + count].rows || !rank ||
          !canMergeRows(blocks.slice(first, count + 1), std::min(depth, rank)))
        break;
      depth = std::min(depth, rank), deepest = std::max(deepest, rank);
    }
    if (depth > 1 && depth < deepest && hasShortRows(blocks.slice(first, count), depth))
      --depth;
    for (size_t index = first; depth < deepest && index < first + count; ++index) {
      hints[index].merge = index == first ? 0 : depth;
      sharedAxes[index] = depth;
    }
    return count;
  }

  /// Attention and its kin: where every stage shares a contraction's batch axes, one thread takes a
  /// batch point through all of them, in its own cache.
  void mergeBatches() {
    if (blocks.size() < 2 || blocks.size() > mostMergedBlocks ||
        llvm::none_of(hints, [](const Hint &hint) { return hint.rows; }) ||
        llvm::any_of(hints, [](const Hint &hint) { return hint.steps; }) ||
        llvm::any_of(blocks, sumsInBlocks))
      return;
    size_t depth = sym::maxRank;
    for (auto [block, hint, shared] : llvm::zip(blocks, hints, sharedAxes)) {
      depth = std::min(depth, shared ? shared : std::max<size_t>(effectiveRank(block), 1) - 1);
      if (!hint.rows)
        continue;
      TiledContraction contraction = *TiledContraction::match(block);
      depth = std::min<size_t>(depth, contraction.column.getArgNumber());
      for (BlockArgument axis : contraction.rowAxes)
        if (!extentOf(axis).isConstant(1))
          depth = std::min<size_t>(depth, axis.getArgNumber());
      // A packed factor is indexed by the block's own axes.
      if (int64_t columns = hint.vectors * hint.lanes;
          contraction.packedFactor(columns) || contraction.decodesPackedFields(columns))
        return;
    }
    int64_t points = 1;
    for (sym::Expr extent : llvm::to_vector(
             ArrayRef<sym::Expr>(tir::BlockOp(blocks.front()).getDomain()).take_front(depth)))
      points = std::min<int64_t>(
          points * std::clamp<int64_t>(extent.getConstant().value_or(1), 1, 4096), 4096);
    if (!depth || (threads > 1 && points % threads && points < 4 * threads) ||
        !canMergeRows(blocks, depth))
      return;
    for (auto [index, hint] : llvm::enumerate(hints)) {
      hint.merge = index ? std::max<int64_t>(hint.merge, depth) : 0;
      sharedAxes[index] = std::max(sharedAxes[index], depth);
    }
    sym::Expr rows = tir::BlockOp(blocks.front()).getDomain()[depth];
    int64_t width = tir::BlockOp(blocks.front()).getDomain().back().getConstant().value_or(1);
    int64_t chunk =
        std::clamp(stageElements / std::max<int64_t>(width, 1), fewestStageRows, mostStageRows);
    if (!sym::provesAtMost(rows, sym::Expr::constant(rows.getContext(), chunk)) &&
        canChunkRows(blocks, depth))
      hints.front().chunk = chunk;
  }

  ArrayRef<tir::BlockOp> blocks;
  const Cpu &cpu;
  int64_t threads;
  SmallVector<Hint> hints;
  /// How many of each block's axes a merge takes from it.
  SmallVector<size_t> sharedAxes;
};

struct ChooseSchedule : impl::ChooseScheduleBase<ChooseSchedule> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Cpu> processor = Cpu::lookup(cpu, UnknownLoc::get(&getContext()));
    if (failed(processor))
      return signalPassFailure();
    int64_t workers = std::clamp<int64_t>(threads, 1, 1024);
    for (auto kernel : getOperation().getOps<tir::PrimFuncOp>()) {
      scheduleMarkedBlocks(kernel, *processor, workers);
      if (kernel->hasAttr(scheduledAttrName)) {
        if (!kernel->hasAttr(deviceAttrName))
          noteTaken(kernel, "its own schedule");
        continue;
      }
      exposeHintedLoops(kernel);
      kernel->walk<WalkOrder::PreOrder>([&](Block *body) {
        if (isa<tir::BlockOp, tir::ReduceOp>(body->getParentOp())) {
          auto inner = llvm::to_vector(body->getOps<tir::BlockOp>());
          if (llvm::none_of(inner, hasUserHint))
            return WalkResult::skip();
        }
        auto blocks = llvm::to_vector(body->getOps<tir::BlockOp>());
        if (llvm::none_of(blocks, [](Operation *op) { return op->hasAttr(hintAttrName); }))
          Planner(blocks, *processor, workers).run();
        for (auto reduce : body->getOps<tir::ReduceOp>())
          if (!reduce->hasAttr(hintAttrName))
            chooseVectors(reduce, processor->getVectorBits() / 32).hint.attachTo(reduce);
        return WalkResult::advance();
      });
    }
  }
};

} // namespace
} // namespace rx::schedule
