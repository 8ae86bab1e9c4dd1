// A contraction in register tiles.
//
//   for each batch point, chunk of rows and N block of panels      independent pieces
//     for each block of the reduction, and panel of the N block    their parts of a and b stay in
//     L2
//       pack b, unless it is packed already; scan it, if bytes are added in pairs
//       for each tile of rows
//         accumulate in registers, then add the sums to those in scratch
//         after the last block, run the epilogue on them
//
// The unit for matrices instead takes a dense copy of all the chunk's rows through a panel at once.
#include "lib/Runtime/Matrices.h"
#include "lib/Schedule/Loops/BlockedSum.h"
#include "lib/Schedule/Loops/Widener.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "lib/Schedule/Tiles/BytePairs.h"
#include "lib/Schedule/Tiles/Matrices.h"
#include "lib/Schedule/Tiles/PackPanel.h"
#include "lib/Schedule/Tiles/RowDots.h"
#include "lib/Schedule/Tiles/TileEpilogue.h"
#include "lib/Schedule/Tiles/Tiling.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rx::schedule {
namespace {

/// With fewer large bytes in the rows, widening those costs less than a scan of the weights.
constexpr int64_t stepsForEachLargeOne = 16;

class Tensorizer : Tiling {
public:
  explicit Tensorizer(const Tiling &tiling)
      : Tiling(tiling), b(c.block), epilogue(b, c, c.reduce, tile),
        vectorType(VectorType::get(tile.lanes, c.elementType())) {}

  tir::BlockOp run() {
    auto pieces = b.create<tir::BlockOp>(pieceExtents);
    b.setInsertionPointToStart(pieces.getBody());
    ValueRange at = pieces.getAxes();
    axes.map(c.batchAxes, at.drop_front(chunksComeFirst));
    Value chunk = chunksComeFirst ? at.front() : at.drop_back().back();
    firstRow = b.mul(chunk, b.index(chunkRows));
    rowCount = b.min(b.sub(b.index(rows), firstRow), b.index(chunkRows));
    b.when(
        takesDots ? b.less(b.index(mostDotRows), b.index(rows)) : b.truth(true),
        [&] { emitPiece(at.back()); }, [&] { emitDots(at.back()); });
    c.block.erase();
    return pieces;
  }

private:
  /// A single row may have a loop of its own.
  Value usesTiles() { return kSplits ? b.less(b.index(1), b.index(rows)) : b.truth(true); }

  Value hasManyRows() { return b.less(b.index(mostFewRows), b.index(rows)); }

  void emitDots(Value nBlock) {
    // The last rows that are taken together may overshoot.
    Value dots = b.allocate(
        {b.expr(mostDotRows + tile.rows * tile.vectors), b.expr(tile.columns())}, c.elementType());
    Value first = b.mul(nBlock, tile.columns());
    TileEpilogue::Place place{axes, firstRow, rowCount, first,
                              b.min(b.sub(b.index(columns), first), b.index(tile.columns()))};
    takeRowDots(b, c, tile, place, dots);
    epilogue.emit(place, dots, b.index(0));
  }

  void emitPiece(Value nBlock) {
    sums = b.allocate(
        {b.expr((1 + mayBeVeryLong) * panelsInNBlock * sumRows()), b.expr(tile.columns())},
        c.elementType());
    sym::Dims shape = stepExtents;
    shape.front() = sym::min(shape.front(), largeBlock);
    if (addsPairs)
      bytePairs.emplace(b, mostTiles(), shape);
    if (usesMatrices)
      denseRows = b.allocate({b.expr(sumRows()), volume(b.getContext(), shape), b.expr(group)},
                             panelType());
    if (packed) {
      factor = packed.getBuffer();
      for (Value axis : packed.getIndices().drop_back(stepExtents.size() + 2))
        factorPrefix.push_back(axes.lookup(axis));
      factorPrefix.emplace_back();
    } else if (!readsInPlace) {
      shape.back() = sym::ceilDiv(shape.back(), tile.lanes) * tile.lanes;
      shape.push_back(b.expr(stepElements()));
      factor = b.allocate(shape, panelType());
    }
    tileCount = b.ceilDiv(rowCount, b.index(tile.rows));
    prefetchStride =
        b.ceilDiv(b.index(stepElements()), b.createOrFold<arith::MaxSIOp>(tileCount, b.index(1)));
    firstPanel = b.mul(nBlock, panelsInNBlock);
    panelCount = b.index(panelsInNBlock);
    if (!isMultipleOf(sym::ceilDiv(columns, tile.columns()), panelsInNBlock))
      panelCount =
          b.min(b.sub(b.index(sym::ceilDiv(columns, tile.columns())), firstPanel), panelCount);
    emitBlocks();
  }

