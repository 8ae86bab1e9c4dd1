// The transformations that a schedule is made of. One that does not apply changes nothing.
#pragma once

#include "lib/Analysis/Slice.h"
#include "lib/Schedule/Loops/LoopBuilder.h"

namespace rx::schedule {

/// Whether sibling blocks may run one point of their first `depth` axes at a time.
bool canMergeRows(ArrayRef<tir::BlockOp> blocks, size_t depth);
/// Puts such blocks inside one block over those axes, and shrinks the buffers between them to what
/// one point needs.
tir::BlockOp mergeRows(ArrayRef<tir::BlockOp> blocks, size_t depth);

/// In the stage of merged rows that waits for `exp`, fetches the next row of what the others read
/// and write. Those would otherwise wait for memory with nothing to compute.
void prefetchNextRow(tir::BlockOp rows);
/// Where data picks the elements that a block reads of a row, fetches all of the next row.
void prefetchPickedRows(tir::BlockOp block);

/// Whether blocks that are merged up to `axis` may then run a chunk of that axis at a time.
bool canChunkRows(ArrayRef<tir::BlockOp> blocks, size_t axis);
/// Puts such blocks in a loop over chunks of their first axis, and shrinks the buffers between them
/// to one chunk. Returns the loop's body.
Block &chunkRows(ArrayRef<tir::BlockOp> blocks, int64_t mostRows);

/// Whether the last `count` axes are used only together, to step through buffers of their sizes.
bool canFuseAxes(tir::BlockOp block, size_t count);
/// Makes them one axis, over views of those buffers.
void fuseAxes(tir::BlockOp block, size_t count);

/// The extent of the last axis, if it is constant and leaves most of a vector empty; else zero.
int64_t findShortAxis(tir::BlockOp block);
/// Makes one axis of it and the one before, by a quotient and a remainder. Vectors of a multiple of
/// that extent then have them as constants.
void foldShortAxis(tir::BlockOp block);

/// Runs a copy of the block instead wherever all the symbols in `size` are 1, and returns that
/// copy. Null, with nothing changed, unless they make it 1.
tir::BlockOp versionForSizeOne(tir::BlockOp block, sym::Expr size);

/// Whether the points along an axis of a block may take turns op by op.
bool canJam(BlockArgument axis);
/// Returns a block in which that axis counts groups of `count` points, which share loops and loads.
tir::BlockOp jam(BlockArgument axis, int64_t count);

bool canVectorize(const LaneAnalysis &analysis);
/// Runs one axis in vectors, innermost. Returns a block over the other axes and, if the axis is
/// long and `split` is set, over pieces of it. With `tasks`, a short one is cut into so many too.
tir::BlockOp vectorize(const LaneAnalysis &analysis, bool split, int64_t tasks = 0);

/// Like `vectorize` on the last axis, but in scalars: a task then finds its place once for a row,
/// and not for each point. Returns a block with loops of its own, or with one axis, as it is.
tir::BlockOp runRowsInLoops(tir::BlockOp block);

/// Whether the block's one reduction can move outside its vector axis.
bool canInterchange(const LaneAnalysis &analysis);
/// Like `vectorize`, with that order of loops and the partial results in scratch.
tir::BlockOp interchange(const LaneAnalysis &analysis);

/// The loads that would gather along the vector axis, but are consecutive along `other`.
SmallVector<Slice> findTransposedLoads(const LaneAnalysis &analysis, BlockArgument other);
/// Like `vectorize`, in squares of the two axes, with those loads transposed in registers.
tir::BlockOp transpose(const LaneAnalysis &analysis, BlockArgument other);

/// The block's one reduction, if that can be folded in parts ahead of the block; otherwise null.
tir::ReduceOp findSplittableReduction(tir::BlockOp block);
/// Puts a block in front that folds each so many indices of the reduction's first axis, and returns
/// it. The reduction then merges those parts with what is left over.
tir::BlockOp splitReduction(tir::BlockOp block, int64_t length);

/// Whether a reduction may keep one partial result for each lane of one of its axes.
bool canVectorizeReduction(const LaneAnalysis &analysis);
/// Keeps several `vectors` of them, to hide the latency of each step.
void vectorizeReduction(const LaneAnalysis &analysis, int64_t vectors);

/// Where a reduction reads by groups of an axis, as a grouped convolution and grouped attention do,
/// makes that an axis of groups and one within them. The block may then be a contraction.
void splitGroups(BlockArgument axis);

/// Whether it is a function of many steps, such as `exp`, which counts as `mathCost` operations.
bool isExpensive(Operation *op);
constexpr int64_t mathCost = 12;
/// The number of scalar operations in one run of `op`, roughly.
sym::Expr estimateWork(Operation *op);
/// Runs a block on the thread pool, in tasks that are worth their cost. `work` is the whole
/// block's. With `mostTasks`, it makes up to so many, whatever their work.
void parallelize(tir::BlockOp block, sym::Expr work, int64_t mostTasks = 0);
/// Whether no iteration evidently touches what another writes.
bool isIndependent(tir::ForOp loop);

/// How often `unroll` would repeat the body of a loop, block or reduction; missing if it cannot.
std::optional<int64_t> countCopies(Operation *loop);
void unroll(Operation *loop);
/// Unrolls the loops in `op`, itself included, from the inside, while that makes few enough steps.
void unrollInnermost(Operation *op, int64_t mostSteps);

} // namespace rx::schedule
