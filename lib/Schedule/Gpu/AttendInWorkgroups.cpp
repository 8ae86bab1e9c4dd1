// Attention in one shader, which keeps no scores in memory.
//
//   for each batch point, tile of queries and tile of features    a workgroup
//     for each block of the keys that any of the queries sees
//       scores = queries * keys                                   a patch in each invocation
//       raise each query's peak, and rescale what it has summed
//       put the weights in shared memory
//       sums += weights * values                                  a patch with the same rows
//     add up each query's totals, and run the epilogue
#include "lib/Schedule/Attention/SoftmaxEmitter.h"
#include "lib/Schedule/Gpu/Panel.h"

namespace rx::schedule {
namespace {

struct AttentionShape {
  explicit AttentionShape(const Hint &hint)
      : queries{hint.invocations / std::max<int64_t>(hint.lanes, 1), hint.rows},
        keys{hint.lanes, hint.vectors}, features{hint.lanes, hint.jam} {}
  Patch queries, keys, features;
};

/// The axis along which a tile has its rows, if there is one, and all others but the features'.
struct AttentionAxes {
  explicit AttentionAxes(const OnlineSoftmax &s) {
    for (BlockArgument axis : s.block.getAxes())
      if (axis != s.featureAxis)
        (axis == s.queryAxis ? queries : batch).push_back(axis);
  }
  SmallVector<BlockArgument> queries, batch;
};

sym::Expr countGroups(const OnlineSoftmax &s, const Hint &hint) {
  MLIRContext *context = s.block.getContext();
  AttentionAxes axes(s);
  AttentionShape shape(hint);
  return countPoints(context, axes.batch) *
         sym::ceilDiv(countPoints(context, axes.queries), shape.queries.width()) *
         sym::ceilDiv(extentOf(s.featureAxis), shape.features.width());
}

class WorkgroupAttention : SoftmaxEmitter {
public:
  WorkgroupAttention(WorkgroupBuilder &builder, const OnlineSoftmax &softmax, const Hint &hint)
      : SoftmaxEmitter(builder, softmax, hint), b(builder), axes(s), shape(hint),
        queryCount(countPoints(b.getContext(), axes.queries)) {}

  void emit(Value group) {
    auto take = [&](sym::Expr count) {
      Value divisor = b.word(sym::max(count, 1)), index = b.remainder(group, divisor);
      return group = b.div(group, divisor), index;
    };
    firstFeature =
        b.mul(take(sym::ceilDiv(features, shape.features.width())), b.word(shape.features.width()));
    b.mapPoint(batch, axes.batch, take(countPoints(b.getContext(), axes.batch)));
    // The last queries see the most keys, so they start first.
    Value tiles = b.word(sym::ceilDiv(queryCount, shape.queries.width()));
    firstQuery = b.mul(b.sub(b.sub(tiles, b.word(1)), group), b.word(shape.queries.width()));

    peaks = b.allocateRegisters(hint.rows, type), totals = b.allocateRegisters(hint.rows, type);
    sums = b.allocateRegisters(hint.rows * hint.jam, type);
    byLane = b.allocate({b.expr(shape.queries.width()), b.expr(hint.lanes)}, type);
    b.forEachInvocation([&](Value) {
      b.write(peaks,
              Values(hint.rows, b.clone(*s.reduce.getInits()[0].getDefiningOp())->getResult(0)));
      b.write(totals, Values(hint.rows, b.zero(type)));
      b.write(sums, Values(sums.count, b.zero(type)));
    });

    Keys top = findKeys(rowAt(b.word(0))),
         bottom = findKeys(rowAt(b.word(shape.queries.width() - 1)));
    Value length = b.index(shape.keys.width());
    Value first = b.div(b.min(top.first, bottom.first), length);
    Value end = b.ceilDiv(b.max(top.end, bottom.end), length);
    b.forEach(b.sub(end, first), [&](Value block) {
      takeBlock(b.mul(b.toWord(b.add(first, block)), b.word(shape.keys.width())));
    });
    finish();
  }

private:
  /// Rows beyond the last query repeat it.
  IRMapping rowAt(Value row) {
    IRMapping mapping = batch;
    b.mapPoint(mapping, axes.queries, b.clamp(b.add(firstQuery, row), b.word(queryCount)));
    return mapping;
  }

