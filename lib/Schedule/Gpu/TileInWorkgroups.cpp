// A contraction in tiles of shared memory.
//
//   for each batch point and tile of the result                 a workgroup
//     fetch the first block of steps of a and of b              into registers
//     for each block of steps
//       put it in shared memory
//       fetch the next                                          which arrives meanwhile
//       add the block's products to the sums
//     run the epilogue
//
// Each invocation has a patch of the sums, or each subgroup some cooperative matrices of them. A
// small result would leave the device idle, so with `split` several sets of invocations have the
// same patches, and share the steps of each block.
#include "lib/Schedule/Gpu/Panel.h"
#include "lib/Schedule/Loops/BlockedSum.h"

namespace rx::schedule {
namespace {

/// So many terms are summed in order, and those sums with compensation.
constexpr int64_t termsInSumBlock = 512;
/// Larger patches leave no registers for that. They serve sums of up to so many terms.
constexpr int64_t mostCompensatedSums = 16, mostPlainTerms = 4608;
/// The same for factors of 16 bits, whose own rounding is the larger error.
constexpr int64_t mostTermsInMatrices = 1 << 16;

/// How a hint divides a tile.
struct TileShape {
  TileShape(const Hint &hint, const Gpu &gpu)
      : side(hint.pairs ? gpu.matrix : 1), slices(std::max<int64_t>(hint.split, 1)),
        rows{hint.invocations / (hint.pairs ? std::max<int64_t>(gpu.subgroup, 1) : slices) /
                 std::max<int64_t>(hint.lanes, 1),
             hint.rows * side},
        columns{hint.lanes, hint.vectors * side} {}

  /// The sums that go through shared memory at a time, if any do.
  int64_t stagedRows() const {
    return side > 1 ? rows.invocations * side : slices > 1 ? slices * rows.width() : 0;
  }
  int64_t stagedLength() const { return columns.width() + (side > 1 ? 4 : 0); }

  int64_t side, slices;
  Patch rows, columns;
};

sym::Expr countTiles(MLIRContext *context, ArrayRef<BlockArgument> axes, const Patch &patch) {
  return sym::ceilDiv(countPoints(context, axes), patch.width());
}

sym::Expr countGroups(MLIRContext *context, const TileAxes &axes, const TileShape &shape) {
  return countPoints(context, axes.batch) * countTiles(context, axes.rows, shape.rows) *
         countTiles(context, axes.columns, shape.columns);
}

class WorkgroupTiler {
public:
  WorkgroupTiler(const Contraction &contraction, const Hint &hint)
      : c(contraction), hint(hint), axes(c), shape(hint, Gpu::of(c.block)),
        b(c.block, hint.invocations), depth(countPoints(b.getContext(), c.reduce.getAxes())) {}

  void run(Indicator taken) {
    sym::Expr groups = countGroups(b.getContext(), axes, shape) * taken;
    b.forEachGroup(groups, hint.pairs ? "matrices" : "tiles", [&](Value group) {
      auto takeFirst = [&](ArrayRef<BlockArgument> along, const Patch &patch) {
        Value tiles = b.word(sym::max(countTiles(b.getContext(), along, patch), 1));
        Value first = b.mul(b.remainder(group, tiles), b.word(patch.width()));
        return group = b.div(group, tiles), first;
      };
      firstColumn = takeFirst(axes.columns, shape.columns);
      firstRow = takeFirst(axes.rows, shape.rows);
      b.mapPoint(batch, axes.batch, group);
      Panel left(b, c.a, axes.rows, shape.rows.width(), c.reduce.getAxes(), hint.steps, hint.pairs);
      Panel right(b, c.b, axes.columns, shape.columns.width(), c.reduce.getAxes(), hint.steps,
                  hint.pairs);
      if (hint.pairs)
        sumInMatrices(left, right);
      else
        sumInPatches(left, right);
    });
  }

private:
  /// `multiply` gets the number of a block that is in the panels.
  void forEachBlock(Panel &left, Panel &right, function_ref<void(Value)> multiply) {
    WorkgroupBuilder::Registers shares[] = {left.allocateShare(), right.allocateShare()};
    auto fetch = [&](Value block) {
      b.forEachInvocation([&](Value own) {
        Value firstStep = b.mul(block, b.word(hint.steps));
        b.write(shares[0], left.fetch(batch, own, firstRow, firstStep));
        b.write(shares[1], right.fetch(batch, own, firstColumn, firstStep));
      });
    };
    fetch(b.word(0));
    sym::Expr blocks = sym::ceilDiv(depth, hint.steps);
    b.forEach(b.index(blocks), [&](Value block) {
      b.forEachInvocation([&](Value own) {
        left.put(own, b.read(shares[0]));
        right.put(own, b.read(shares[1]));
      });
      if (!blocks.isConstant(1))
        fetch(b.add(b.toWord(block), b.word(1)));
      multiply(b.toWord(block));
    });
  }