  void enterPanel(Value within, Value isLastBlock) {
    Value index = b.add(firstPanel, within), following = b.add(index, 1);
    if (packed)
      factorPrefix.back() = index;
    firstSumOfPanel = b.mul(within, sumsPerPanel);
    // What comes next: the N block's next panel, its next block, or the next N block.
    Value staysInNBlock = b.less(b.add(within, 1), panelCount);
    nextPanel = b.select(staysInNBlock, following, b.select(isLastBlock, following, firstPanel));
    nextStep = b.select(
        staysInNBlock, panel.firstStep,
        b.select(isLastBlock, b.index(0), b.add(panel.firstStep, panel.stepCounts.front())));
    panel.firstColumn = b.mul(index, tile.columns());
    panel.columnCount = b.index(tile.columns());
    if (sym::provesAtMost(columns, b.expr(tile.columns())))
      panel.columnCount = b.index(columns);
    else if (!isMultipleOf(columns, tile.columns()))
      panel.columnCount = b.min(b.sub(b.index(columns), panel.firstColumn), panel.columnCount);
  }

  void emitBlocks() {
    for (sym::Expr extent : stepExtents)
      panel.stepCounts.push_back(b.index(extent));
    Value steps = panel.stepCounts.front(), blocks = b.index(1);
    Value blockSteps = b.select(hasManyRows(), b.index(largeBlock), b.index(smallBlock));
    blockSteps = b.select(usesTiles(), blockSteps, steps);
    panel.startsAtRound = smallBlock % decodedSteps == 0 && largeBlock % decodedSteps == 0;
    // Even an empty reduction has an epilogue.
    if (isBlocked)
      blocks = b.createOrFold<arith::MaxSIOp>(b.ceilDiv(steps, blockSteps), blocks);
    // With one block, no sums outlive their tile.
    Value keepsSums = b.min(b.add(blocks, -1), b.index(1));
    sumsPerTile = b.mul(usesMatrices ? b.index(1) : keepsSums, tile.rows);
    sumsPerPanel = b.mul(usesMatrices ? keepsSums : b.index(1), sumRows());
    b.forEach(blocks, [&](Value block) {
      panel.firstStep = b.mul(block, blockSteps);
      // Written so, LLVM can see the low bits of each step.
      if (panel.startsAtRound && isDecoded)
        panel.firstStep = b.mul(b.div(panel.firstStep, b.index(decodedSteps)), decodedSteps);
      if (isBlocked)
        panel.stepCounts.front() = b.min(b.sub(steps, panel.firstStep), blockSteps);
      Value isLast = b.less(blocks, b.add(block, 2));
      Value rowsAreLarge = addsPairs ? scanRows() : Value();
      if (usesMatrices)
        b.when(hasManyRows(), [&] { copyRows(); });
      b.forEach(panelCount, [&](Value within) {
        enterPanel(within, isLast);
        if (addsPairs)
          scanWeights(rowsAreLarge);
        else if (!packed && !readsInPlace)
          b.when(usesTiles(), [&] { packPanel(b, PanelSource::of(c, tile), axes, panel, factor); });
        emitTiles(block, isLast);
      });
    });
  }

