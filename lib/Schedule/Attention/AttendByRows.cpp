// Attention for few queries, as in decoding. It is bound by memory, so keys and values are read
// where they are, and threads share the keys.
//
//   for each part of the keys, and batch point                independent pieces
//     for each query, of all the heads that share those keys
//       peak, total, sums[feature] = the softmax of that part
//   for each point of the result
//     merge the parts, and run the epilogue
#include "lib/Schedule/Attention/SoftmaxEmitter.h"
#include "lib/Schedule/Loops/Merge.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rx::schedule {
namespace {

/// How many vectors of a value are summed in one pass over the keys, if its width is known or not.
constexpr int64_t mostVectors = 8, assumedVectors = 4;

class RowEmitter : SoftmaxEmitter {
public:
  RowEmitter(LoopBuilder &builder, const OnlineSoftmax &softmax, const Hint &hint)
      : SoftmaxEmitter(builder, softmax, hint), parts(sym::ceilDiv(keyCount, hint.split)),
        alongWidth(s.widthAxis(), lanes) {}

  void run() {
    sym::Dims shape{parts};
    for (BlockArgument axis : s.block.getAxes())
      if (axis != s.featureAxis)
        shape.push_back(extentOf(axis));
    peaks = b.allocate(shape, type), totals = b.allocate(shape, type);
    shape.push_back(inVectors(features));
    sums = b.allocate(shape, type);
    emitParts();
    emitMerge();
  }

private:
  /// Where a part's state is kept for the row at `mapping`.
  Values placeOf(Value part, const IRMapping &mapping) {
    Values place{part};
    for (Value axis : s.block.getAxes())
      if (axis != s.featureAxis)
        place.push_back(mapping.lookup(axis));
    return place;
  }

  void emitParts() {
    // Heads are often side by side in a cache, so neighbouring pieces share its lines and pages.
    sym::Dims extents{parts};
    llvm::append_range(extents, llvm::map_range(s.batchAxes, extentOf));
    auto pieces = b.create<tir::BlockOp>(extents);
    {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(pieces.getBody());
      axes.map(s.batchAxes, pieces.getAxes().drop_front());
      query = b.allocate(inVectors(width), type);
      weights = b.allocate(b.expr(hint.split), type);
      sym::Dims rows(llvm::map_range(s.rowAxes, extentOf));
      b.foldNest(b.indices(rows), {}, [&](ValueRange row, ValueRange) {
        axes.map(s.rowAxes, row);
        return emitRow(pieces.getAxes().front()), Values();
      });
    }
    spread(pieces);
  }

  void emitRow(Value part) {
    Value start = b.mul(part, hint.split);
    Keys seen = findKeys(axes);
    Value first = b.max(start, b.mul(b.div(seen.first, b.index(lanes)), lanes));
    Keys keys{first, b.max(b.min(b.add(start, hint.split), seen.end), first)};
    Value count = b.select(seesAny(axes, keys), b.sub(keys.end, first), b.index(0));

    b.foldVectors(b.index(width), lanes, !isMultipleOf(width, lanes), {},
                  [&](Value step, Value mask, ValueRange) {
                    return store(evaluate(s.query, axes, step, mask), query, step), Values();
                  });
    Value vectors = b.ceilDiv(count, b.index(lanes));
    Value peak =
        b.fold(vectors, lowestPeaks(), [&](Value index, ValueRange highest) {
           Value done = b.mul(index, lanes), key = b.add(first, done), left = b.sub(count, done);
           Value mask = b.firstLanes(left, lanes);
           Widener widener(b, alongKeys, axes, key, mask);
           Value scores = emitScores(widener, multiplyKeys(key, left, mask), /*limited=*/true);
           scores = b.select(mask, scores, minusInfinities());
           store(scores, weights, done);
           return Values{raise(highest.front(), scores)};
         }).front();
    peak = acrossLanes(peak, [&](Value x, Value y) { return raise(x, y); });
    Value total = b.fold(vectors, zeros(), [&](Value index, ValueRange sum) {
                     Value done = b.mul(index, lanes), weight = weigh(load(weights, done), peak);
                     store(weight, weights, done);
                     return Values{add(sum.front(), weight)};
                   }).front();
    total = acrossLanes(total, [&](Value x, Value y) { return add(x, y); });

    Values place = placeOf(part, axes);
    store(b.create<vector::ExtractOp>(peak, 0), peaks, place);
    store(b.create<vector::ExtractOp>(total, 0), totals, place);
    multiplyValues(first, count, place);
  }

  /// A vector of a factor along its width, with zeros past the end.
  Value evaluate(const Slice &factor, const IRMapping &mapping, Value step, Value mask) {
    Value vector = Widener(b, alongWidth, mapping, step, mask).widen(factor);
    return mask ? b.select(mask, vector, zeros()) : vector;
  }

