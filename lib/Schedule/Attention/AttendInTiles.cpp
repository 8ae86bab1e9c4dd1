// Attention for many queries. They lie along the vectors, so the softmax needs no work across
// lanes, and the weights come out in the layout that the second product reads.
//
//   for each batch point and chunk of queries                 independent pieces
//     transpose the queries into panels
//     for each block of keys that the chunk may see
//       copy its keys and values
//       for each panel that sees any of them
//         scores[key, query] = keys * panel                   in register tiles
//         raise the peaks, and turn the scores into weights
//         sums[feature, query] = sums * decay + values * weights
//     transpose the sums, and run the epilogue
#include "lib/Schedule/Attention/SoftmaxEmitter.h"
#include "lib/Schedule/Tiles/PackPanel.h"
#include "lib/Schedule/Tiles/Tiling.h"

namespace rx::schedule {
namespace {

class TileEmitter : SoftmaxEmitter {
public:
  TileEmitter(LoopBuilder &builder, const OnlineSoftmax &softmax, const Hint &hint)
      : SoftmaxEmitter(builder, softmax, hint), columns(hint.vectors * lanes),
        queries(extentOf(s.queryAxis)), alongQueries(s.queryAxis, lanes) {
    if (hint.pairs && s.multipliesBFloat16() && isMultipleOf(width, 2) &&
        s.value.isDense(alongFeatures))
      group = 2;
  }

  void run() {
    Values outerAxes;
    sym::Dims extents;
    for (BlockArgument axis : s.block.getAxes())
      if (axis != s.featureAxis && axis != s.queryAxis)
        outerAxes.push_back(axis), extents.push_back(extentOf(axis));
    sym::Expr chunkRows = chooseChunk(volume(b.getContext(), extents));
    sym::Expr chunks = divideUp(queries, chunkRows);
    extents.push_back(chunks);

    auto pieces = b.create<tir::BlockOp>(extents);
    {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(pieces.getBody());
      axes.map(outerAxes, pieces.getAxes());
      allocate();
      Value chunk = pieces.getAxes().back();
      if (!s.bounds.empty())
        chunk = alternateEnds(chunk, b.index(chunks));
      firstRow = b.mul(chunk, b.index(chunkRows));
      rowCount = b.min(b.sub(b.index(queries), firstRow), b.index(chunkRows));
      emitPiece();
    }
    spread(pieces);
  }

private:
  struct Rows {
    Value panel, first, count;
  };

  /// Chunks are equal, and smaller than the hint's where the threads would otherwise be idle.
  sym::Expr chooseChunk(sym::Expr otherPieces) {
    sym::Expr chunks = sym::max(sym::ceilDiv(queries, hint.chunk), 1);
    auto forEachThread = [&](int64_t pieces) {
      return divideUp(b.expr(pieces * hint.threads), sym::max(otherPieces, 1));
    };
    // Up to twice as many are worth it for the threads to finish together.
    if (hint.threads > 1)
      chunks = sym::max(sym::max(chunks, forEachThread(2)),
                        sym::min(sym::ceilDiv(queries * 2, hint.chunk), forEachThread(8)));
    return sym::max(sym::ceilDiv(divideUp(queries, chunks), columns), 1) * columns;
  }

  /// Later queries see more keys. In this order any run of chunks has its share of the work.
  Value alternateEnds(Value index, Value count) {
    Value half = b.div(index, b.index(2)), isOdd = b.less(b.mul(half, 2), index);
    return b.select(isOdd, half, b.sub(b.add(count, -1), half));
  }