  /// Returns whether so many of their bytes are large that the weights are worth a scan too.
  Value scanRows() {
    ValueRange runs = ValueRange(panel.stepCounts).drop_back();
    auto scanTile = [&](Value index, ValueRange counts) {
      Value done = b.mul(index, tile.rows);
      current.firstRow = b.add(firstRow, done), current.rowCount = b.sub(rowCount, done);
      SmallVector<IRMapping> rowAxes = axesOfRows(tile.rows);
      // Bytes around a zero point are large in every tile.
      Value looks = b.less(counts[0], b.add(b.div(b.mul(counts[1], 3), b.index(4)), 1));
      return b.foldNest(runs, counts, [&](ValueRange at, ValueRange before) {
        auto read = [&](int64_t row, Value first, int64_t count) {
          return readRow(rowAxes[row], inWholeSum(pointOf(at, first)), count);
        };
        Value steps = panel.stepCounts.back();
        Value large = bytePairs->scan({at, steps}, {index, tile.rows, read}, looks);
        return Values{b.add(before[0], large), b.add(before[1], steps)};
      });
    };
    Values counts =
        b.fold(b.select(usesTiles(), tileCount, b.index(0)), Values(2, b.index(0)), scanTile);
    return b.less(counts[1], b.mul(counts[0], stepsForEachLargeOne));
  }

  void scanWeights(Value looks) {
    ValueRange runs = ValueRange(panel.stepCounts).drop_back();
    auto scanRun = [&](ValueRange at, ValueRange) {
      auto read = [&](Value step) { return readFactor(tile.vectors, pointOf(at, step)); };
      bytePairs->scan({at, panel.stepCounts.back()}, read, looks);
      return Values();
    };
    b.when(usesTiles(), [&] { b.foldNest(runs, {}, scanRun); });
  }

  /// Up to whole tiles of the unit for matrices.
  Value paddedRowCount() { return b.mul(b.ceilDiv(rowCount, b.index(RX_TILE_SIDE)), RX_TILE_SIDE); }

  void copyRows() {
    Values counts = panel.stepCounts;
    counts.back() = b.div(counts.back(), b.index(RX_TILE_SIDE));
    current.firstRow = firstRow;
    b.forEach(paddedRowCount(), [&](Value row) {
      IRMapping mapping = axesOfRow(b.min(row, b.add(rowCount, -1)));
      b.foldNest(counts, b.index(0), [&](ValueRange at, ValueRange done) {
        Values step = inWholeSum(pointOf(at.drop_back(), b.mul(at.back(), RX_TILE_SIDE)));
        b.create<tir::StoreOp>(readRow(mapping, step, RX_TILE_SIDE), denseRows,
                               Values{row, done.front(), b.index(0)});
        return Values{b.add(done.front(), RX_TILE_SIDE)};
      });
    });
  }

  MatrixProduct viewAsMatrices(Value resumes) {
    auto view = [&](Value buffer, Values start, ArrayRef<sym::Expr> shape) {
      auto type = cast<tir::BufferType>(buffer.getType());
      start.resize(type.getShape().size(), b.index(0));
      return b
          .create<tir::ViewOp>(cast<tir::BufferType>(type.withDims(shape)), buffer,
                               b.offsetOf(buffer, start))
          .getResult();
    };
    auto a = cast<TypedValue<tir::BufferType>>(denseRows);
    sym::Expr width = b.expr(tile.columns());
    // Even a view that goes unused must lie within its buffer.
    Value firstStep = b.select(hasManyRows(), panel.firstStep, b.index(0));
    return {a,
            view(factor, packed ? pointOf(factorPrefix, firstStep) : Values(),
                 {a.getType().getShape()[1], width, b.expr(group)}),
            view(sums, {firstSumOfPanel}, {b.expr(sumRows()), width}),
            paddedRowCount(),
            resumes,
            isUnsigned(c.a),
            isUnsigned(c.b)};
  }

  void forEachTile(Value resumes, function_ref<void()> body) {
    b.fold(tileCount, b.index(0), [&](Value tileIndex, ValueRange done) {
      Value left = b.sub(rowCount, done.front()), count = b.min(left, b.index(tile.rows));
      // Two tiles of four rows hide the latency of an FMA, where the last of six and two would not.
      if (halvesLastRows()) {
        Value halve = b.create<arith::AndIOp>(b.less(b.index(6), left), b.less(left, b.index(9)));
        count = b.createOrFold<arith::SelectOp>(halve, b.index(4), count);
      }
      current = {tileIndex, b.add(firstRow, done.front()), count,
                 b.add(firstSumOfPanel, b.mul(tileIndex, sumsPerTile)), resumes};
      body();
      return Values{b.add(done.front(), count)};
    });
  }

  bool halvesLastRows() const { return tile.rows == 6 && !addsPairs && !usesMatrices; }

