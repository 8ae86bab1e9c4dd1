// A contraction of blocks of integers, in register tiles.
//
//   for each chunk of rows, and a few panels that lie far apart      independent pieces
//     a single row:  through all those panels at once, as it is bound by memory
//     more rows:     for each panel, and tile of rows
//                      for each block
//                        decode each round's codes in registers, and sum integers
//                        scale the sums and add them to the floats
//                      run the epilogue
#include "lib/Schedule/Loops/Widener.h"
#include "lib/Schedule/Tiles/BlockContraction.h"
#include "lib/Schedule/Tiles/TileEpilogue.h"
#include "lib/Schedule/Tiles/Tiling.h"

namespace rx::schedule {
namespace {

/// A single row is bound by memory, which a core reads faster from several places at once.
constexpr int64_t mostStreams = 2;
constexpr int64_t mostLinesInBlock = 64;

class BlockTensorizer {
public:
  BlockTensorizer(const BlockContraction &contraction, int64_t threads)
      : c(contraction), tile(c.tile), b(c.block), epilogue(b, c, c.blocks, tile),
        alongSteps(c.reduce.getAxes().back(), stepsInRound * tile.lanes),
        rows(sym::product(b.getContext(), llvm::map_to_vector(c.rowAxes, extentOf))),
        blocks(extentOf(c.blocks.getAxes().front())), columns(extentOf(c.column).getValue()),
        panels(llvm::divideCeil(columns, tile.columns())),
        streams(mayBeOneRow() && panels >= 2 * mostStreams ? mostStreams : 1),
        stride(llvm::divideCeil(panels, streams)),
        chunkRows(chooseChunkRows(rows, tile.rows, b.expr(stride), threads)) {}

  tir::BlockOp run() {
    flattenRows();
    auto pieces = b.create<tir::BlockOp>(sym::Dims{divideUp(rows, chunkRows), b.expr(stride)});
    b.setInsertionPointToStart(pieces.getBody());
    sums =
        b.allocate({b.expr(std::max(tile.rows, streams)), b.expr(tile.columns())}, b.getF32Type());
    Value chunk = pieces.getAxes()[0], first = pieces.getAxes()[1];
    b.when(
        mayBeOneRow() ? b.less(b.index(rows), b.index(2)) : b.truth(false),
        [&] { emitOneRow(first); }, [&] { emitRows(chunk, first); });
    c.block.erase();
    return pieces;
  }

private:
  bool mayBeOneRow() { return !sym::provesAtMost(b.expr(2), rows); }

