// A contraction of blocks of integers, in register tiles.
//
//   for each chunk of rows, and a few panels that lie far apart      independent pieces
//     a single row:  through those panels together, decoding in registers
//     more rows:     for each panel
//                      for many rows, decode its codes to bytes and its scales to floats first
//                      for each tile of rows
//                        for each block: sum integers, scale them, and add them to the floats
//                        run the epilogue
#include "lib/Schedule/Loops/Widener.h"
#include "lib/Schedule/Tiles/BlockContraction.h"
#include "lib/Schedule/Tiles/TileEpilogue.h"
#include "lib/Schedule/Tiles/Tiling.h"

namespace rx::schedule {
namespace {

/// A single row is bound by memory, which a core reads faster from several places at once. Few
/// panels are better left as separate pieces, for the threads.
constexpr int64_t mostStreams = 2, fewestPanelsForStreams = 8;
/// Fewer rows decode a panel in registers, once for each tile.
constexpr int64_t fewestRowsToDecodeAhead = 16;
/// With so many rows, their tiles prefetch all of the next panel.
constexpr int64_t rowsToPrefetch = 8, mostPrefetchedLines = 32;

class BlockTensorizer {
public:
  BlockTensorizer(const BlockContraction &contraction, int64_t threads)
      : c(contraction), tile(c.tile), b(c.block), epilogue(b, c, c.blocks, tile),
        alongSteps(c.reduce.getAxes().back(), stepsInRound * tile.lanes),
        rows(sym::product(b.getContext(), llvm::map_to_vector(c.rowAxes, extentOf))),
        blocks(extentOf(c.blocks.getAxes().front())),
        rounds(c.reduce.getDomain().front().getValue()), columns(extentOf(c.column).getValue()),
        panels(llvm::divideCeilSigned(columns, tile.columns())),
        streams(mayBeOneRow() && panels >= fewestPanelsForStreams ? mostStreams : 1),
        stride(llvm::divideCeilSigned(panels, streams)),
        chunkRows(chooseChunkRows(rows, tile.rows, b.expr(stride), threads)) {}

  tir::BlockOp run() {
    flattenRows();
    auto pieces = b.create<tir::BlockOp>(sym::Dims{divideUp(rows, chunkRows), b.expr(stride)});
    b.setInsertionPointToStart(pieces.getBody());
    sums =
        b.allocate({b.expr(std::max(tile.rows, streams)), b.expr(tile.columns())}, b.getF32Type());
    Value chunk = pieces.getAxes()[0], first = pieces.getAxes()[1];
    Value isOneRow = mayBeOneRow() ? b.less(b.index(rows), b.index(2)) : b.truth(false);
    b.when(isOneRow, [&] { emitOneRow(first); }, [&] { emitRows(chunk, first); });
    c.block.erase();
    return pieces;
  }

private:
  /// The scratch for a panel. What is null is read as it is stored.
  struct Decoded {
    Value codes, scales;
  };

  bool mayBeOneRow() { return !sym::provesAtMost(b.expr(2), rows); }

  /// With the row axes as one, the rows of a tile lie at constant distances.
  void flattenRows() {
    if (c.rowAxes.size() < 2)
      return;
    for (auto [buffer, rank] : c.rowBuffers) {
      auto type = cast<tir::BufferType>(buffer.getType());
      sym::Dims shape(type.getShape());
      std::fill_n(shape.begin(), rank - 1, b.expr(1));
      shape[rank - 1] = rows;
      auto flat = tir::BufferType::get(shape, type.getElementType(), type.getDevice());
      views.map(buffer, b.create<tir::ViewOp>(flat, buffer));
    }
  }

  /// Runs `body` on each panel of a piece, with its place among them.
  void forEachPanel(Value first, function_ref<void(Value, Value)> body) {
    Value count = panels % streams ? b.ceilDiv(b.sub(b.index(panels), first), b.index(stride))
                                   : b.index(streams);
    b.forEach(count, [&](Value stream) { body(b.add(first, b.mul(stream, stride)), stream); });
  }

  TileEpilogue::Place placeOf(Value firstRow, Value rowCount, Value panel) {
    Value first = b.mul(panel, tile.columns());
    Value count = b.min(b.sub(b.index(columns), first), b.index(tile.columns()));
    return {noAxes, firstRow, rowCount, first, count};
  }