  void allocate() {
    sym::Expr panels = b.expr(hint.chunk / columns), across = b.expr(columns);
    sym::Expr steps = b.expr(hint.steps);
    Type factor = group > 1 ? b.getBF16Type() : type;
    panelOfQueries = b.allocate({panels, inVectors(width), across * group}, factor);
    sums = b.allocate({panels, inVectors(features), across}, type);
    peaks = b.allocate({panels, across}, type);
    totals = b.allocate({panels, across}, type);
    keys = b.allocate({steps, inVectors(width)}, factor);
    values = b.allocate({b.expr(hint.steps / group), inVectors(features) * group}, factor);
    scores = b.allocate({steps, across}, type);
    weights = group > 1 ? b.allocate({b.expr(hint.steps / group), across * group}, factor) : scores;
    transposed = b.allocate({b.expr(lanes), inVectors(features)}, type);

    // A mask lies along the keys, so it is transposed rather than gathered.
    SmallVector<const Slice *> slices{&s.score};
    for (const Slice &mask : s.masks)
      slices.push_back(&mask);
    for (const Slice *slice : slices) {
      for (Operation *op : slice->ops) {
        if (!isa<tir::LoadOp>(op) || !alongQueries.needsGather(op) || !alongKeys.isWide(op) ||
            llvm::is_contained(staged, op))
          continue;
        Slice load = Slice::of(op->getResult(0), s.block);
        if (llvm::is_contained(load.ops, s.dot) || !load.isDense(alongKeys))
          continue;
        Type element = load.value.getType();
        staged.push_back(op);
        stages.push_back(
            b.allocate({steps, across}, element.isInteger(1) ? b.getI32Type() : element));
      }
    }
  }

  void forEachPanel(function_ref<void(Rows)> body) {
    b.forEach(b.ceilDiv(rowCount, b.index(columns)), [&](Value panel) {
      Value done = b.mul(panel, columns);
      body({panel, b.add(firstRow, done),
            isMultipleOf(queries, columns) ? b.index(columns)
                                           : b.min(b.sub(rowCount, done), b.index(columns))});
    });
  }

  IRMapping axesOfRow(Value row) {
    IRMapping mapping = axes;
    mapping.map(s.queryAxis, row);
    return mapping;
  }

  /// The keys that some of the rows see, and those that all do. Bounds are linear, so the first and
  /// the last row have the extremes, but for the clamping to the keys that exist.
  std::pair<Keys, Keys> findKeysOf(Value first, Value count) {
    Keys x = findKeys(axesOfRow(first)), y = findKeys(axesOfRow(b.add(first, b.add(count, -1))));
    Keys common{b.max(x.first, y.first), b.min(x.end, y.end)};
    Keys any{b.min(x.first, y.first), b.max(x.end, y.end)};
    // With two bounds on one side, a row in the middle may see further than both.
    if (llvm::count_if(s.bounds, [](auto &bound) { return bound.isUpper; }) > 1)
      any.end = b.index(keyCount);
    if (llvm::count_if(s.bounds, [](auto &bound) { return !bound.isUpper; }) > 1)
      any.first = b.index(0);
    return {any, common};
  }

  Value columnOf(int64_t vector) { return b.index(vector * lanes); }

  void fillRows(Value buffer, Value panel, sym::Expr count) {
    auto held = cast<tir::BufferType>(buffer.getType());
    Value row = b.zero(VectorType::get(held.getShape().back().getValue(), held.getElementType()));
    b.forEach(b.index(count), [&](Value index) { store(row, buffer, {panel, index, b.index(0)}); });
  }

  Slice asStored(const Slice &factor) {
    return group > 1 ? Slice::of(OnlineSoftmax::narrowOf(factor.value), s.block) : factor;
  }

  /// A group of steps of the left factor, in every lane.
  Value loadLeft(Value buffer, Value row, Value position) {
    if (group == 1)
      return loadSplat(buffer, {row, position});
    return b.repeat(b.loadVector(buffer, {row, b.mul(position, group)}, group), lanes);
  }

  Value loadRight(Value buffer, Values indices, int64_t vector) {
    indices.push_back(columnOf(vector * group));
    return b.loadVector(buffer, indices, lanes * group);
  }

  Value inGroups(Value steps) { return b.ceilDiv(steps, b.index(group)); }

