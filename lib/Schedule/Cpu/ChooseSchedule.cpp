#include "lib/Rewrite/Notes.h"
#include "lib/Schedule/Attention/Attention.h"
#include "lib/Schedule/Cpu/CostModel.h"
#include "lib/Schedule/Cpu/Explain.h"
#include "lib/Schedule/Cpu/Passes.h"
#include "lib/Schedule/Cpu/TunedHints.h"
#include "lib/Schedule/Cpu/UserHints.h"
#include "lib/Schedule/Loops/LoopBuilder.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "lib/Schedule/Tiles/BlockContraction.h"
#include "lib/Schedule/Tiles/RowDots.h"
#include "lib/Schedule/Tiles/Tiling.h"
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

constexpr int64_t mostBandRows = 48;

constexpr int64_t mostInShortRow = 32, mostShortSteps = 25;
/// Merged axes cannot hold vectors. That may slow a stage by so much, and by a few instructions.
constexpr double mostCostOfMerging = 3, freeCost = 64;

/// A larger cache is usually shared by two threads.
constexpr int64_t mostCacheBytes = 1 << 20;

constexpr int64_t mostPointsToSplit = 4, stepsInPart = 1 << 15;

/// The number of axes, without the trailing ones of extent one.
size_t effectiveRank(tir::BlockOp block) {
  sym::Dims extents = block.getDomain();
  while (!extents.empty() && extents.back().isConstant(1))
    extents.pop_back();
  return extents.size();
}