  /// Gives the slice that the invocation is in.
  Value enterPatch(Value own) {
    Value across = b.word(shape.columns.invocations), down = b.word(shape.rows.invocations);
    shape.columns.own = b.remainder(own, across);
    shape.rows.own = b.remainder(b.div(own, across), down);
    return b.div(b.div(own, across), down);
  }

  void sumInPatches(Panel &left, Panel &right) {
    int64_t count = hint.rows * hint.vectors, lines = hint.steps / shape.slices;
    int64_t period = llvm::divideCeil(termsInSumBlock, lines);
    bool compensates = (count <= mostCompensatedSums || !hint.tasks) &&
                       !sym::provesAtMost(depth, b.expr(period * hint.steps));
    WorkgroupBuilder::Registers sums = b.allocateRegisters(count, c.elementType()), totals{};
    if (compensates)
      totals = b.allocateRegisters(count, c.elementType());
    b.forEachInvocation([&](Value) {
      Values zeros(count, b.zero(c.elementType()));
      b.write(sums, zeros);
      if (compensates)
        b.write(totals, zeros);
    });
    forEachBlock(left, right, [&](Value block) {
      b.forEachInvocation([&](Value own) {
        Value line = b.mul(enterPatch(own), b.word(lines));
        b.write(sums, addProducts(b, shape.rows, left.buffer, line, shape.columns, right.buffer,
                                  line, lines, b.read(sums)));
        if (compensates)
          b.when(b.below(b.remainder(b.add(block, b.word(1)), b.word(period)), b.word(1)),
                 [&] { joinTotals(totals, sums); });
      });
    });
    Value staged = shape.slices > 1 ? allocateStage() : Value();
    b.forEachInvocation([&](Value own) {
      if (compensates)
        joinTotals(totals, sums);
      Value slice = enterPatch(own);
      forEachRun(b.read(compensates ? totals : sums), bool(staged),
                 [&](Value row, Value column, ValueRange run) {
                   if (!staged)
                     return finish(row, column, run);
                   row = b.add(b.mul(slice, b.word(shape.rows.width())), row);
                   b.create<tir::StoreOp>(pack(b, run), staged,
                                          Values{b.toIndex(row), b.toIndex(column)});
                 });
    });
    if (staged)
      finishFromStage(staged, 0, shape.rows.width(), shape.slices);
  }

  void joinTotals(const WorkgroupBuilder::Registers &totals,
                  const WorkgroupBuilder::Registers &sums) {
    Values total = b.read(totals), rest = b.read(sums);
    for (auto [whole, part] : llvm::zip(total, rest))
      std::tie(whole, part) = addCompensated(b, whole, part);
    b.write(totals, total);
    b.write(sums, rest);
  }

  int64_t runOfSums() const {
    return isPackable(c.elementType(), shape.columns.run()) ? shape.columns.run() : 1;
  }

