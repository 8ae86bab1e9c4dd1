#include "lib/Analysis/Slice.h"
#include "lib/Schedule/Loops/Split.h"
#include "lib/Schedule/Loops/Widener.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

bool canVectorize(const LaneAnalysis &analysis) {
  return llvm::all_of(analysis.axis.getOwner()->without_terminator(),
                      [&](Operation &op) { return analysis.canWiden(&op); });
}

namespace {

/// The indices of a row for which a test such as that of a pad holds.
struct Interior {
  /// Narrows it by each comparison in `condition` that has the axis on one side.
  void narrow(LoopBuilder &b, const LaneAnalysis &analysis, IRMapping atZero, Value condition) {
    using Predicate = arith::CmpIPredicate;
    if (auto both = condition.getDefiningOp<arith::AndIOp>()) {
      narrow(b, analysis, atZero, both.getLhs());
      return narrow(b, analysis, atZero, both.getRhs());
    }
    auto test = condition.getDefiningOp<arith::CmpIOp>();
    if (!test || analysis.strideOf(test.getLhs()) != 1 || !analysis.isUniform(test.getRhs()))
      return;
    Operation *block = analysis.axis.getOwner()->getParentOp();
    Predicate order = test.getPredicate();
    if ((order != Predicate::sge && order != Predicate::slt) ||
        !llvm::all_of(Slice::of(condition, block).ops, [](Operation *op) { return isPure(op); }))
      return;
    auto evaluate = [&](Value side) {
      return b.convertInteger(Slice::of(side, block).clone(b, atZero), b.getIndexType());
    };
    Value limit = evaluate(test.getRhs()), offset = evaluate(test.getLhs());
    Value crossing = b.min(b.max(b.sub(limit, offset), start), end);
    (order == Predicate::sge ? start : end) = crossing;
    // The numbers of a narrower type may wrap.
    if (test.getLhs().getType().isIndex() || test.getLhs().getType().isInteger(64))
      holding.push_back(condition);
  }

  Value start, end;
  /// The comparisons that are true throughout.
  Values holding = {};
};

/// Whether the branch only copies a row that is a few elements shorter than the block's.
bool padsThinly(const LaneAnalysis &analysis, scf::IfOp branch) {
  auto load = branch.thenYield().getNumOperands() == 1
                  ? branch.thenYield().getOperand(0).getDefiningOp<tir::LoadOp>()
                  : nullptr;
  if (!load || load.getIndices().empty() || !analysis.isContiguous(load))
    return false;
  std::optional<int64_t> margins =
      (extentOf(analysis.axis) - load.getBuffer().getType().getShape().back()).getConstant();
  return margins > 0 && margins <= analysis.lanes / 2;
}

/// A branch whose margins are faster in scalars: thin ones, or those that reflect and would gather.
scf::IfOp findScalarEdge(const LaneAnalysis &analysis) {
  auto branches = analysis.axis.getOwner()->getOps<scf::IfOp>();
  auto found = llvm::find_if(branches, [&](scf::IfOp branch) {
    return !analysis.isUniform(branch.getCondition()) &&
           (analysis.needsGather(branch) || padsThinly(analysis, branch));
  });
  return found == branches.end() ? nullptr : *found;
}

} // namespace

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
  Interior inside{b.index(0), piece.count};
  auto emit = [&](Value first, Value mask, ValueRange) {
    Widener widener(b, analysis, result.axes, b.add(piece.start, first), mask);
    widener.assume(inside.holding);
    return widener.widen(*block.getBody());
  };
  // Where points may be computed twice, the last vector starts early, and needs no mask.
  bool mayOverlap = !analysis.assumesAlignment() && canJam(analysis.axis);
  auto emitOverlapping = [&](Value start, Value end) {
    Value last = b.add(end, -analysis.lanes);
    b.forEach(b.ceilDiv(b.sub(end, start), b.index(analysis.lanes)), [&](Value step) {
      emit(b.min(b.add(start, b.mul(step, analysis.lanes)), last), {}, {});
    });
  };
  if (scf::IfOp edge = mayOverlap ? findScalarEdge(analysis) : nullptr) {
    IRMapping atZero = result.axes;
    atZero.map(analysis.axis, piece.start);
    inside.narrow(b, analysis, atZero, edge.getCondition());
    if (inside.end == piece.count)
      inside.holding.clear();
  }
  if (inside.end != piece.count) {
    // Only the margins are scalars, and not the rest of the vectors that they lie in.
    inside.end = b.select(b.less(b.sub(inside.end, inside.start), b.index(analysis.lanes)),
                          inside.start, inside.end);
    emitOverlapping(inside.start, inside.end);
    Value skipped = b.sub(inside.end, inside.start);
    b.forEach(b.sub(piece.count, skipped), [&](Value index) {
      IRMapping point = result.axes;
      index = b.select(b.less(index, inside.start), index, b.add(index, skipped));
      point.map(analysis.axis, b.add(piece.start, index));
      b.cloneBody(*block.getBody(), point);
    });
  } else if (piece.hasTail && mayOverlap && matchPattern(piece.start, m_Zero()) &&
             sym::provesAtMost(b.expr(analysis.lanes), extentOf(analysis.axis))) {
    emitOverlapping(b.index(0), piece.count);
  } else {
    b.foldVectors(piece.count, analysis.lanes, piece.hasTail, {}, emit);
  }
  block.erase();
  return result.outer;
}

tir::BlockOp runRowsInLoops(tir::BlockOp block) {
  WalkResult loops = block.getBody()->walk([](Operation *op) {
    return WalkResult(failure(isa<tir::BlockOp, tir::ReduceOp, tir::ForOp, scf::WhileOp>(op)));
  });
  if (block.getAxes().size() < 2 || loops.wasInterrupted())
    return block;
  LoopBuilder b(block);
  BlockArgument axis = block.getAxes().back();
  SplitBlock result = splitBlock(b, block, Cut{axis, longestPiece}, 1);
  Piece piece = result.pieces.front();
  b.forEach(piece.count, [&](Value index) {
    result.axes.map(axis, b.add(piece.start, index));
    b.cloneBody(*block.getBody(), result.axes);
  });
  block.erase();
  return result.outer;
}

} // namespace rx::schedule