  void emitTiles(Value block, Value finishes) {
    Value resumes = b.less(b.index(0), block);
    auto sum = [&] {
      if (packed)
        b.when(finishes, [&] { epilogue.prefetch(placeOfTile()); });
      else if (!isBlocked)
        prefetchAlongRows();
      b.when(usesTiles(), [&] { dispatchOnWidth(tile.vectors); }, [&] { accumulateOneRow(); });
    };
    auto finish = [&] {
      if (mayBeVeryLong)
        settleSums(block, finishes);
      b.when(finishes, [&] { epilogue.emit(placeOfTile(), sums, current.firstSum); });
    };
    if (!usesMatrices)
      return forEachTile(resumes, [&] { sum(), finish(); });
    multiplyMatrices(b, viewAsMatrices(resumes), hasManyRows(), [&] { forEachTile(resumes, sum); });
    forEachTile(resumes, finish);
  }

  /// After every so many blocks, moves the tile's sums to totals in the second half of the scratch.
  void settleSums(Value block, Value finishes) {
    Value period = b.index(stepsInSumBlock), hasTotals = b.less(b.add(period, -1), block);
    Value endsPeriod = b.less(b.div(block, period), b.div(b.add(block, 1), period));
    b.when(b.create<arith::SelectOp>(finishes, hasTotals, endsPeriod), [&] {
      Value vectors = b.ceilDiv(panel.columnCount, b.index(tile.lanes));
      b.foldNest({current.rowCount, vectors}, {}, [&](ValueRange at, ValueRange) {
        Values own{b.add(current.firstSum, at[0]), b.mul(at[1], tile.lanes)};
        Values kept{b.add(own[0], panelsInNBlock * sumRows()), own[1]};
        Value before = b.create<arith::SelectOp>(hasTotals, b.loadVector(sums, kept, tile.lanes),
                                                 b.zero(vectorType));
        auto [total, lost] = addCompensated(b, before, b.loadVector(sums, own, tile.lanes));
        b.create<tir::StoreOp>(total, sums, kept);
        b.create<tir::StoreOp>(b.create<arith::SelectOp>(finishes, total, lost), sums, own);
        return Values();
      });
    });
  }

  /// The last panel may need fewer vectors.
  void dispatchOnWidth(int64_t vectors) {
    auto emit = [&] {
      vectors == tile.vectors ? dispatchOnHeight(tile.rows) : accumulate(tile.rows, vectors);
    };
    int64_t narrower = vectors - 1;
    if (std::optional<int64_t> known = columns.getConstant()) {
      int64_t last = llvm::divideCeil(*known % tile.columns(), tile.lanes);
      narrower = last < vectors ? last : 0;
    }
    if (!narrower)
      return emit();
    b.when(b.less(b.index(narrower * tile.lanes), panel.columnCount), emit,
           [&] { dispatchOnWidth(narrower); });
  }

  /// The last tile may need fewer rows.
  void dispatchOnHeight(int64_t height) {
    int64_t lower = llvm::PowerOf2Ceil(height) / 2;
    // Where the last eight rows make two tiles of four, only a chunk's remainder could be shorter.
    bool isSeldomLower = halvesLastRows() && height == 4 && fewestRows > tile.rows;
    if (!lower || isSeldomLower || (lower == 1 && !sym::provesAtMost(rows, b.expr(1))))
      return accumulate(height, tile.vectors);
    if (sym::provesAtMost(rows, b.expr(lower)))
      return dispatchOnHeight(lower);
    b.when(
        b.less(b.index(lower), current.rowCount), [&] { accumulate(height, tile.vectors); },
        [&] { dispatchOnHeight(lower); });
  }

  IRMapping axesOfRow(Value row) {
    IRMapping mapping = axes;
    mapping.map(c.rowAxes, b.unflatten(b.add(current.firstRow, row), rowExtents));
    return mapping;
  }