  Values firstColumnsOf(ValueRange somePanels) {
    Values firsts;
    for (Value panel : somePanels)
      for (int64_t vector = 0; vector < tile.vectors; ++vector)
        firsts.push_back(b.add(b.mul(panel, tile.columns()), vector * tile.lanes));
    return firsts;
  }

  void emitOneRow(Value first) {
    Values together;
    for (int64_t stream = 0; stream < streams; ++stream)
      together.push_back(b.min(b.add(first, stream * stride), b.index(panels - 1)));
    accumulate(b.index(0), 1, together, {}, [](Value) {});
    forEachPanel(first, [&](Value panel, Value stream) {
      epilogue.emit(placeOf(b.index(0), b.index(1), panel), sums, stream);
    });
  }

  void emitRows(Value chunk, Value first) {
    Decoded scratch = allocateDecoded();
    Value firstRow = b.mul(chunk, b.index(chunkRows));
    Value rowCount = b.min(b.sub(b.index(rows), firstRow), b.index(chunkRows));
    // After the whole tiles, one for each bit of the number of rows that are left.
    Value left = b.create<arith::RemUIOp>(rowCount, b.index(tile.rows));
    Value tiles = b.div(rowCount, b.index(tile.rows));
    for (int64_t bit = 1; bit < tile.rows; bit *= 2)
      tiles = b.add(tiles, b.div(b.both(left, b.index(bit)), b.index(bit)));
    SmallVector<Prefetch> prefetches = planPrefetches(rowCount);
    Value decodesAhead = scratch.codes || scratch.scales
                             ? b.less(b.index(fewestRowsToDecodeAhead - 1), rowCount)
                             : b.truth(false);

    forEachPanel(first, [&](Value panel, Value) {
      b.when(decodesAhead, [&] { decodePanel(panel, scratch); });
      Value following = b.add(panel, stride);
      Value next = b.select(b.less(following, b.index(panels)), following, b.add(first, 1));
      b.fold(tiles, b.index(0), [&](Value, ValueRange carried) {
        Value done = carried.front(), row = b.add(firstRow, done),
              count = heightFor(b.sub(rowCount, done));
        epilogue.prefetch(placeOf(row, count, panel));
        auto emitTile = [&](int64_t height, Decoded decoded) {
          accumulate(row, height, panel, decoded, [&](Value block) {
            Value progress = b.add(b.mul(done, b.index(blocks)), b.mul(block, height));
            for (const Prefetch &each : prefetches)
              prefetch(each, next, progress, height);
          });
        };
        b.when(
            b.both(decodesAhead, b.less(b.index(tile.rows - 1), count)),
            [&] { emitTile(tile.rows, scratch); },
            [&] {
              dispatchOnHeight(tile.rows, count, [&](int64_t height) { emitTile(height, {}); });
            });
        epilogue.emit(placeOf(row, count, panel), sums, b.index(0));
        return Values{b.add(done, count)};
      });
    });
  }

  /// That of a whole tile, or else the largest power of two that fits.
  Value heightFor(Value rowsLeft) {
    Value count = b.index(1);
    for (int64_t height = 2; height < 2 * tile.rows; height *= 2) {
      Value own = b.index(std::min(height, tile.rows));
      count = b.select(b.less(rowsLeft, own), count, own);
    }
    return count;
  }

  void dispatchOnHeight(int64_t height, Value count, function_ref<void(int64_t)> emit) {
    auto lower = static_cast<int64_t>(llvm::PowerOf2Ceil(height) / 2);
    if (!lower || isMultipleOf(rows, tile.rows))
      return emit(height);
    if (sym::provesAtMost(rows, b.expr(height - 1)))
      return dispatchOnHeight(lower, count, emit);
    b.when(
        b.less(b.index(lower), count), [&] { emit(height); },
        [&] { dispatchOnHeight(lower, count, emit); });
  }

  /// Of a packed buffer: the elements of a panel, of a block, and those that are fetched while one
  /// row takes one block.
  struct Prefetch {
    Value buffer;
    int64_t inPanel, inBlock;
    Value share;
  };