  void forEachRun(ValueRange sums, bool isCheap,
                  function_ref<void(Value, Value, ValueRange)> body) {
    // In memory, so that the epilogue is a loop, which is unrolled only if that is short.
    constexpr int64_t mostUnrolledWork = 1024;
    auto count = static_cast<int64_t>(sums.size());
    int64_t run = runOfSums(), work = 0;
    c.block.walk<WalkOrder::PreOrder>([&](Operation *op) {
      work += isa<math::MathDialect>(op->getDialect()) || isa<arith::DivFOp>(op) ? 16 : 1;
      return op == c.reduce ? WalkResult::skip() : WalkResult::advance();
    });
    Value results = b.allocate(b.expr(count), c.elementType());
    for (auto [index, sum] : llvm::enumerate(sums))
      b.create<tir::StoreOp>(sum, results, b.index(static_cast<int64_t>(index)));
    auto emit = [&](Value number, ValueRange) {
      Value first = b.mul(number, b.word(run)), across = b.word(hint.vectors);
      Values values(llvm::map_range(llvm::seq(run), [&](int64_t lane) -> Value {
        return b.create<tir::LoadOp>(results, b.add(b.toIndex(first), lane));
      }));
      Value column = b.mul(b.remainder(number, b.word(hint.vectors / run)), b.word(run));
      body(shape.rows.positionOf(b, b.div(first, across)), shape.columns.positionOf(b, column),
           values);
      return Values();
    };
    if (isCheap || work * count <= mostUnrolledWork)
      b.foldUnrolled(count / run, {}, emit);
    else
      b.forEach(b.index(count / run), [&](Value number) { emit(b.toWord(number), {}); });
  }

  void sumInMatrices(Panel &left, Panel &right) {
    sym::Dims tile{b.expr(shape.rows.width()), b.expr(shape.columns.width())};
    auto sums = b.create<tir::AllocOp>(tir::BufferType::get(tile, c.elementType()));
    sums.setZeroed(true);
    sums->setAttr(matricesAttrName, b.getI64IntegerAttr(hint.lanes));
    forEachBlock(left, right, [&](Value) {
      inBlock(tile, [&](ValueRange at) {
        Value start = b.create<tir::LoadOp>(sums, at);
        auto reduce = b.create<tir::ReduceOp>(b.expr(hint.steps), start, false);
        b.create<tir::StoreOp>(reduce.getResult(0), sums, at);
        b.setInsertionPointToStart(reduce.getBody());
        auto read = [&](const Panel &panel, Value point) -> Value {
          Value step = reduce.getAxes().front();
          Values place = panel.hasPointsFirst() ? Values{point, step} : Values{step, point};
          return b.create<arith::ExtFOp>(c.elementType(),
                                         b.create<tir::LoadOp>(panel.buffer, place).getResult());
        };
        Value x = read(left, at[0]), product = b.create<arith::MulFOp>(x, read(right, at[1]));
        b.create<tir::YieldOp>(b.addNumbers(reduce.getCarried().front(), product));
      });
    });
    // Which invocation has which element is the driver's secret.
    Value staged = allocateStage();
    for (int64_t band = 0; band < shape.rows.width(); band += shape.stagedRows()) {
      inBlock({b.expr(shape.stagedRows()), tile[1]}, [&](ValueRange at) {
        Value sum = b.create<tir::LoadOp>(sums, Values{b.add(at[0], band), at[1]});
        b.create<tir::StoreOp>(sum, staged, at);
      });
      finishFromStage(staged, band, shape.stagedRows(), 1);
    }
  }

  void inBlock(ArrayRef<sym::Expr> domain, function_ref<void(ValueRange)> body) {
    auto block = b.create<tir::BlockOp>(domain);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(block.getBody());
    body(block.getAxes());
  }

  Value allocateStage() {
    return b.allocate({b.expr(shape.stagedRows()), b.expr(shape.stagedLength())}, c.elementType());
  }