  /// Rows past the end repeat the last one.
  SmallVector<IRMapping> axesOfRows(int64_t height) {
    // Dividing by a symbol is slow, and cancels only where no window moves the indices.
    bool counts =
        stepExtents.size() > 1 && rowExtents.size() > 1 &&
        !llvm::all_of(llvm::drop_begin(rowExtents), [](sym::Expr n) { return n.getConstant(); });
    SmallVector<IRMapping> rows{axesOfRow(b.index(0))};
    for (int64_t row = 1; row < height; ++row) {
      if (!counts) {
        rows.push_back(axesOfRow(b.min(b.index(row), b.add(current.rowCount, -1))));
        continue;
      }
      IRMapping next = rows.back();
      Value carry = b.less(b.index(row), current.rowCount);
      for (auto [axis, extent] : llvm::reverse(llvm::zip(c.rowAxes, rowExtents))) {
        Value index = b.add(next.lookup(Value(axis)), b.select(carry, b.index(1), b.index(0)));
        carry = b.less(b.index(extent - 1), index);
        next.map(axis, b.select(carry, b.index(0), index));
      }
      rows.push_back(next);
    }
    return rows;
  }

  void accumulate(int64_t height, int64_t width) {
    SmallVector<IRMapping> rowAxes = axesOfRows(height);
    auto sumIndices = [&](int64_t index) {
      return Values{b.add(current.firstSum, index / width), b.index(index % width * tile.lanes)};
    };
    Values zeros(height * width, b.zero(vectorType));
    llvm::SmallBitVector areSums(zeros.size(), isa<FloatType>(c.elementType()));
    auto takeSteps = [&](ValueRange outer, Value first, int64_t count, ValueRange carried) {
      Values next(carried), point = pointOf(outer, first);
      if (packed)
        prefetchNextBlock(point, count, /*mayBeAlone=*/height < tile.rows);
      for (int64_t step = 0; step < count; ++step) {
        point.back() = b.add(first, step);
        next = emitStep(rowAxes, width, point, next);
      }
      return next;
    };
    sym::Expr innermost = stepExtents.back();
    int64_t unrolling = height == tile.rows && width == tile.vectors ? unrolledSteps : 1;
    // A short axis, such as an image's colours, is one iteration.
    if (stepExtents.size() > 1 && innermost.getConstant() > 0 &&
        innermost.getValue() <= unrolledSteps)
      unrolling = innermost.getValue();
    auto foldInnermost = [&](ValueRange outer, ValueRange carried) {
      if (addsPairs)
        return accumulatePairs(rowAxes, width, outer, carried);
      auto iterate = [&](ValueRange index, ValueRange partial) {
        return takeSteps(outer, b.mul(index.front(), unrolling), unrolling, partial);
      };
      Value iterations = b.div(panel.stepCounts.back(), b.index(unrolling));
      Values next = outer.empty() ? b.foldNest(iterations, carried, iterate)
                                  : foldSums(b, sym::floorDiv(innermost, unrolling), carried,
                                             areSums, iterate, mostInnerSteps / unrolling);
      if (isMultipleOf(innermost, unrolling))
        return next;
      Value done = b.mul(iterations, unrolling);
      return b.fold(b.sub(panel.stepCounts.back(), done), next,
                    [&](Value step, ValueRange partial) {
                      return takeSteps(outer, b.add(done, step), 1, partial);
                    });
    };
    // Blocks cut only the first axis, so the others may be long enough to need blocks too.
    auto foldMiddle = [&](Value first, ValueRange carried) {
      auto row = [&](ValueRange middle, ValueRange partial) {
        Values outer{first};
        llvm::append_range(outer, middle);
        return foldInnermost(outer, partial);
      };
      int64_t rowsInBlock =
          mostInnerSteps / std::max<int64_t>(innermost.getConstant().value_or(1), 1);
      return foldSums(b, ArrayRef<sym::Expr>(stepExtents).drop_front().drop_back(), carried,
                      areSums, row, std::max(rowsInBlock, stepsInSumBlock));
    };
    Values totals = stepExtents.size() == 1 ? foldInnermost({}, zeros)
                                            : b.fold(panel.stepCounts.front(), zeros, foldMiddle);
    // A block that went on from the earlier ones' sums would round each step to their size.
    auto withEarlier = [&] {
      return Values(llvm::map_range(llvm::seq(height * width), [&](int64_t index) {
        return b.addNumbers(b.loadVector(sums, sumIndices(index), tile.lanes), totals[index]);
      }));
    };
    totals = b.choose(current.resumes, ValueRange(zeros).getTypes(), withEarlier,
                      [&] { return totals; });
    for (auto [index, total] : llvm::enumerate(totals))
      b.create<tir::StoreOp>(total, sums, sumIndices(index));
  }