  SmallVector<Prefetch> planPrefetches(Value rowCount) {
    SetVector<Value> buffers;
    for (tir::LoadOp load : c.code.getLoads())
      buffers.insert(load.getBuffer());
    for (const Slice &scale : c.scales)
      for (tir::LoadOp load : scale.getLoads())
        buffers.insert(load.getBuffer());
    SmallVector<Prefetch> prefetches;
    for (Value buffer : buffers) {
      ArrayRef<sym::Expr> shape = cast<tir::BufferType>(buffer.getType()).getShape();
      if (shape.empty() || !shape.front().isConstant(panels) || !(blocks.getConstant() > 0))
        continue;
      int64_t inPanel = sym::product(b.getContext(), shape.drop_front()).getConstant().value_or(0);
      if (int64_t inBlock = inPanel / blocks.getValue(); inBlock >= tile.columns())
        prefetches.push_back(
            {buffer, inPanel, inBlock,
             b.ceilDiv(b.index(inBlock), b.max(rowCount, b.index(rowsToPrefetch)))});
    }
    return prefetches;
  }

  void prefetch(const Prefetch &plan, Value panel, Value progress, int64_t height) {
    Value offset = b.add(b.mul(panel, plan.inPanel), b.mul(progress, plan.share));
    int64_t inLine =
        cacheLineBytes /
        tir::elementBytes(cast<tir::BufferType>(plan.buffer.getType()).getElementType());
    int64_t lines = llvm::divideCeilSigned(plan.inBlock * height, rowsToPrefetch * inLine);
    for (int64_t line = 0; line < std::min(lines, mostPrefetchedLines); ++line)
      b.create<tir::PrefetchOp>(plan.buffer, b.add(offset, line * inLine), /*locality=*/3);
  }

  Value decodeCodes(Value block, int64_t round, Value column) {
    IRMapping axes;
    axes.map(c.blocks.getAxes().front(), block), axes.map(c.column, column);
    axes.map(c.reduce.getAxes().front(), b.index(round));
    return Widener(b, alongSteps, axes, b.index(0), {}).widen(c.code);
  }

  Value decodeScale(const Slice &scale, Value block, Value column) {
    IRMapping axes;
    axes.map(c.blocks.getAxes().front(), block);
    return Widener(b, epilogue.alongColumns, axes, column, {}).widen(scale);
  }

  Values placeOfCodes(Value block, int64_t round, int64_t vector) {
    return {block, b.index(round), b.index(vector * tile.lanes * stepsInRound)};
  }

  Values placeOfScale(Value block, size_t index, int64_t vector) {
    return {block, b.index(static_cast<int64_t>(index)), b.index(vector * tile.lanes)};
  }

  Decoded allocateDecoded() {
    // A load, perhaps with one conversion, costs a tile no more than reading the scratch.
    auto isPlain = [](const Slice &slice) {
      return llvm::count_if(slice.ops, [](Operation *op) {
               return !op->getResult(0).getType().isIndex();
             }) <= 2;
    };
    Decoded scratch;
    if (sym::provesAtMost(rows, b.expr(fewestRowsToDecodeAhead - 1)))
      return scratch;
    if (!isPlain(c.code))
      scratch.codes = b.allocate({blocks, b.expr(rounds), b.expr(stepsInRound * tile.columns())},
                                 b.getI8Type());
    if (!llvm::all_of(c.scales, isPlain) || (scratch.codes && !c.scales.empty()))
      scratch.scales = b.allocate(
          {blocks, b.expr(static_cast<int64_t>(c.scales.size())), b.expr(tile.columns())},
          b.getF32Type());
    return scratch;
  }

  void decodePanel(Value panel, Decoded decoded) {
    Values firstColumns = firstColumnsOf(panel);
    b.forEach(b.index(blocks), [&](Value block) {
      for (int64_t vector = 0; vector < tile.vectors; ++vector) {
        // All rounds first, since those that share a byte then share its load.
        Values codes;
        for (int64_t round = 0; decoded.codes && round < rounds; ++round)
          codes.push_back(decodeCodes(block, round, firstColumns[vector]));
        for (auto [round, code] : llvm::enumerate(codes))
          b.create<tir::StoreOp>(code, decoded.codes,
                                 placeOfCodes(block, static_cast<int64_t>(round), vector));
        for (size_t index = 0; decoded.scales && index < c.scales.size(); ++index)
          b.create<tir::StoreOp>(decodeScale(c.scales[index], block, firstColumns[vector]),
                                 decoded.scales, placeOfScale(block, index, vector));
      }
    });
  }