  /// All lanes combined, in every lane.
  Value acrossLanes(Value vector, function_ref<Value(Value, Value)> combine) {
    for (int64_t distance = lanes / 2; distance; distance /= 2) {
      auto picks = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) { return i ^ distance; });
      vector = combine(vector, b.create<vector::ShuffleOp>(vector, vector, picks));
    }
    return vector;
  }

  /// The products of the query with a vector of keys, of which `left` or more exist.
  Value multiplyKeys(Value first, Value left, Value mask) {
    if (!s.key.isDense(alongWidth) && s.key.isDense(alongKeys))
      return b
          .fold(b.index(width), zeros(),
                [&](Value step, ValueRange sum) {
                  IRMapping mapping = axes;
                  mapping.map(s.widthAxis(), step);
                  Value keys = Widener(b, alongKeys, mapping, first, mask).widen(s.key);
                  return Values{fma(loadSplat(query, step), keys, sum.front())};
                })
          .front();

    SmallVector<IRMapping> keys(lanes, axes);
    for (auto [lane, mapping] : llvm::enumerate(keys))
      mapping.map(s.keyAxis(), b.add(first, b.min(b.index(lane), b.add(left, -1))));
    Values partial =
        b.foldVectors(b.index(width), lanes, !isMultipleOf(width, lanes), Values(lanes, zeros()),
                      [&](Value step, Value tail, Values next) {
                        Value own = load(query, step);
                        for (auto [sum, mapping] : llvm::zip(next, keys))
                          sum = fma(own, evaluate(s.key, mapping, step, tail), sum);
                        return next;
                      });
    // Each round halves the number of vectors, and the lanes that a key has in one.
    for (int64_t run = lanes / 2; run; run /= 2) {
      SmallVector<int64_t> low, high;
      for (int64_t lane = 0; lane < lanes; ++lane) {
        low.push_back(lane & run ? lanes + lane - run : lane);
        high.push_back(low.back() + run);
      }
      for (int64_t index = 0; index < run; ++index) {
        Value x = partial[index], y = partial[index + run];
        Value lows = b.create<vector::ShuffleOp>(x, y, low);
        partial[index] = add(lows, b.create<vector::ShuffleOp>(x, y, high));
      }
    }
    return partial.front();
  }

  void multiplyValues(Value firstKey, Value count, const Values &place) {
    sym::Expr all = sym::ceilDiv(features, lanes);
    int64_t together = assumedVectors;
    if (std::optional<int64_t> known = all.getConstant(); known > 0)
      together = llvm::divideCeil(*known, llvm::divideCeil(*known, mostVectors));
    b.forEach(b.index(sym::ceilDiv(all, together)), [&](Value pass) {
      // A vector past the end repeats the last one.
      Values starts, masks;
      for (int64_t vector = 0; vector < together; ++vector) {
        Value index = b.add(b.mul(pass, together), vector);
        starts.push_back(
            b.mul(isMultipleOf(all, together) ? index : b.min(index, b.index(all - 1)), lanes));
        masks.push_back(isMultipleOf(features, lanes)
                            ? Value()
                            : b.firstLanes(b.sub(b.index(features), starts.back()), lanes));
      }
      Values results = b.fold(count, Values(together, zeros()), [&](Value key, Values next) {
        IRMapping mapping = axes;
        mapping.map(s.keyAxis(), b.add(firstKey, key));
        Value weight = loadSplat(weights, key);
        for (auto [sum, start, mask] : llvm::zip(next, starts, masks))
          sum = fma(weight, Widener(b, alongFeatures, mapping, start, mask).widen(s.value), sum);
        return next;
      });
      for (auto [sum, start] : llvm::zip(results, starts)) {
        Values indices = place;
        indices.push_back(start);
        store(sum, sums, indices);
      }
    });
  }

  void emitMerge() {
    auto block = b.create<tir::BlockOp>(s.block.getDomain());
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(block.getBody());
    IRMapping mapping;
    mapping.map(s.block.getAxes(), block.getAxes());
    auto mergePart = [&](ValueRange part, ValueRange carried) {
      Values place = placeOf(part.front(), mapping);
      Values state{b.create<tir::LoadOp>(peaks, place), b.create<tir::LoadOp>(totals, place)};
      place.push_back(mapping.lookup(Value(s.featureAxis)));
      state.push_back(b.create<tir::LoadOp>(sums, place));
      return merge(b, s.reduce, carried, state);
    };
    for (Operation &op : s.block.getBody()->without_terminator()) {
      if (&op != s.reduce)
        b.clone(op, mapping);
      else
        mapping.map(op.getResults(),
                    reduceLike(b, s.reduce, parts, lookup(mapping, s.reduce.getInits()), mergePart)
                        .getResults());
    }
    sym::Expr work = estimateWork(block);
    block = vectorize(LaneAnalysis(block.getAxes()[s.featureAxis.getArgNumber()], lanes),
                      /*split=*/false);
    if (hint.threads)
      parallelize(block, work);
  }

  const sym::Expr parts;
  const LaneAnalysis alongWidth;
  Value peaks, totals, sums;

  // The row being emitted, and its scratch.
  IRMapping axes;
  Value query, weights;
};

} // namespace

void attendByRows(LoopBuilder &builder, const OnlineSoftmax &softmax, const Hint &hint) {
  RowEmitter(builder, softmax, hint).run();
}

} // namespace rx::schedule
