// Attention for few queries, as in decoding. It is bound by memory, so keys and values are read
// where they are, and threads share the keys.
//
//   for each part of the keys, and batch point                independent pieces
//     for each query, and each team of the heads that share those keys
//       scores[head, key] = queries * keys                    while the values are fetched
//       peak, total, weights = the softmax of that part
//       sums[head, feature] = weights * values                while the next keys are fetched
//   for each point of the result
//     merge the parts, and run the epilogue
#include "lib/Schedule/Attention/KeyedFactor.h"
#include "lib/Schedule/Attention/SoftmaxEmitter.h"
#include "lib/Schedule/Loops/Merge.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

namespace rx::schedule {
namespace {

/// How many vectors of a value are summed in one pass over the keys, if its width is known or not.
constexpr int64_t mostVectors = 8, assumedVectors = 4;
/// How many heads share each load of a key or a value.
constexpr int64_t largestTeam = 4;
/// Finding where a run of keys lies costs as much as reading two or three of them.
constexpr int64_t keysInRun = 64;

/// The size of the fewest equal shares of at most `most`.
int64_t evenShare(int64_t whole, int64_t most) {
  return llvm::divideCeil(whole, llvm::divideCeil(whole, most));
}

class RowEmitter : SoftmaxEmitter {
public:
  RowEmitter(LoopBuilder &builder, const OnlineSoftmax &softmax, const Hint &hint)
      : SoftmaxEmitter(builder, softmax, hint), parts(sym::ceilDiv(keyCount, hint.split)),
        runLength(std::max(std::gcd(hint.split, keysInRun), lanes)),
        keys(b, s, s.key, s.widthAxis(), lanes, runLength),
        values(b, s, s.value, s.featureAxis, lanes, runLength),
        registers(hint.rows * hint.vectors) {
    for (BlockArgument axis : s.rowAxes) {
      auto moves = [&](const Slice &limit) { return limit.dependsOn(axis); };
      int64_t size = extentOf(axis).getConstant().value_or(0);
      if (size > 1 && llvm::none_of(s.limits, moves))
        teamAxis = axis, team = evenShare(size, std::min(largestTeam, registers));
    }
  }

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
      findNextPiece(pieces.getAxes(), extents);
      query = b.allocate({b.expr(team), inVectors(width)}, type);
      weights = b.allocate({b.expr(team), b.expr(hint.split)}, type);
      batchSums = b.allocate({b.expr(team), b.expr(lanes), b.expr(lanes)}, type);
      sym::Dims rows(llvm::map_range(s.rowAxes, [&](BlockArgument axis) {
        return sym::ceilDiv(extentOf(axis), axis == teamAxis ? team : 1);
      }));
      b.foldNest(b.indices(rows), {}, [&](ValueRange row, ValueRange) {
        axes.map(s.rowAxes, row);
        return emitTeam(pieces.getAxes().front()), Values();
      });
    }
    spread(pieces);
  }

  /// A thread's pieces mostly follow each other.
  void findNextPiece(ValueRange current, ArrayRef<sym::Expr> extents) {
    Values piece(current);
    Value carry = b.index(1);
    for (size_t axis = piece.size(); axis-- > 0;) {
      Value next = b.add(piece[axis], carry);
      Value fits = axis ? b.less(next, b.index(extents[axis])) : b.truth(true);
      piece[axis] = b.select(fits, next, b.index(0));
      carry = b.select(fits, b.index(0), b.index(1));
    }
    nextAxes.map(s.batchAxes, ArrayRef(piece).drop_front());
    nextKey = b.mul(piece.front(), hint.split);
  }

  /// The last team may be filled up with its last head.
  IRMapping axesOf(int64_t member) {
    IRMapping mapping = axes;
    if (!teamAxis)
      return mapping;
    Value head = b.add(b.mul(axes.lookup(Value(teamAxis)), team), member);
    sym::Expr heads = extentOf(teamAxis);
    mapping.map(teamAxis, isMultipleOf(heads, team) ? head : b.min(head, b.index(heads - 1)));
    return mapping;
  }

  void emitTeam(Value part) {
    members = llvm::map_to_vector(llvm::seq(team), [&](int64_t member) { return axesOf(member); });
    Value start = b.mul(part, hint.split);
    Keys seen = findKeys(members.front());
    Value first = b.max(start, b.mul(b.div(seen.first, b.index(runLength)), runLength));
    Keys range{first, b.max(b.min(b.add(start, hint.split), seen.end), first)};
    Value seesSome = b.truth(false);
    for (IRMapping &member : members)
      seesSome = b.createOrFold<arith::OrIOp>(seesSome, seesAny(member, range));
    Value count = b.select(seesSome, b.sub(range.end, first), b.index(0));

    b.foldVectors(b.index(width), lanes, !isMultipleOf(width, lanes), {},
                  [&](Value step, Value mask, ValueRange) {
                    for (auto [index, member] : llvm::enumerate(members)) {
                      Value own = Widener(b, keys.alongRow, member, step, mask).widen(s.query);
                      store(zeroPastEnd(own, mask), query, {b.index(index), step});
                    }
                    return Values();
                  });
    SmallVector<Values> places;
    for (IRMapping &member : members)
      places.push_back(placeOf(part, member));
    weighKeys(count, scoreKeys(first, count), places);
    multiplyValues(first, count, places);
  }