  void emitPiece() {
    forEachPanel([&](Rows rows) {
      b.when(b.less(rows.count, b.index(columns)),
             [&] { fillRows(panelOfQueries, rows.panel, width); });
      packPanel(b, {asStored(s.query), {s.widthAxis()}, s.queryAxis, lanes, group}, axes,
                {rows.first, rows.count, b.index(0), {inGroups(b.index(width))}}, panelOfQueries,
                rows.panel);
      fillRows(sums, rows.panel, inVectors(features));
      for (int64_t vector = 0; vector < hint.vectors; ++vector) {
        store(lowestPeaks(), peaks, {rows.panel, columnOf(vector)});
        store(zeros(), totals, {rows.panel, columnOf(vector)});
      }
    });

    Keys seen = findKeysOf(firstRow, rowCount).first;
    Value steps = b.index(hint.steps), start = b.mul(b.div(seen.first, steps), steps);
    b.forEach(b.ceilDiv(b.max(b.sub(seen.end, start), b.index(0)), steps), [&](Value index) {
      Value first = b.add(start, b.mul(index, steps));
      Keys block{first, b.min(b.add(first, steps), seen.end)};
      b.when(masksLeaveAny(firstRow, rowCount, block), [&] {
        Values count{b.sub(block.end, first)};
        packPanel(b, {asStored(s.key), {s.keyAxis()}, s.widthAxis(), lanes}, axes,
                  {b.index(0), b.index(width), first, count}, keys);
        packPanel(b, {asStored(s.value), {s.keyAxis()}, s.featureAxis, lanes, group}, axes,
                  {b.index(0), b.index(features), inGroups(first), {inGroups(count.front())}},
                  values);
        forEachPanel([&](Rows rows) { emitPanel(rows, block); });
      });
    });
    forEachPanel([&](Rows rows) { emitEpilogue(rows); });
  }

  Value masksLeaveAny(Value first, Value count, Keys block) {
    if (s.masks.empty())
      return b.truth(true);
    bool varies =
        llvm::any_of(s.masks, [&](const Slice &mask) { return mask.dependsOn(s.queryAxis); });
    // From the last row, which usually sees the most.
    auto test = [&](Value index, ValueRange found) {
      Value row = b.sub(b.add(first, b.add(count, -1)), index);
      return b.choose(
          found.front(), found.getTypes(), [&] { return Values(found); },
          [&] { return Values{seesAny(axesOfRow(row), block)}; });
    };
    return b.fold(varies ? count : b.index(1), b.truth(false), test).front();
  }

  void emitPanel(Rows rows, Keys block) {
    auto [seen, common] = findKeysOf(rows.first, rows.count);
    block.end = b.min(block.end, seen.end);
    Value crossesBound = s.limits.empty()
                             ? b.truth(false)
                             : b.create<arith::OrIOp>(b.less(block.first, common.first),
                                                      b.less(common.end, block.end));
    b.when(b.less(b.max(block.first, seen.first), block.end), [&] {
      Value count = b.sub(block.end, block.first);
      multiplyKeys(rows.panel, count);
      for (auto [op, stage] : llvm::zip(staged, stages))
        packPanel(b, {Slice::of(op->getResult(0), s.block), {s.keyAxis()}, s.queryAxis, lanes},
                  axes, {rows.first, rows.count, block.first, {count}}, stage);
      Values before = loadState(peaks, rows.panel);
      Values after = b.choose(
          crossesBound, ValueRange(before).getTypes(),
          [&] { return scoreKeys(rows, block.first, count, before, true); },
          [&] { return scoreKeys(rows, block.first, count, before, false); });
      multiplyValues(rows.panel, count, weighKeys(rows.panel, count, before, after));
    });
  }

  Values loadState(Value buffer, Value panel) {
    return Values(llvm::map_range(llvm::seq(hint.vectors), [&](int64_t vector) {
      return load(buffer, {panel, columnOf(vector)});
    }));
  }

  /// `height` rows of `sum over step of scalar(row, step) * vectors(step)`, row after row.
  Values multiplyTile(int64_t height, Value steps, function_ref<Value(int64_t, Value)> scalar,
                      function_ref<Value(Value, int64_t)> vector) {
    auto takeStep = [&](Value step, ValueRange carried) {
      Values right(
          llvm::map_range(llvm::seq(hint.vectors), [&](int64_t i) { return vector(step, i); }));
      Values next;
      for (int64_t row = 0; row < height; ++row) {
        Value left = scalar(row, step);
        for (Value each : right)
          next.push_back(group > 1
                             ? b.create<tir::DotOp>(carried.front().getType(), carried[next.size()],
                                                    left, each, false, false)
                             : fma(left, each, carried[next.size()]));
      }
      return next;
    };
    Value rounds = b.div(steps, b.index(unrolledSteps)), done = b.mul(rounds, unrolledSteps);
    Values tile =
        b.fold(rounds, Values(height * hint.vectors, zeros()), [&](Value round, Values next) {
          for (int64_t step = 0; step < unrolledSteps; ++step)
            next = takeStep(b.add(b.mul(round, unrolledSteps), step), next);
          return next;
        });
    return b.fold(b.sub(steps, done), tile, [&](Value step, ValueRange carried) {
      return takeStep(b.add(done, step), carried);
    });
  }