  /// Sums some rows against some panels, into `sums`. There is one row, or one panel.
  void accumulate(Value firstRow, int64_t height, ValueRange somePanels, Decoded decoded,
                  function_ref<void(Value)> lookAhead) {
    SmallVector<IRMapping> rowAxes(height, views);
    for (int64_t row = 0; row < height; ++row)
      for (Value axis : c.rowAxes)
        rowAxes[row].map(axis, axis == c.rowAxes.back() ? b.add(firstRow, row) : b.index(0));
    Values firstColumns = firstColumnsOf(somePanels);
    auto width = static_cast<int64_t>(firstColumns.size());

    Values zeros(height * width, b.zero(VectorType::get(tile.lanes, b.getF32Type())));
    Values totals = b.fold(b.index(blocks), zeros, [&](Value block, ValueRange carried) {
      lookAhead(block);
      for (IRMapping &mapping : rowAxes)
        mapping.map(c.blocks.getAxes().front(), block);
      Values next = sumIntegers(rowAxes, block, firstColumns, decoded);
      for (int64_t index = 0; index < height * width; ++index) {
        Value column = firstColumns[index % width];
        Widener widener(b, epilogue.alongColumns, rowAxes[index / width], column, {});
        widener.setVector(c.reduce.getResult(0), next[index]);
        widener.setVector(c.blocks.getCarried().front(), carried[index]);
        for (auto [which, scale] : llvm::enumerate(c.scales))
          widener.setVector(scale.value,
                            decoded.scales ? b.loadVector(decoded.scales,
                                                          placeOfScale(block, which, index % width),
                                                          tile.lanes)
                                           : decodeScale(scale, block, column));
        next[index] = widener.widen(c.update);
      }
      return next;
    });
    for (int64_t index = 0; index < height * width; ++index)
      b.create<tir::StoreOp>(
          totals[index], sums,
          Values{b.index(index / tile.vectors), b.index(index % tile.vectors * tile.lanes)});
  }

  /// Those of one block, for each row and vector of columns.
  Values sumIntegers(MutableArrayRef<IRMapping> rowAxes, Value block, ValueRange firstColumns,
                     Decoded decoded) {
    auto words = VectorType::get(tile.lanes, b.getI32Type()),
         halves = VectorType::get(2 * tile.lanes, b.getI16Type());
    int64_t narrowRounds = c.countNarrowRounds(), width = static_cast<int64_t>(firstColumns.size());
    Values totals(rowAxes.size() * width, b.zero(words)), parts(totals.size(), b.zero(halves));
    Value ones = b.splat(b.integer(b.getI16Type(), 1), 2 * tile.lanes);
    auto addRound = [&](size_t index, int64_t round, Value codes, Value row) {
      Value &total = totals[index], &part = parts[index];
      if (!narrowRounds) {
        total = b.create<tir::DotOp>(words, total, codes, row, c.hasUnsignedCodes(), false);
        return;
      }
      part = b.create<tir::DotOp>(halves, part, codes, row, true, false);
      if ((round + 1) % narrowRounds == 0 || round + 1 == rounds)
        total = b.create<tir::DotOp>(words, total, std::exchange(part, b.zero(halves)), ones, false,
                                     false);
    };
    for (int64_t round = 0; round < rounds; ++round) {
      Values codes;
      for (int64_t vector = 0; vector < width; ++vector)
        codes.push_back(decoded.codes
                            ? b.loadVector(decoded.codes, placeOfCodes(block, round, vector),
                                           stepsInRound * tile.lanes)
                            : decodeCodes(block, round, firstColumns[vector]));
      for (auto [row, axes] : llvm::enumerate(rowAxes)) {
        Value bytes = spreadRow(axes, round);
        for (int64_t vector = 0; vector < width; ++vector)
          addRound(row * width + vector, round, codes[vector], bytes);
      }
    }
    return totals;
  }

  /// The bytes of one round, in every lane.
  Value spreadRow(IRMapping &axes, int64_t round) {
    axes.map(c.reduce.getAxes(), Values{b.index(round), b.index(0)});
    auto load = c.activation.clone(b, axes).getDefiningOp<tir::LoadOp>();
    return b.repeat(b.loadVector(load.getBuffer(), load.getIndices(), stepsInRound), tile.lanes);
  }

  const BlockContraction &c;
  const Tile tile;
  LoopBuilder b;
  TileEpilogue epilogue;
  const LaneAnalysis alongSteps;
  const sym::Expr rows, blocks;
  /// A piece has up to `streams` panels, which are `stride` apart.
  const int64_t rounds, columns, panels, streams, stride;
  const sym::Expr chunkRows;
  IRMapping views, noAxes;
  Value sums;
};

} // namespace

tir::BlockOp tensorize(const BlockContraction &contraction, int64_t threads) {
  return BlockTensorizer(contraction, threads).run();
}

} // namespace rx::schedule