  /// `body` gets how many of the keys come before each run, and how many are in it.
  Values foldRuns(Value count, ValueRange inits,
                  function_ref<Values(Value, Value, ValueRange)> body) {
    return b.fold(b.ceilDiv(count, b.index(runLength)), inits, [&](Value run, ValueRange carried) {
      Value done = b.mul(run, runLength);
      return body(done, b.min(b.sub(count, done), b.index(runLength)), carried);
    });
  }

  /// Returns each member's highest score, in every lane.
  Values scoreKeys(Value first, Value count) {
    bool isTransposed = !s.key.isDense(keys.alongRow) && s.key.isDense(alongKeys);
    auto scoreRun = [&](Value before, Value length, ValueRange carried) {
      IRMapping entered = keys.enter(axes, b.add(first, before));
      SmallVector<KeyedFactor::Rows> ahead = values.locate(axes, b.add(first, before), team);
      return b.fold(b.ceilDiv(length, b.index(lanes)), carried, [&](Value index, Values highest) {
        Value within = b.mul(index, lanes), done = b.add(before, within), key = b.add(first, done);
        Value left = b.sub(count, done), mask = b.firstLanes(left, lanes);
        for (int64_t lane = 0; lane < lanes; ++lane)
          values.prefetch(ahead, b.add(within, lane));
        Values products =
            isTransposed ? multiplyColumns(key, mask) : multiplyRows(entered, key, left);
        for (int64_t member = 0; member < team; ++member) {
          Widener widener(b, alongKeys, members[member], key, mask);
          Value scores = emitScores(widener, products[member], /*limited=*/true);
          scores = b.select(mask, scores, minusInfinities());
          store(scores, weights, {b.index(member), done});
          highest[member] = raise(highest[member], scores);
        }
        return highest;
      });
    };
    Values highest = foldRuns(count, Values(team, lowestPeaks()), scoreRun);
    for (Value &peak : highest)
      peak = acrossLanes(peak, [&](Value x, Value y) { return raise(x, y); });
    return highest;
  }

  void weighKeys(Value count, ValueRange highest, ArrayRef<Values> places) {
    auto weighVector = [&](Value index, Values total) {
      for (int64_t member = 0; member < team; ++member) {
        Values at{b.index(member), b.mul(index, lanes)};
        Value weight = weigh(load(weights, at), highest[member]);
        store(weight, weights, at);
        total[member] = add(total[member], weight);
      }
      return total;
    };
    Values added = b.fold(b.ceilDiv(count, b.index(lanes)), Values(team, zeros()), weighVector);
    for (auto [peak, partial, place] : llvm::zip(highest, added, places)) {
      Value total = acrossLanes(partial, [&](Value x, Value y) { return add(x, y); });
      store(b.create<vector::ExtractOp>(peak, 0), peaks, place);
      store(b.create<vector::ExtractOp>(total, 0), totals, place);
    }
  }