  /// The last tile may multiply what the scratch held before, and nothing reads those scores.
  void multiplyKeys(Value panel, Value count) {
    b.forEach(b.ceilDiv(count, b.index(hint.rows)), [&](Value index) {
      Value first = b.mul(index, hint.rows);
      Values tile = multiplyTile(
          hint.rows, inGroups(b.index(width)),
          [&](int64_t row, Value step) { return loadLeft(keys, b.add(first, row), step); },
          [&](Value step, int64_t vector) {
            return loadRight(panelOfQueries, {panel, step}, vector);
          });
      for (int64_t at = 0; at < hint.rows * hint.vectors; ++at)
        store(tile[at], scores, {b.add(first, at / hint.vectors), columnOf(at % hint.vectors)});
    });
  }

  /// Turns products into scores, and returns the new peaks.
  Values scoreKeys(Rows rows, Value firstKey, Value count, ValueRange before, bool limited) {
    // A vector past the last query repeats the one before, so that it reads what exists.
    Values starts, masks;
    Value last = b.mul(b.div(b.add(rows.count, -1), b.index(lanes)), lanes);
    for (int64_t vector = 0; vector < hint.vectors; ++vector) {
      starts.push_back(b.min(columnOf(vector), last));
      masks.push_back(isMultipleOf(queries, lanes)
                          ? Value()
                          : b.firstLanes(b.sub(rows.count, starts.back()), lanes));
    }
    return b.fold(count, before, [&](Value key, Values highest) {
      IRMapping mapping = axes;
      mapping.map(s.keyAxis(), b.add(firstKey, key));
      for (int64_t vector = 0; vector < hint.vectors; ++vector) {
        Widener widener(b, alongQueries, mapping, b.add(rows.first, starts[vector]), masks[vector]);
        for (auto [op, stage] : llvm::zip(staged, stages)) {
          Value loaded = load(stage, {key, starts[vector]});
          if (op->getResult(0).getType().isInteger(1))
            loaded = b.less(loaded, b.zero(loaded.getType()));
          widener.setVector(op->getResult(0), loaded);
        }
        Value score = emitScores(widener, load(scores, {key, columnOf(vector)}), limited, staged);
        store(score, scores, {key, columnOf(vector)});
        highest[vector] = raise(highest[vector], score);
      }
      return highest;
    });
  }

  /// Turns scores into weights, and returns the factor by which the earlier ones decay.
  Values weighKeys(Value panel, Value count, ValueRange before, ValueRange after) {
    // The last pair may lack its second key.
    if (group > 1)
      b.when(b.less(count, b.mul(inGroups(count), group)), [&] {
        for (int64_t vector = 0; vector < hint.vectors; ++vector)
          store(minusInfinities(), scores, {count, columnOf(vector)});
      });
    Values added =
        b.fold(inGroups(count), Values(hint.vectors, zeros()), [&](Value step, Values total) {
          for (int64_t vector = 0; vector < hint.vectors; ++vector) {
            Values stored;
            for (int64_t index = 0; index < group; ++index) {
              Value score = load(scores, {b.add(b.mul(step, group), index), columnOf(vector)});
              stored.push_back(weigh(score, after[vector]));
              total[vector] = add(total[vector], stored.back());
              if (group > 1)
                stored.back() = b.create<arith::TruncFOp>(VectorType::get(lanes, b.getBF16Type()),
                                                          stored.back());
            }
            store(group > 1 ? b.interleave(stored[0], stored[1]) : stored[0], weights,
                  {step, columnOf(vector * group)});
          }
          return total;
        });
    Values decays, earlier = loadState(totals, panel);
    for (int64_t vector = 0; vector < hint.vectors; ++vector) {
      decays.push_back(weigh(before[vector], after[vector]));
      store(after[vector], peaks, {panel, columnOf(vector)});
      store(fma(earlier[vector], decays.back(), added[vector]), totals, {panel, columnOf(vector)});
    }
    return decays;
  }