  void inPatches(function_ref<void()> body) {
    b.forEachInvocation([&](Value own) {
      shape.queries.own = b.div(own, b.word(hint.lanes));
      shape.keys.own = shape.features.own = b.remainder(own, b.word(hint.lanes));
      body();
    });
  }

  Value rowOf(int64_t index) { return shape.queries.positionOf(b, b.word(index)); }
  void share(Value value, int64_t row) {
    store(value, byLane, Values{b.toIndex(rowOf(row)), b.toIndex(shape.keys.own)});
  }
  /// What all the invocations of a row have shared.
  Values gather(int64_t row) { return Patch{1, hint.lanes, b.word(0)}.read(b, byLane, rowOf(row)); }

  void takeBlock(Value firstKey) {
    WorkgroupBuilder::Registers scores = b.allocateRegisters(hint.rows * hint.vectors, type);
    Panel queries(b, s.query, axes.queries, shape.queries.width(), s.widthAxis(), hint.steps);
    Panel keys(b, s.key, s.keyAxis(), shape.keys.width(), s.widthAxis(), hint.steps);
    b.forEachInvocation([&](Value) { b.write(scores, Values(scores.count, b.zero(type))); });
    b.forEach(b.index(sym::ceilDiv(width, hint.steps)), [&](Value part) {
      b.forEachInvocation([&](Value own) {
        Value step = b.mul(b.toWord(part), b.word(hint.steps));
        Values x = queries.fetch(batch, own, firstQuery, step);
        Values y = keys.fetch(batch, own, firstKey, step);
        queries.put(own, x);
        keys.put(own, y);
      });
      inPatches([&] {
        b.write(scores, addProducts(b, shape.queries, queries.buffer, b.word(0), shape.keys,
                                    keys.buffer, b.word(0), hint.steps, b.read(scores)));
      });
    });
    inPatches([&] { b.write(scores, mask(b.read(scores), firstKey)); });

    Value weights =
        b.allocate({b.expr(shape.keys.width()), b.expr(shape.queries.width() + 4)}, type);
    inPatches([&] { weighInto(weights, b.read(scores)); });
    Panel values(b, s.value, s.featureAxis, shape.features.width(), s.keyAxis(), hint.steps);
    b.forEach(b.index(shape.keys.width() / hint.steps), [&](Value part) {
      Value line = b.mul(b.toWord(part), b.word(hint.steps));
      b.forEachInvocation([&](Value own) {
        values.put(own, values.fetch(batch, own, firstFeature, b.add(firstKey, line)));
      });
      inPatches([&] {
        b.write(sums, addProducts(b, shape.queries, weights, line, shape.features, values.buffer,
                                  b.word(0), hint.steps, b.read(sums)));
      });
    });
  }

  /// Turns products into scores, and shares the greatest of each row.
  Values mask(Values scores, Value firstKey) {
    Value hidden = b.create<arith::ConstantOp>(b.getFloatAttr(type, -INFINITY));
    Values before = b.read(peaks);
    for (int64_t row = 0; row < hint.rows; ++row) {
      IRMapping ofRow = rowAt(rowOf(row));
      Value peak = before[row], end = b.word(keyCount);
      for (int64_t column = 0; column < hint.vectors; ++column) {
        Value &score = scores[row * hint.vectors + column];
        Value key = b.add(firstKey, shape.keys.positionOf(b, b.word(column)));
        IRMapping mapping = ofRow;
        mapping.map(s.keyAxis(), b.toIndex(b.clamp(key, end)));
        mapping.map(s.dot.getResult(0), score);
        score = s.score.clone(b, mapping);
        Value isSeen = b.below(key, end);
        for (const Slice &condition : llvm::concat<const Slice>(s.limits, s.masks))
          isSeen = b.both(isSeen, condition.clone(b, mapping));
        score = b.select(isSeen, score, hidden);
        peak = raise(peak, score);
      }
      share(peak, row);
    }
    return scores;
  }