  /// With the row axes as one, the rows of a tile lie at constant distances.
  void flattenRows() {
    for (auto [buffer, rank] : c.rowAxes.size() > 1 ? ArrayRef(c.rowBuffers) : std::nullopt) {
      auto type = cast<tir::BufferType>(buffer.getType());
      sym::Dims shape(type.getShape());
      std::fill_n(shape.begin(), rank - 1, b.expr(1));
      shape[rank - 1] = rows;
      views.map(buffer,
                b.create<tir::ViewOp>(
                    tir::BufferType::get(shape, type.getElementType(), type.getDevice()), buffer));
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

  void emitOneRow(Value first) {
    Values together;
    for (int64_t stream = 0; stream < streams; ++stream)
      together.push_back(b.min(b.add(first, stream * stride), b.index(panels - 1)));
    accumulate(b.index(0), 1, together, [](Value) {});
    forEachPanel(first, [&](Value panel, Value stream) {
      epilogue.emit(placeOf(b.index(0), b.index(1), panel), sums, stream);
    });
  }

  void emitRows(Value chunk, Value first) {
    Value firstRow = b.mul(chunk, b.index(chunkRows));
    Value rowCount = b.min(b.sub(b.index(rows), firstRow), b.index(chunkRows));
    // After the whole tiles, one for each bit of the number of rows that are left.
    Value left = b.create<arith::RemUIOp>(rowCount, b.index(tile.rows));
    Value tiles = b.div(rowCount, b.index(tile.rows));
    for (int64_t bit = 1; bit < tile.rows; bit *= 2)
      tiles = b.add(tiles, b.div(b.create<arith::AndIOp>(left, b.index(bit)), b.index(bit)));
    // The tiles of a panel share the fetching of the next one.
    Value share = b.ceilDiv(b.index(blocks), b.max(tiles, b.index(1)));
    forEachPanel(first, [&](Value panel, Value) {
      Value following = b.add(panel, stride);
      Value next = b.select(b.less(following, b.index(panels)), following, b.add(first, 1));
      b.fold(tiles, b.index(0), [&](Value index, ValueRange done) {
        Value row = b.add(firstRow, done.front()), remaining = b.sub(rowCount, done.front());
        Value count = b.index(1);
        for (int64_t height = 2; height < 2 * tile.rows; height *= 2) {
          Value own = b.index(std::min(height, tile.rows));
          count = b.select(b.less(remaining, own), count, own);
        }
        epilogue.prefetch(placeOf(row, count, panel));
        dispatchOnHeight(tile.rows, count, [&](int64_t height) {
          accumulate(row, height, panel, [&](Value block) {
            Value progress = b.add(b.mul(index, b.index(blocks)), block);
            prefetch(next, b.mul(progress, share), b.index(blocks));
          });
        });
        epilogue.emit(placeOf(row, count, panel), sums, b.index(0));
        return Values{b.add(done.front(), count)};
      });
    });
  }

  void dispatchOnHeight(int64_t height, Value count, function_ref<void(int64_t)> emit) {
    int64_t lower = llvm::PowerOf2Ceil(height) / 2;
    if (!lower || isMultipleOf(rows, tile.rows))
      return emit(height);
    if (sym::provesAtMost(rows, b.expr(height - 1)))
      return dispatchOnHeight(lower, count, emit);
    b.when(
        b.less(b.index(lower), count), [&] { emit(height); },
        [&] { dispatchOnHeight(lower, count, emit); });
  }

  /// Asks for one block's worth of each packed buffer, `numerator / denominator` blocks into a
  /// panel.
  void prefetch(Value panel, Value numerator, Value denominator) {
    SetVector<Value> buffers;
    for (const Slice *slice : {&c.code, &c.update})
      for (tir::LoadOp load : slice->getLoads())
        if (epilogue.alongColumns.isWide(load))
          buffers.insert(load.getBuffer());
    for (Value buffer : buffers) {
      auto type = cast<tir::BufferType>(buffer.getType());
      sym::Expr size = sym::product(b.getContext(), type.getShape().drop_front());
      int64_t inBlock =
          size.getConstant().value_or(0) / std::max<int64_t>(blocks.getConstant().value_or(1), 1);
      if (inBlock < tile.columns())
        continue;
      Value offset =
          b.add(b.mul(panel, b.index(size)), b.div(b.mul(numerator, inBlock), denominator));
      int64_t inLine = cacheLineBytes / tir::elementBytes(type.getElementType());
      for (int64_t at = 0; at < std::min(inBlock, mostLinesInBlock * inLine); at += inLine)
        b.create<tir::PrefetchOp>(buffer, b.add(offset, at), /*locality=*/3);
    }
  }

  /// Sums some rows against some panels, into `sums`. There is one row, or one panel.
  void accumulate(Value firstRow, int64_t height, ValueRange together,
                  function_ref<void(Value)> lookAhead) {
    SmallVector<IRMapping> rowAxes(height, views);
    for (auto [row, mapping] : llvm::enumerate(rowAxes))
      for (Value axis : c.rowAxes)
        mapping.map(axis, axis == c.rowAxes.back() ? b.add(firstRow, row) : b.index(0));
    Values firstColumns;
    for (Value panel : together)
      for (int64_t vector = 0; vector < tile.vectors; ++vector)
        firstColumns.push_back(b.add(b.mul(panel, tile.columns()), vector * tile.lanes));

    Values zeros(height * firstColumns.size(), b.zero(VectorType::get(tile.lanes, b.getF32Type())));
    Values totals = b.fold(b.index(blocks), zeros, [&](Value block, ValueRange carried) {
      lookAhead(block);
      for (IRMapping &mapping : rowAxes)
        mapping.map(c.blocks.getAxes().front(), block);
      Values next = sumBlock(rowAxes, firstColumns);
      for (auto [index, sum] : llvm::enumerate(next)) {
        Widener widener(b, epilogue.alongColumns, rowAxes[index / firstColumns.size()],
                        firstColumns[index % firstColumns.size()], {});
        widener.setVector(c.reduce.getResult(0), sum);
        widener.setVector(c.blocks.getCarried().front(), carried[index]);
        sum = widener.widen(c.update);
      }
      return next;
    });
    for (auto [index, total] : llvm::enumerate(totals))
      b.create<tir::StoreOp>(
          total, sums,
          Values{b.index(index / tile.vectors), b.index(index % tile.vectors * tile.lanes)});
  }

  /// The integer sums of a block, for each row and vector of columns.
  Values sumBlock(MutableArrayRef<IRMapping> rowAxes, ValueRange firstColumns) {
    auto words = VectorType::get(tile.lanes, b.getI32Type()),
         halves = VectorType::get(2 * tile.lanes, b.getI16Type());
    int64_t rounds = c.reduce.getDomain().front().getValue(), narrowRounds = c.countNarrowRounds();
    Values totals(rowAxes.size() * firstColumns.size(), b.zero(words));
    Values narrow(totals.size(), b.zero(halves));
    Value ones = b.splat(b.integer(b.getI16Type(), 1), 2 * tile.lanes);
    for (int64_t round = 0; round < rounds; ++round) {
      for (IRMapping &mapping : rowAxes)
        mapping.map(c.reduce.getAxes(), Values{b.index(round), b.index(0)});
      Values codes;
      for (Value column : firstColumns) {
        IRMapping mapping = rowAxes.front();
        mapping.map(c.column, column);
        codes.push_back(Widener(b, alongSteps, mapping, b.index(0), {}).widen(c.code));
      }
      size_t index = 0;
      for (IRMapping &mapping : rowAxes) {
        auto load = c.activation.clone(b, mapping).getDefiningOp<tir::LoadOp>();
        Value row =
            b.repeat(b.loadVector(load.getBuffer(), load.getIndices(), stepsInRound), tile.lanes);
        for (Value code : codes) {
          Value &total = totals[index], &part = narrow[index++];
          if (!narrowRounds) {
            total = b.create<tir::DotOp>(words, total, code, row, c.hasUnsignedCodes(), false);
            continue;
          }
          part = b.create<tir::DotOp>(halves, part, code, row, true, false);
          if ((round + 1) % narrowRounds == 0 || round + 1 == rounds)
            total = b.create<tir::DotOp>(words, total, std::exchange(part, b.zero(halves)), ones,
                                         false, false);
        }
      }
    }
    return totals;
  }

  const BlockContraction &c;
  const Tile tile;
  LoopBuilder b;
  TileEpilogue epilogue;
  const LaneAnalysis alongSteps;
  const sym::Expr rows, blocks;
  /// A piece has up to `streams` panels, which are `stride` apart.
  const int64_t columns, panels, streams, stride;
  const sym::Expr chunkRows;
  IRMapping views, noAxes;
  Value sums;
};

} // namespace

tir::BlockOp tensorize(const BlockContraction &contraction, int64_t threads) {
  return BlockTensorizer(contraction, threads).run();
}

} // namespace rx::schedule
