// A contraction in tiles of shared memory.
//
//   for each batch point and tile of the result                 a workgroup
//     for each patch of the tile                                an invocation
//       for each block of steps
//         stage that part of a and of b                         all invocations together
//         add their products to the patch's sums
//       run the epilogue on the patch
#include "lib/Schedule/Gpu/Workgroups.h"
#include "lib/Schedule/Loops/BlockedSum.h"

namespace rx::schedule {
namespace {

/// So many terms are summed in order, and those sums with compensation.
constexpr int64_t termsInSumBlock = 512;

class WorkgroupTiler {
public:
  WorkgroupTiler(const Contraction &contraction, const Hint &hint)
      : c(contraction), hint(hint), axes(c), b(c.block),
        depth(countPoints(b.getContext(), c.reduce.getAxes())),
        left{c.a, axes.rows, hint.invocations / hint.lanes, hint.rows},
        right{c.b, axes.columns, hint.lanes, hint.vectors} {}

  void run() {
    sym::Expr groups = countPoints(b.getContext(), axes.batch) * tilesOf(left) * tilesOf(right);
    b.forEachGroup(groups, "tiles", [&](Value group) {
      for (Side *side : {&right, &left}) {
        Value tiles = b.word(tilesOf(*side));
        side->first = b.mul(b.remainder(group, tiles), b.word(side->width()));
        side->total = b.word(countPoints(b.getContext(), side->axes));
        group = b.div(group, tiles);
      }
      b.mapPoint(batch, axes.batch, group);
      b.forEachInvocation(hint.invocations, [&](Value own) {
        left.own = b.div(own, b.word(hint.lanes));
        right.own = b.remainder(own, b.word(hint.lanes));
        emitEpilogue(accumulate());
      });
    });
    c.block.erase();
  }

private:
  /// One factor. An invocation has `patch` of its points, which lie `invocations` apart.
  struct Side {
    const Slice &factor;
    ArrayRef<BlockArgument> axes;
    int64_t invocations, patch;
    Value first = {}, total = {}, own = {};

    int64_t width() const { return invocations * patch; }
  };

  sym::Expr tilesOf(const Side &side) {
    return sym::ceilDiv(countPoints(b.getContext(), side.axes), side.width());
  }

  Value positionOf(const Side &side, Value index) {
    return b.add(side.own, b.mul(index, b.word(side.invocations)));
  }

  /// Neighbouring invocations fetch neighbouring elements.
  Value stage(const Side &side, Value firstStep) {
    // The padding spreads a column over the banks.
    Value panel = b.allocate({b.expr(hint.steps), b.expr(side.width() + 1)}, c.elementType());
    panel.getDefiningOp()->setAttr(sharedAttrName, b.getUnitAttr());
    bool alongSteps = side.axes.empty() || !runsAlong(side.factor, side.axes.back());
    sym::Dims extents{b.expr(hint.steps), b.expr(side.width())};
    auto fill = b.create<tir::BlockOp>(alongSteps ? sym::Dims{extents[1], extents[0]} : extents);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(fill.getBody());
    Values place{fill.getAxes()[alongSteps], fill.getAxes()[!alongSteps]};
    Value step = b.add(firstStep, b.toWord(place[0])),
          point = b.add(side.first, b.toWord(place[1]));
    auto compute = [&] {
      IRMapping mapping = batch;
      b.mapPoint(mapping, side.axes, point);
      b.mapPoint(mapping, c.reduce.getAxes(), step);
      return Values{side.factor.clone(b, mapping)};
    };
    Value exists = b.below(point, side.total);
    Values element = b.choose(b.both(exists, b.below(step, b.word(depth))), c.elementType(),
                              compute, [&] { return Values{b.zero(c.elementType())}; });
    b.create<tir::StoreOp>(element.front(), panel, place);
    return panel;
  }

  Values accumulate() {
    auto takeBlock = [&](ValueRange block, Values sums) {
      Value firstStep = b.mul(b.toWord(block.front()), b.word(hint.steps));
      Value rows = stage(left, firstStep), columns = stage(right, firstStep);
      auto read = [&](const Side &side, Value panel, int64_t step) {
        return Values(llvm::map_range(llvm::seq(side.patch), [&](int64_t index) -> Value {
          return b.create<tir::LoadOp>(
              panel, Values{b.index(step), b.toIndex(positionOf(side, b.word(index)))});
        }));
      };
      for (int64_t step = 0; step < hint.steps; ++step) {
        Values x = read(left, rows, step), y = read(right, columns, step);
        for (auto [index, sum] : llvm::enumerate(sums))
          sum = b.create<math::FmaOp>(x[index / y.size()], y[index % y.size()], sum);
      }
      return sums;
    };
    Values zeros(left.patch * right.patch, b.zero(c.elementType()));
    return foldSums(b, sym::ceilDiv(depth, hint.steps), zeros,
                    llvm::SmallBitVector(zeros.size(), true), takeBlock,
                    llvm::divideCeil(termsInSumBlock, hint.steps));
  }

  void emitEpilogue(ValueRange sums) {
    // In memory, so that the epilogue is a loop.
    Value results = b.allocate(b.expr(sums.size()), c.elementType());
    for (auto [index, sum] : llvm::enumerate(sums))
      b.create<tir::StoreOp>(sum, results, b.index(index));
    b.forEach(b.index(sums.size()), [&](Value index) {
      Value at = b.toWord(index), across = b.word(right.patch);
      Value row = b.add(left.first, positionOf(left, b.div(at, across)));
      Value column = b.add(right.first, positionOf(right, b.remainder(at, across)));
      Value exists = b.below(row, left.total);
      b.when(b.both(exists, b.below(column, right.total)), [&] {
        IRMapping mapping = batch;
        b.mapPoint(mapping, left.axes, row);
        b.mapPoint(mapping, right.axes, column);
        b.emitEpilogue(mapping, c.reduce, [&](ValueRange inits) {
          return Values{
              b.create<arith::AddFOp>(inits.front(), b.create<tir::LoadOp>(results, index))};
        });
      });
    });
  }

  const Contraction &c;
  const Hint &hint;
  const TileAxes axes;
  WorkgroupBuilder b;
  const sym::Expr depth;
  Side left, right;
  IRMapping batch;
};

} // namespace

TileAxes::TileAxes(const Contraction &c) {
  for (BlockArgument axis : c.block.getAxes())
    (c.a.dependsOn(axis) == c.b.dependsOn(axis) ? batch
     : c.a.dependsOn(axis)                      ? rows
                                                : columns)
        .push_back(axis);
}

bool canTileInWorkgroups(const Contraction &c, const Hint &hint) {
  constexpr int64_t mostUnrolledSteps = 64;
  return hint.rows && hint.vectors && hint.lanes && hint.lanes <= hint.invocations && hint.steps &&
         hint.steps <= mostUnrolledSteps && isa<FloatType>(c.elementType()) &&
         findSharableReduction(c.block);
}

void tileInWorkgroups(const Contraction &contraction, const Hint &hint) {
  WorkgroupTiler(contraction, hint).run();
}

} // namespace rx::schedule