  Values accumulatePairs(MutableArrayRef<IRMapping> rowAxes, int64_t width, ValueRange run,
                         ValueRange carried) {
    auto weights = [&](Value step) { return readFactor(width, pointOf(run, step)); };
    auto read = [&](int64_t row, Value first, int64_t count) {
      return readRow(rowAxes[row], inWholeSum(pointOf(run, first)), count);
    };
    auto height = static_cast<int64_t>(rowAxes.size());
    auto prefetch = [&](Value done, int64_t count) {
      prefetchNextBlock(pointOf(run, done), count, /*mayBeAlone=*/height < tile.rows);
    };
    return bytePairs->accumulate({run, panel.stepCounts.back()}, carried, weights,
                                 {current.index, height, read}, prefetch);
  }

  void accumulateOneRow() {
    IRMapping rowAxes = axesOfRow(b.index(0));
    int64_t steps = stepExtents.front().getValue();
    // Separate sums hide the latency of an FMA. With fewer parts of K, each has several.
    // Decoding hides it too, and needs the registers.
    int64_t sets = isDecoded ? 2 : mostKSplits;
    Values zeros(sets * tile.vectors, b.zero(vectorType));
    int64_t stepsInRound = isDecoded ? decodedSteps : mostKSplits;
    auto takeRound = [&](ValueRange round, ValueRange carried) {
      Values next(carried);
      for (int64_t index = 0; index < stepsInRound; ++index) {
        Value step = b.add(b.mul(round.front(), stepsInRound / kSplits),
                           index % kSplits * (steps / kSplits) + index / kSplits);
        auto own = MutableArrayRef(next).slice(index % sets * tile.vectors, tile.vectors);
        llvm::copy(emitStep(rowAxes, tile.vectors, step, own, isDecoded), own.begin());
      }
      return next;
    };
    llvm::SmallBitVector areSums(zeros.size(), isa<FloatType>(c.elementType()));
    Values totals =
        foldSums(b, b.expr(steps / stepsInRound), zeros, areSums, takeRound, mostStepsInBlock);
    for (int64_t vector = 0; vector < tile.vectors; ++vector) {
      Value total = totals[vector];
      for (int64_t set = 1; set < sets; ++set)
        total = b.addNumbers(total, totals[set * tile.vectors + vector]);
      b.create<tir::StoreOp>(total, sums, Values{current.firstSum, b.index(vector * tile.lanes)});
    }
  }

  static Values pointOf(ValueRange outer, Value innermost) {
    Values point(outer);
    point.push_back(innermost);
    return point;
  }

  /// A point of the block, counted from the start of the reduction.
  Values inWholeSum(ValueRange point) {
    Values step(point);
    step.front() = b.add(panel.firstStep, step.front());
    return step;
  }

  /// `a`, or a vector of its values in so many groups of steps.
  Value readRow(IRMapping &mapping, Values step, int64_t groups = 1) {
    step.back() = b.mul(step.back(), group);
    mapping.map(c.reduce.getAxes(), step);
    Value element = c.a.clone(b, mapping);
    if (group == 1)
      return element;
    auto load = element.getDefiningOp()->getOperand(0).getDefiningOp<tir::LoadOp>();
    return b.loadVector(load.getBuffer(), load.getIndices(), groups * group);
  }

  /// The vectors of the panel at a point of the block.
  Values readFactor(int64_t width, ValueRange point) {
    Values indices = factorPrefix, vectors;
    llvm::append_range(indices, packed ? inWholeSum(point) : Values(point));
    for (int64_t vector = 0; vector < width; ++vector) {
      Value stored = b.loadVector(factor, pointOf(indices, b.index(vector * tile.lanes * group)),
                                  tile.lanes * group);
      vectors.push_back(group > 1 || panelType() == c.elementType() ? stored : c.widen(b, stored));
    }
    return vectors;
  }