/// Of its first axes, at least, and up to more than there are threads.
int64_t countPoints(tir::BlockOp block, size_t depth) {
  constexpr int64_t most = 4096;
  sym::Dims extents = block.getDomain();
  int64_t points = 1;
  for (sym::Expr extent : ArrayRef<sym::Expr>(extents).take_front(depth))
    points =
        std::min(points * std::clamp<int64_t>(extent.getConstant().value_or(1), 1, most), most);
  return points;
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

/// How many points an axis is likely to have. A size that grows with a batch counts for a batch of
/// one. A quotient that is just one for the least sizes counts pieces of something large.
int64_t guessExtent(sym::Expr extent) {
  sym::SymbolSet symbols;
  sym::collectSymbols(extent, symbols);
  sym::Substitution ones;
  for (sym::Expr symbol : symbols)
    ones[symbol] = extent * 0 + 1;
  int64_t least = sym::substitute(extent, ones).getConstant().value_or(0);
  return least == 1 && extent.getKind() == sym::ExprKind::FloorDiv ? INT64_MAX : least;
}

/// Whether one point of the first axis holds a band of rows for which keeping the first factor and
/// the result in the cache saves more than it costs to read the second factor so often.
bool gainsFromBands(const TiledContraction &c) {
  if (c.rowAxes.size() < 2 || c.rowAxes.front().getArgNumber() != 0)
    return false;
  MLIRContext *context = c.block.getContext();
  sym::Expr band = volume(context, llvm::map_to_vector(llvm::drop_begin(c.rowAxes), extentOf));
  std::optional<int64_t> depth = volume(context, c.reduce.getDomain()).getConstant(),
                         width = extentOf(c.column).getConstant();
  if (!depth || !width || !sym::provesAtMost(band, band * 0 + mostBandRows))
    return false;
  int64_t rows = mostBandRows;
  while (rows > 1 && sym::provesAtMost(band, band * 0 + rows - 1))
    --rows;
  auto k = static_cast<double>(*depth), n = static_cast<double>(*width),
       m = static_cast<double>(rows);
  return 2 * m * (k + n) >= k * n * (1 - m / mostChunkRows);
}

/// Whether the sums are so short that writing them takes longer, which is faster in long runs.
bool isBoundByResults(const TiledContraction &c, Tile usual, Tile wide) {
  sym::Expr steps = volume(c.block.getContext(), c.reduce.getDomain());
  return usual.vectors < wide.vectors && !usual.pairs && !c.readsPanels(usual.columns()) &&
         steps.getConstant().value_or(INT64_MAX) <= mostShortSteps &&
         !sym::provesAtMost(extentOf(c.column), steps * 0 + wide.columns()) && c.canTile(wide);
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
    if (llvm::none_of(blocks, hasUserHint) && !mergeBands()) {
      for (size_t first = 0; first < blocks.size();)
        first += mergeStagesOfRows(first);
      mergeBatches();
    }
    for (auto [block, hint, shared] : llvm::zip(blocks, hints, sharedAxes)) {
      if (hint.rows && !hint.steps && !shared && !hasUserHint(block))
        versionForVectors(block, hint);
      complete(block, hint, shared);
      explainChoice(block, cpu);
      fitToCache(block);
    }
  }

private:
  /// Adds vectors, if there are no tiles, and threads.
  void complete(tir::BlockOp block, Hint hint, size_t shared) {
    int64_t lanes = cpu.getVectorBits() / 32;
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
  }

  /// Without these hints, tiles are blocked for the usual cache.
  void fitToCache(tir::BlockOp block) {
    Hint hint = Hint::of(block);
    std::optional<TiledContraction> c =
        hint.rows && !hint.steps ? TiledContraction::match(block) : std::nullopt;
    if (!c)
      return;
    Tile tile = Tile::of(hint);
    Tiling usual(*c, tile, threads),
        own(*c, tile, threads, std::min(cpu.getCacheBytes(), mostCacheBytes));
    if (own.stepExtents.size() > 1 || own.usesMatrices ||
        (own.largeBlock == usual.largeBlock && own.panelsInNBlock == usual.panelsInNBlock))
      return;
    hint.steps = std::min(own.largeBlock, 2 * mostStepsInBlock), hint.jam = own.panelsInNBlock;
    hint.attachTo(block);
  }

  /// With one row, packing costs as much as the product, and one column leaves the tiles empty.
  void versionForVectors(tir::BlockOp block, const Hint &hint) {
    std::optional<TiledContraction> c = TiledContraction::match(block);
    if (!c || c->reduce.getAxes().size() != 1 || c->readsPanels(Tile::of(hint).columns()) ||
        suitsRowDots(*c, Tile::of(hint)))
      return;
    sym::Expr rows = sym::product(block.getContext(), llvm::map_to_vector(c->rowAxes, extentOf));
    for (sym::Expr size : {rows, extentOf(c->column)}) {
      if (tir::BlockOp copy = versionForSizeOne(block, size)) {
        complete(copy, {}, 0);
        noteTaken(block, "a version for a size of 1");
      }
    }
  }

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
    tile.requestIn(hint);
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
    hasRows |= suitsRowDots(*contraction, tile);
    if (!contraction->canTile(tile) || !(hasRows || contraction->readsPanels(tile.columns())))
      return;
    if (Tile wide{2, 4, tile.lanes}; isBoundByResults(*contraction, tile, wide))
      tile = wide;
    tile.pairs |= !contraction->packedFactor(tile.columns()) && contraction->stepsAtOnce(cpu) == 2;
    tile.requestIn(hint);
    if (contraction->findInstruction(cpu) && contraction->findMatrixObstacle(cpu).empty() &&
        (tile.pairs || contraction->packedFactor(tile.columns())))
      block->setAttr(matricesAttrName, UnitAttr::get(block.getContext()));
  }

  /// A product between two transforms of its rows: a thread takes a band through all three.
  bool mergeBands() {
    if (blocks.size() != 3 || hints[0].rows || hints[2].rows || !hints[1].rows || hints[1].steps)
      return false;
    std::optional<TiledContraction> product = TiledContraction::match(blocks[1]);
    if (!product || !gainsFromBands(*product) || !canMergeRows(blocks, 1) ||
        guessExtent(product->block.getDomain().front()) < 2 * threads)
      return false;
    for (auto [index, hint] : llvm::enumerate(hints))
      hint.merge = index > 0, sharedAxes[index] = 1;
    return true;
  }

  /// Softmax and its kin: blocks over rows, between blocks over the rows' elements. Returns how
  /// many blocks from `first` on are settled.
  size_t mergeStagesOfRows(size_t first) {
    size_t count = 1, depth = effectiveRank(blocks[first]), deepest = depth;
    for (; !hints[first].rows && first + count < blocks.size() && count < mostMergedBlocks;
         ++count) {
      size_t rank = effectiveRank(blocks[first + count]), shared = std::min(depth, rank);
      if (hints[first + count].rows || !rank)
        break;
      if (!canMergeRows(blocks.slice(first, count + 1), shared))
        shared = count == 1 ? findPlanes(blocks.slice(first, 2), shared) : 0;
      if (!shared)
        break;
      depth = shared, deepest = std::max(deepest, rank);
    }
    if (depth > 1 && depth < deepest && hasShortRows(blocks.slice(first, count), depth))
      --depth;
    int64_t lanes = cpu.getVectorBits() / 32;
    auto losesJam = [&](tir::BlockOp block) {
      return chooseVectors(block, 0, lanes).jam && !chooseVectors(block, depth, lanes).jam;
    };
    if (depth < deepest && llvm::any_of(blocks.slice(first, count), losesJam) &&
        countPoints(blocks[first], depth - 1) >= 4 * threads)
      --depth;
    auto losesVectors = [&](tir::BlockOp block) {
      return losesJam(block) || estimateCost(block, depth, lanes) >
                                    mostCostOfMerging * estimateCost(block, 0, lanes) + freeCost;
    };
    if (depth < deepest && llvm::any_of(blocks.slice(first, count), losesVectors))
      return 1;
    for (size_t index = first; depth < deepest && index < first + count; ++index) {
      hints[index].merge = index == first ? 0 : depth;
      sharedAxes[index] = depth;
    }
    return count;
  }

  /// A window and its padded copy: how many axes lead to planes that can go through both blocks
  /// while they are in the cache. Zero if there are too few planes for the threads.
  size_t findPlanes(ArrayRef<tir::BlockOp> pair, size_t depth) const {
    while (depth && !canMergeRows(pair, depth))
      --depth;
    tir::BlockOp window = pair.back();
    bool reduces = !window.getOps<tir::ReduceOp>().empty();
    return reduces && countPoints(window, depth) >= 4 * threads ? depth : 0;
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
      if (contraction.readsPanels(Tile::of(hint).columns()))
        return;
    }
    int64_t points = countPoints(blocks.front(), depth);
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
    auto tuned = getOperation()->getAttrOfType<DictionaryAttr>(tunedAttrName);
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
      if (tuned && !kernel.isExternal() && !kernel->hasAttr(deviceAttrName))
        applyTunedHints(kernel, tuned, *processor, workers);
    }
  }
};

} // namespace
} // namespace rx::schedule