  /// The stage holds so many `rows` from `band` on, once for each slice.
  void finishFromStage(Value staged, int64_t band, int64_t rows, int64_t slices) {
    int64_t run = slices * 4 > b.invocations / 4 ? 1 : runOfSums();
    inBlock({b.expr(rows), b.expr(shape.columns.width() / run)}, [&](ValueRange at) {
      Value column = b.mul(at[1], run), row = b.toWord(at[0]);
      auto add = [&](Value slice, ValueRange before) {
        Values place{b.toIndex(b.add(b.mul(slice, b.word(rows)), row)), column};
        Values part = unpack(
            b, b.create<tir::LoadOp>(packedType(c.elementType(), run), staged, place, Value()));
        for (auto [sum, earlier] : llvm::zip(part, before))
          sum = b.addNumbers(earlier, sum);
        return part;
      };
      Values sums = b.foldUnrolled(slices, Values(run, b.zero(c.elementType())), add);
      finish(b.add(row, b.word(band)), b.toWord(column), sums);
    });
  }

  /// The epilogue, on some neighbours in a row of the tile.
  void finish(Value row, Value column, ValueRange sums) {
    row = b.add(firstRow, row);
    b.when(b.below(row, b.word(countPoints(b.getContext(), axes.rows))), [&] {
      IRMapping mapping = batch;
      b.mapPoint(mapping, axes.rows, row);
      forLanes(b, mapping, axes.columns, b.add(firstColumn, column), sums,
               [&](Lanes &lanes, ValueRange values) {
                 lanes.copyAround(c.reduce, [&](int64_t lane, ValueRange inits) {
                   return Values{b.addNumbers(inits.front(), values[lane])};
                 });
               });
    });
  }

  const Contraction &c;
  const Hint &hint;
  const TileAxes axes;
  TileShape shape;
  WorkgroupBuilder b;
  const sym::Expr depth;
  IRMapping batch;
  Value firstRow, firstColumn;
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
  constexpr int64_t mostLines = 128, mostFetchedByEach = 64;
  TileShape shape(hint, Gpu::of(c.block));
  if (!shape.rows.width() || !shape.columns.width() || !hint.steps ||
      !isa<FloatType>(c.elementType()) || !findSharableReduction(c.block) ||
      hint.steps * std::max(shape.rows.width(), shape.columns.width()) >
          mostFetchedByEach * hint.invocations)
    return false;
  if (hint.pairs)
    return !hint.split && hint.steps % shape.side == 0 && c.elementType().isF32() &&
           narrowestOf(c.a.value).getType().isF16() && narrowestOf(c.b.value).getType().isF16();
  return llvm::isPowerOf2_64(shape.slices) && hint.steps % shape.slices == 0 &&
         hint.steps / shape.slices <= mostLines;
}

int64_t sharedBytesOfTiles(const Contraction &c, const Hint &hint) {
  TileShape shape(hint, Gpu::of(c.block));
  int64_t bytes = Panel::bytesOf(shape.rows.width(), hint.steps, hint.pairs) +
                  Panel::bytesOf(shape.columns.width(), hint.steps, hint.pairs) +
                  4 * shape.stagedRows() * shape.stagedLength();
  return bytes * tir::elementBytes(c.elementType()) / 4;
}

Indicator suitsTiles(const Contraction &c, const Hint &hint) {
  MLIRContext *context = c.block.getContext();
  TileAxes axes(c);
  Indicator suits =
      reaches(countGroups(context, axes, TileShape(hint, Gpu::of(c.block))), hint.tasks);
  for (ArrayRef<BlockArgument> side : {axes.rows, axes.columns})
    suits = sym::min(suits, reaches(countPoints(context, side), hint.chunk));
  if (!hint.pairs && hint.rows * hint.vectors <= mostCompensatedSums)
    return suits;
  int64_t most =
      hint.pairs ? mostTermsInMatrices : mostPlainTerms * std::max<int64_t>(hint.split, 1);
  return sym::min(suits, negated(reaches(countPoints(context, c.reduce.getAxes()), most + 1)));
}

void tileInWorkgroups(const Contraction &contraction, const Hint &hint, Indicator taken) {
  WorkgroupTiler(contraction, hint).run(taken);
}

} // namespace rx::schedule