  /// The same vectors, straight from what `b` is made of.
  Values computeFactor(int64_t width, ValueRange step) {
    IRMapping mapping = axes;
    mapping.map(c.reduce.getAxes(), step);
    return Values(llvm::map_range(llvm::seq(width), [&](int64_t vector) {
      Value first = b.add(panel.firstColumn, vector * tile.lanes), mask;
      if (readsInPlace && !isMultipleOf(columns, tile.columns()))
        mask = b.firstLanes(b.add(panel.columnCount, -vector * tile.lanes), tile.lanes);
      return Widener(b, epilogue.alongColumns, mapping, first, mask).widen(c.b);
    }));
  }

  static bool isUnsigned(const Slice &factor) {
    return isa<arith::ExtUIOp>(factor.value.getDefiningOp());
  }

  Value addProducts(Value sum, Value lhs, Value rhs) {
    if (group > 1)
      return b.create<tir::DotOp>(vectorType, sum, lhs, rhs, isUnsigned(c.a), isUnsigned(c.b));
    if (isa<FloatType>(c.elementType()))
      return b.create<vector::FMAOp>(lhs, rhs, sum);
    return b.add(sum, b.mul(lhs, rhs));
  }

  Values emitStep(MutableArrayRef<IRMapping> rowAxes, int64_t width, ValueRange point,
                  ValueRange carried, bool decodesInRegisters = false) {
    // A single row has one block. Without its start, the shifts of a decoding are constant.
    Values step = decodesInRegisters ? Values(point) : inWholeSum(point), next;
    Values vectors =
        decodesInRegisters || readsInPlace ? computeFactor(width, step) : readFactor(width, point);
    if (addsPairs)
      return bytePairs->addWidened(carried, vectors, readRow(rowAxes.front(), step));
    for (IRMapping &mapping : rowAxes) {
      Value own = readRow(mapping, step);
      Value lhs = group == 1 ? b.splat(own, tile.lanes) : b.repeat(own, tile.lanes);
      for (Value rhs : vectors)
        next.push_back(addProducts(carried[next.size()], lhs, rhs));
    }
    return next;
  }

  /// Packed weights come from memory, and what is needed next follows this block of them. Fetching
  /// it is spread evenly over all the tiles that use this block.
  void prefetchNextBlock(ValueRange point, int64_t steps, bool mayBeAlone) {
    Values start = factorPrefix;
    start.back() = nextPanel;
    start.push_back(nextStep);
    start.resize(packed.getIndices().size(), b.index(0));
    Value offset = b.offsetOf(factor, start), progress = current.index;
    for (auto [index, count] : llvm::zip(point, panel.stepCounts))
      progress = b.add(b.mul(progress, count), index);
    offset = b.add(offset, b.mul(progress, prefetchStride));
    // Two tiles cover the block between them. A short one has the time to do so by itself.
    int64_t lines = llvm::divideCeil(steps * stepElements() * elementBytes(),
                                     (mayBeAlone ? 1 : 2) * cacheLineBytes);
    for (int64_t line = 0; line < lines; ++line)
      b.create<tir::PrefetchOp>(factor, b.add(offset, line * cacheLineBytes / elementBytes()),
                                /*locality=*/3);
  }

  /// A short sum is bound by its results, whose rows are more than the hardware can follow.
  void prefetchAlongRows() {
    TileEpilogue::Place ahead = placeOfTile();
    ahead.firstColumn = b.add(ahead.firstColumn, 2 * tile.columns());
    epilogue.prefetch(ahead);
  }

  TileEpilogue::Place placeOfTile() const {
    return {axes, current.firstRow, current.rowCount, panel.firstColumn, panel.columnCount};
  }

  LoopBuilder b;
  TileEpilogue epilogue;
  const VectorType vectorType;

  // The piece being emitted.
  IRMapping axes;
  Value sums, factor, denseRows, firstRow, rowCount, tileCount, sumsPerTile, sumsPerPanel,
      prefetchStride;
  Value firstPanel, panelCount, firstSumOfPanel, nextPanel, nextStep;
  Values factorPrefix;
  Panel panel;
  std::optional<BytePairs> bytePairs;
  /// The tile being emitted. It `resumes` if earlier blocks have left sums.
  struct {
    Value index, firstRow, rowCount, firstSum, resumes;
  } current;
};

} // namespace

tir::BlockOp tensorize(const TiledContraction &contraction, Tile tile, int64_t threads) {
  return Tensorizer(Tiling(contraction, tile, threads)).run();
}

} // namespace rx::schedule
