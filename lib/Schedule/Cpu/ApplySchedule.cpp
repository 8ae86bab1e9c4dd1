#include "lib/Dialect/TIR/Marks.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Schedule/Attention/Attention.h"
#include "lib/Schedule/Cpu/Passes.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "lib/Schedule/Tiles/BlockContraction.h"
#include "lib/Schedule/Tiles/PackPanel.h"

#include <numeric>

namespace rx::schedule {

#define GEN_PASS_DEF_APPLYSCHEDULE
#include "lib/Schedule/Cpu/Passes.h.inc"

namespace {

/// Counts from the end. Null if there is no such axis, or there are no vectors.
BlockArgument axisAt(Block::BlockArgListType axes, int64_t position, const Hint &hint) {
  bool valid = hint.lanes && position && static_cast<size_t>(position) <= axes.size();
  return valid ? axes[axes.size() - position] : nullptr;
}

void scheduleBody(Block &body, int64_t mergedAxes, bool mayUseThreads);

void scheduleRegions(Operation *op, bool mayUseThreads) {
  for (Region &region : op->getRegions())
    for (Block &body : region)
      scheduleBody(body, 0, mayUseThreads);
}

void scheduleReduction(tir::ReduceOp reduce) {
  Hint hint = Hint::of(reduce);
  if (BlockArgument axis = axisAt(reduce.getAxes(), hint.axis, hint))
    if (LaneAnalysis analysis(axis, hint.lanes); canVectorizeReduction(analysis))
      return vectorizeReduction(analysis, std::max<int64_t>(hint.vectors, 1));
  scheduleRegions(reduce, false);
}

/// Missing unless the hint asks for tiles that the block can have.
std::optional<TiledContraction> matchTiled(tir::BlockOp block, const Hint &hint) {
  std::optional<TiledContraction> found =
      hint.rows && hint.vectors && hint.lanes ? TiledContraction::match(block) : std::nullopt;
  return found && found->canTile(Tile::of(hint)) ? found : std::nullopt;
}

/// The factors that every chunk multiplies by are packed once, before the first.
Block &chunkAndPack(ArrayRef<tir::BlockOp> stages, int64_t rows) {
  Block &chunk = chunkRows(stages, rows);
  LoopBuilder b(chunk.getParentOp());
  for (tir::BlockOp stage : stages)
    if (std::optional<TiledContraction> contraction = matchTiled(stage, Hint::of(stage)))
      packAhead(b, *contraction, Tile::of(Hint::of(stage)));
  return chunk;
}

/// Returns the block that is left to spread over threads.
tir::BlockOp scheduleWithinThread(tir::BlockOp block, Hint hint) {
  if (std::optional<TiledContraction> contraction = matchTiled(block, hint))
    return tensorize(*contraction, Tile::of(hint), hint.threads);
  if (std::optional<BlockContraction> contraction = BlockContraction::match(block, Tile::of(hint)))
    return tensorize(*contraction, hint.threads);
  if (canFuseAxes(block, hint.fuse)) {
    fuseAxes(block, hint.fuse);
  } else if (int64_t extent = findShortAxis(block);
             extent && hint.fuse == 2 && hint.axis == 1 && !hint.transpose && !hint.interchange) {
    foldShortAxis(block);
    hint.lanes = std::lcm(hint.lanes, extent);
  }
  if (BlockArgument axis = axisAt(block.getAxes(), hint.axis + 1, hint);
      axis && hint.jam > 1 && canJam(axis))
    block = jam(axis, hint.jam);
  if (BlockArgument axis = axisAt(block.getAxes(), hint.axis, hint)) {
    LaneAnalysis analysis(axis, hint.lanes);
    BlockArgument other = axisAt(block.getAxes(), hint.transpose, hint);
    if (hint.interchange && canInterchange(analysis))
      return interchange(analysis);
    if (canVectorize(analysis))
      return other && other != axis ? transpose(analysis, other)
                                    : vectorize(analysis, /*split=*/hint.threads, hint.tasks);
  }
  if (hint.lanes)
    emitRemark(block.getLoc()) << "the hint '" << hintAttrName << "' is dropped: this block has no "
                               << "such vector form, as when it checks an index at each access";
  if (hint.threads)
    prefetchPickedRows(block);
  scheduleRegions(block, false);
  return hint.threads ? runRowsInLoops(block) : block;
}

tir::BlockOp keepingAttributes(tir::BlockOp block, function_ref<tir::BlockOp()> replace) {
  DictionaryAttr optional = block->getDiscardableAttrDictionary();
  tir::BlockOp successor = replace();
  inheritAttributes(successor, optional);
  return successor;
}

bool scheduleAsAttention(tir::BlockOp block, const Hint &hint) {
  std::optional<OnlineSoftmax> softmax = hint.steps ? OnlineSoftmax::match(block) : std::nullopt;
  bool fits = softmax && canScheduleAttention(*softmax, hint);
  if (fits)
    scheduleAttention(block, hint);
  return fits;
}

void scheduleParts(tir::BlockOp parts, const Hint &hint) {
  sym::Expr work = estimateWork(parts);
  scheduleRegions(parts, false);
  if (hint.threads)
    parallelize(parts, work, hint.tasks);
}

/// `mergedAxes` counts the axes that enclosing merges have already taken from the blocks.
void scheduleBody(Block &body, int64_t mergedAxes, bool mayUseThreads) {
  for (Operation &op : llvm::make_early_inc_range(body)) {
    auto loop = dyn_cast<tir::ForOp>(op);
    if (auto reduce = dyn_cast<tir::ReduceOp>(op))
      scheduleReduction(reduce);
    else if (!isa<tir::BlockOp>(op))
      scheduleRegions(&op, mayUseThreads && !(loop && loop.getParallel()));
  }

  auto all = llvm::to_vector(body.getOps<tir::BlockOp>());
  for (ArrayRef<tir::BlockOp> blocks = all; !blocks.empty();) {
    size_t count = 1;
    int64_t depth = sym::maxRank;
    for (; count < blocks.size() && Hint::of(blocks[count]).merge > mergedAxes; ++count)
      depth = std::min(depth, Hint::of(blocks[count]).merge - mergedAxes);
    if (count > 1 && !canMergeRows(blocks.take_front(count), depth))
      count = 1;

    Hint hint = Hint::of(blocks.front());
    hint.threads = mayUseThreads ? hint.threads : 0;
    if (count == 1 && scheduleAsAttention(blocks.front(), hint)) {
      blocks = blocks.drop_front();
      continue;
    }
    if (count == 1 && hint.split && findSplittableReduction(blocks.front()))
      scheduleParts(splitReduction(blocks.front(), hint.split), hint);
    tir::BlockOp outer = count > 1 ? mergeRows(blocks.take_front(count), depth) : blocks.front();
    sym::Expr work = estimateWork(outer);
    ArrayRef<tir::BlockOp> stages = blocks.take_front(count);
    if (count > 1 && hint.chunk && !mergedAxes && canChunkRows(stages, 0))
      scheduleBody(chunkAndPack(stages, hint.chunk), depth, false);
    else if (count > 1)
      prefetchNextRow(outer), scheduleBody(*outer.getBody(), mergedAxes + depth, false);
    else
      outer = keepingAttributes(outer, [&] { return scheduleWithinThread(outer, hint); });
    if (hint.unroll)
      for (Operation &op : llvm::make_early_inc_range(*outer.getBody()))
        unrollInnermost(&op, hint.unroll);
    if (hint.threads)
      parallelize(outer, work, hint.tasks);
    blocks = blocks.drop_front(count);
  }
}

LogicalResult unrollMarked(tir::ForOp loop, PatternRewriter &rewriter) {
  if (!loop->hasAttr(unrollAttrName))
    return rewriter.notifyMatchFailure(loop, "it is not marked for unrolling");
  rewriter.modifyOpInPlace(loop, [&] { loop->removeAttr(unrollAttrName); });
  if (countCopies(loop))
    unroll(loop);
  else
    emitRemark(loop.getLoc(), "this loop is not unrolled: its extent is unknown or too large");
  return success();
}

/// Tiles multiply and add in one instruction, and so should a tile that was written as loops.
LogicalResult fuseMultiplyAdd(arith::AddFOp sum, PatternRewriter &rewriter) {
  auto type = dyn_cast<VectorType>(sum.getType());
  if (!type || type.getElementTypeBitWidth() < 32)
    return rewriter.notifyMatchFailure(sum, "it adds no vectors of 32 bits or more");
  for (unsigned side : {1, 0}) {
    auto product = sum->getOperand(side).getDefiningOp<arith::MulFOp>();
    if (!product || !product->hasOneUse())
      continue;
    rewriter.replaceOpWithNewOp<vector::FMAOp>(sum, product.getLhs(), product.getRhs(),
                                               sum->getOperand(1 - side));
    rewriter.eraseOp(product);
    return success();
  }
  return rewriter.notifyMatchFailure(sum, "no term is a product that it alone uses");
}

template <typename Op>
void rewriteInnermostFirst(Operation *root, LogicalResult (*pattern)(Op, PatternRewriter &)) {
  RewritePatternSet patterns(root->getContext());
  patterns.add(pattern);
  InOrderRewriter rewriter(std::move(patterns));
  root->walk([&](Op op) { rewriter.rewrite(op); });
}

struct ApplySchedule : impl::ApplyScheduleBase<ApplySchedule> {
  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<tir::PrimFuncOp>()) {
      if (kernel->hasAttr(deviceAttrName))
        continue;
      kernel.walk([](Operation *op) { Hint::warnOfBadEntries(op); });
      rewriteInnermostFirst(kernel, unrollMarked);
      scheduleRegions(kernel, true);
      if (kernel->hasAttr(scheduledAttrName))
        rewriteInnermostFirst(kernel, fuseMultiplyAdd);
      kernel.walk([](Operation *op) {
        for (StringRef name :
             {hintAttrName, vectorizeAttrName, tensorizeAttrName, matricesAttrName})
          op->removeAttr(name);
      });
    }
  }
};

} // namespace
} // namespace rx::schedule