  Value zeroPastEnd(Value vector, Value mask) {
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

  /// The products of each member with a vector of keys that lie side by side.
  Values multiplyColumns(Value first, Value mask) {
    return b.fold(b.index(width), Values(team, zeros()), [&](Value step, Values next) {
      IRMapping mapping = axes;
      mapping.map(s.widthAxis(), step);
      Value vector = Widener(b, alongKeys, mapping, first, mask).widen(s.key);
      for (auto [member, sum] : llvm::enumerate(next))
        sum = fma(loadSplat(query, {b.index(member), step}), vector, sum);
      return next;
    });
  }

  /// The same for keys that are rows, of which `left` or more exist.
  Values multiplyRows(const IRMapping &entered, Value first, Value left) {
    int64_t together = std::min<int64_t>(llvm::bit_floor<uint64_t>(registers / team), lanes);
    int64_t batches = lanes / together;
    // Kept in registers, the sums of earlier batches would crowd out those of the later ones.
    b.forEach(b.index(batches), [&](Value batch) {
      Values rows(llvm::map_range(llvm::seq(together), [&](int64_t index) {
        return b.add(first, b.min(b.add(batch, index * batches), b.add(left, -1)));
      }));
      auto takeStep = [&](Value step, Value tail, Values next) {
        for (auto [index, row] : llvm::enumerate(rows)) {
          Value key = zeroPastEnd(keys.read(entered, row, step, tail), tail);
          for (int64_t member = 0; member < team; ++member) {
            Value &sum = next[member * together + index];
            sum = fma(load(query, {b.index(member), step}), key, sum);
          }
        }
        return next;
      };
      Values partial = b.foldVectors(b.index(width), lanes, !isMultipleOf(width, lanes),
                                     Values(team * together, zeros()), takeStep);
      for (int64_t member = 0; member < team; ++member)
        store(sumSideBySide(ArrayRef(partial).slice(member * together, together), lanes / 2),
              batchSums, {b.index(member), batch, b.index(0)});
    });
    return Values(llvm::map_range(llvm::seq(team), [&](int64_t member) {
      Values own(llvm::map_range(llvm::seq(batches), [&](int64_t batch) {
        return load(batchSums, {b.index(member), b.index(batch), b.index(0)});
      }));
      return sumSideBySide(own, batches / 2);
    }));
  }

  /// Each round halves the number of vectors, and the lanes that a key has in one, to runs of
  /// `run`.
  Value sumSideBySide(ArrayRef<Value> vectors, int64_t run) {
    if (vectors.size() == 1)
      return vectors.front();
    SmallVector<int64_t> kept, moved;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      kept.push_back(lane & run ? lanes + lane : lane);
      moved.push_back(kept.back() ^ run);
    }
    Values next;
    for (auto [x, y] : llvm::zip(vectors, vectors.drop_front(vectors.size() / 2))) {
      Value own = b.create<vector::ShuffleOp>(x, y, kept);
      next.push_back(add(own, b.create<vector::ShuffleOp>(x, y, moved)));
    }
    return sumSideBySide(next, run / 2);
  }

  /// How many vectors of a value one pass over the keys sums, for each member.
  int64_t vectorsInPass() {
    int64_t most = std::min(mostVectors, registers / team);
    int64_t all = sym::ceilDiv(features, lanes).getConstant().value_or(0);
    if (!all)
      return std::min(assumedVectors, most);
    int64_t even = llvm::bit_floor<uint64_t>(most);
    return all % even ? evenShare(all, most) : even;
  }

  void multiplyValues(Value firstKey, Value count, ArrayRef<Values> places) {
    int64_t together = vectorsInPass();
    sym::Expr all = sym::ceilDiv(features, lanes), passes = sym::ceilDiv(all, together);
    // Each pass asks for its share of the next keys, a piece of a row for each value that it reads.
    int64_t pieces = llvm::bit_floor<uint64_t>(
        std::clamp<int64_t>(passes.getConstant().value_or(1), 1, runLength));
    b.forEach(b.index(passes), [&](Value pass) {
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
      auto takeRun = [&](Value done, Value length, ValueRange carried) {
        Value first = b.add(firstKey, done), asked = b.add(b.mul(pass, hint.split), done);
        IRMapping entered = values.enter(axes, first);
        SmallVector<KeyedFactor::Rows> ahead =
            keys.locate(nextAxes, b.add(nextKey, b.div(asked, b.index(pieces))), team);
        auto takeKey = [&](Value lane, Values next) {
          keys.prefetch(ahead, lane, pieces);
          for (int64_t vector = 0; vector < together; ++vector) {
            Value value = values.read(entered, b.add(first, lane), starts[vector], masks[vector]);
            for (int64_t member = 0; member < team; ++member) {
              Value &sum = next[member * together + vector];
              sum = fma(loadSplat(weights, {b.index(member), b.add(done, lane)}), value, sum);
            }
          }
          return next;
        };
        return b.fold(length, carried, takeKey);
      };
      Values results = foldRuns(count, Values(team * together, zeros()), takeRun);
      for (auto [index, sum] : llvm::enumerate(results)) {
        Values indices = places[index / together];
        indices.push_back(starts[index % together]);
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
    // All the lanes share the exponentials of a merge.
    int64_t wide = lanes;
    while (wide < mostVectors * lanes && isMultipleOf(features, 2 * wide))
      wide *= 2;
    block = vectorize(LaneAnalysis(block.getAxes()[s.featureAxis.getArgNumber()], wide),
                      /*split=*/false);
    if (hint.threads)
      parallelize(block, work);
  }

  const sym::Expr parts;
  const int64_t runLength;
  const KeyedFactor keys, values;
  /// How many vectors of sums may be live.
  const int64_t registers;
  /// The axis of the rows that are computed together, if any, and how many are.
  BlockArgument teamAxis;
  int64_t team = 1;
  Value peaks, totals, sums;

  // The piece and the team being emitted, and their scratch.
  IRMapping axes, nextAxes;
  SmallVector<IRMapping> members;
  Value nextKey;
  Value query, weights, batchSums;
};

} // namespace

void attendByRows(LoopBuilder &builder, const OnlineSoftmax &softmax, const Hint &hint) {
  RowEmitter(builder, softmax, hint).run();
}

} // namespace rx::schedule