  void weighInto(Value weights, Values scores) {
    auto below = [&](Value x, Value peak) -> Value {
      return b.create<math::ExpOp>(b.create<arith::SubFOp>(x, peak));
    };
    Values peak = b.read(peaks), total = b.read(totals), sum = b.read(sums);
    for (int64_t row = 0; row < hint.rows; ++row) {
      Value old = peak[row];
      for (Value other : gather(row))
        peak[row] = raise(peak[row], other);
      Value scale = below(old, peak[row]);
      total[row] = b.create<arith::MulFOp>(total[row], scale);
      for (Value &each : MutableArrayRef(sum).slice(row * hint.jam, hint.jam))
        each = b.create<arith::MulFOp>(each, scale);
      for (Value &score : MutableArrayRef(scores).slice(row * hint.vectors, hint.vectors))
        total[row] = add(total[row], score = below(score, peak[row]));
    }
    b.write(peaks, peak), b.write(totals, total), b.write(sums, sum);
    for (int64_t column = 0; column < hint.vectors; ++column) {
      Value line = b.toIndex(shape.keys.positionOf(b, b.word(column)));
      for (int64_t row = 0, run = shape.queries.run(); row < hint.rows; row += run) {
        Values lanes(llvm::map_range(llvm::seq(row, row + run), [&](int64_t each) {
          return scores[each * hint.vectors + column];
        }));
        store(pack(b, lanes), weights, Values{line, b.toIndex(rowOf(row))});
      }
    }
  }

  void finish() {
    inPatches([&] {
      for (auto [row, total] : llvm::enumerate(b.read(totals)))
        share(total, static_cast<int64_t>(row));
    });
    inPatches([&] {
      Values peak = b.read(peaks), sum = b.read(sums);
      for (int64_t row = 0; row < hint.rows; ++row) {
        b.when(b.below(b.add(firstQuery, rowOf(row)), b.word(queryCount)), [&] {
          Value total = b.zero(type);
          for (Value part : gather(row))
            total = add(total, part);
          IRMapping mapping = rowAt(rowOf(row));
          for (int64_t at = 0, run = shape.features.run(); at < hint.jam; at += run)
            forLanes(b, mapping, s.featureAxis,
                     b.add(firstFeature, shape.features.positionOf(b, b.word(at))),
                     ValueRange(sum).slice(row * hint.jam + at, run),
                     [&](Lanes &lanes, ValueRange values) {
                       lanes.copyAround(s.reduce, [&](int64_t lane, ValueRange) {
                         return Values{peak[row], total, values[lane]};
                       });
                     });
        });
      }
    });
  }

  WorkgroupBuilder &b;
  const AttentionAxes axes;
  AttentionShape shape;
  const sym::Expr queryCount;
  IRMapping batch;
  Value firstQuery, firstFeature;
  /// A value for each row and each invocation across it.
  Value byLane;
  WorkgroupBuilder::Registers peaks{}, totals{}, sums{};
};

} // namespace

bool canAttendInWorkgroups(const OnlineSoftmax &s, const Hint &hint) {
  constexpr int64_t mostSteps = 64;
  AttentionShape shape(hint);
  return shape.queries.width() && shape.keys.width() && hint.jam && hint.steps &&
         hint.steps <= mostSteps && shape.keys.width() % hint.steps == 0 &&
         s.elementType().isF32() && findSharableReduction(s.block);
}

int64_t sharedBytesOfAttention(const Hint &hint) {
  AttentionShape shape(hint);
  return Panel::bytesOf(shape.queries.width(), hint.steps + shape.keys.width()) +
         Panel::bytesOf(shape.keys.width(), hint.steps) +
         Panel::bytesOf(shape.features.width(), hint.steps) +
         4 * shape.queries.width() * hint.lanes;
}

Indicator suitsAttention(const OnlineSoftmax &s, const Hint &hint) {
  return sym::min(reaches(countGroups(s, hint), hint.tasks),
                  reaches(countPoints(s.block.getContext(), AttentionAxes(s).queries), hint.chunk));
}

void attendInWorkgroups(const OnlineSoftmax &s, const Hint &hint, Indicator taken) {
  WorkgroupBuilder b(s.block, hint.invocations);
  b.forEachGroup(countGroups(s, hint) * taken, "attention",
                 [&](Value group) { WorkgroupAttention(b, s, hint).emit(group); });
}

} // namespace rx::schedule