  void multiplyValues(Value panel, Value count, ValueRange decays) {
    auto emitTile = [&](Value first, int64_t height) {
      Values tile = multiplyTile(
          height, inGroups(count),
          [&](int64_t row, Value key) { return loadLeft(values, key, b.add(first, row)); },
          [&](Value key, int64_t vector) { return loadRight(weights, {key}, vector); });
      for (int64_t at = 0; at < height * hint.vectors; ++at) {
        Values place{panel, b.add(first, at / hint.vectors), columnOf(at % hint.vectors)};
        store(fma(load(sums, place), decays[at % hint.vectors], tile[at]), sums, place);
      }
    };
    sym::Expr whole = sym::floorDiv(features, hint.rows), rest = features - whole * hint.rows;
    int64_t height = rest.getConstant().value_or(1);
    // Two rows would wait for their multiply-adds, so they share with the tile before.
    if (rest.getConstant() && height && 2 * height < hint.rows && height % 2 == hint.rows % 2 &&
        whole.getValue() > 0)
      whole = whole - 1, rest = rest + hint.rows, height = rest.getValue() / 2;
    b.forEach(b.index(whole), [&](Value index) { emitTile(b.mul(index, hint.rows), hint.rows); });
    if (height)
      b.forEach(b.index(sym::floorDiv(rest, height)), [&](Value index) {
        emitTile(b.add(b.index(whole * hint.rows), b.mul(index, height)), height);
      });
  }

  void emitEpilogue(Rows rows) {
    b.forEach(b.ceilDiv(rows.count, b.index(lanes)), [&](Value vector) {
      Value column = b.mul(vector, lanes);
      b.forEach(b.index(sym::ceilDiv(features, lanes)), [&](Value square) {
        Value first = b.mul(square, lanes);
        Values columnsOfSums(llvm::map_range(llvm::seq(lanes), [&](int64_t lane) {
          return load(sums, {rows.panel, b.add(first, lane), column});
        }));
        for (auto [row, each] : llvm::enumerate(b.transpose(columnsOfSums)))
          store(each, transposed, {b.index(row), first});
      });
      b.forEach(b.min(b.sub(rows.count, column), b.index(lanes)), [&](Value lane) {
        Value row = b.add(column, lane);
        IRMapping mapping = axesOfRow(b.add(rows.first, row));
        Value peak = loadSplat(peaks, {rows.panel, row}),
              total = loadSplat(totals, {rows.panel, row});
        auto finish = [&](Value first, Value mask, ValueRange) {
          Widener widener(b, alongFeatures, mapping, first, mask);
          for (auto [result, state] : llvm::zip(
                   s.reduce.getResults(), Values{peak, total, load(transposed, {lane, first})}))
            widener.setVector(result, state);
          for (Operation &op : s.block.getBody()->without_terminator())
            if (&op != s.reduce)
              widener.widen(&op);
          return Values();
        };
        b.foldVectors(b.index(features), lanes, !isMultipleOf(features, lanes), {}, finish);
      });
    });
  }

  const int64_t columns;
  const sym::Expr queries;
  const LaneAnalysis alongQueries;
  /// How many steps of each product lie side by side, as `bfloat16` if that is two.
  int64_t group = 1;

  // The piece being emitted, and its scratch.
  IRMapping axes;
  Value firstRow, rowCount;
  Value panelOfQueries, sums, peaks, totals, keys, values, scores, weights, transposed;
  /// Loads of the score and the masks, and where each is kept transposed.
  SmallVector<Operation *> staged;
  Values stages;
};

} // namespace

void attendInTiles(LoopBuilder &builder, const OnlineSoftmax &softmax, const Hint &hint) {
  TileEmitter(builder, softmax, hint).run();
}

} // namespace rx::schedule
