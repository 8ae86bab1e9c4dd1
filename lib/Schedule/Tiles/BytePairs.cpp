#include "lib/Schedule/Tiles/BytePairs.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rx::schedule {

/// No weight is further than 128 from zero, and no other byte exceeds 255.
constexpr int64_t mostInRow = 256, mostOfOneSign = 128;
constexpr int64_t stepsInWord = 64, evenBits = 0x5555555555555555, scannedSteps = 8;

static int64_t lanesOf(Value vector) { return cast<VectorType>(vector.getType()).getNumElements(); }

/// The type of the 16-bit sums of a vector of bytes.
static VectorType halvesOf(Value bytes) {
  return VectorType::get(lanesOf(bytes) / 2, IntegerType::get(bytes.getContext(), 16));
}

static Value filled(LoopBuilder &b, Type type, int64_t value) {
  auto vector = cast<VectorType>(type);
  return b.splat(b.integer(vector.getElementType(), value), vector.getNumElements());
}

BytePairs::BytePairs(LoopBuilder &builder, int64_t tiles, ArrayRef<sym::Expr> extents)
    : b(builder) {
  sym::Dims shape(extents);
  shape.back() = sym::ceilDiv(shape.back(), stepsInWord);
  crowdedWeights = b.allocate(shape, b.getI64Type());
  largeWeights = b.allocate(shape, b.getI64Type());
  shape.push_back(b.expr(tiles));
  crowdedRows = b.allocate(shape, b.getI64Type());
}

Values BytePairs::foldWords(Run run, ValueRange inits, WordBody body) {
  Value most = b.index(stepsInWord);
  return b.fold(b.ceilDiv(run.steps, most), inits, [&](Value index, ValueRange carried) {
    Value first = b.mul(index, most);
    Values at(run.at);
    at.push_back(index);
    return body(first, b.min(b.sub(run.steps, first), most), at, carried);
  });
}

Value BytePairs::firstBits(Value count) {
  Value others = b.convertInteger(b.sub(b.index(stepsInWord), count), b.getI64Type());
  return b.create<arith::ShRUIOp>(word(-1), others);
}

Value BytePairs::countBits(Value bits) {
  return b.convertInteger(b.create<math::CtPopOp>(bits), b.getIndexType());
}

Value BytePairs::flip(Value bits, Value others, Value place) {
  Value shifted = b.create<arith::ShLIOp>(others, b.convertInteger(place, b.getI64Type()));
  return b.create<arith::XOrIOp>(bits, shifted);
}

Value BytePairs::scan(Run run, Rows rows, Value looks) {
  auto findSmall = [&](Value first) {
    Value most;
    for (int64_t row = 0; row < rows.count; ++row) {
      Value bytes = rows.read(row, first, scannedSteps);
      VectorType halves = halvesOf(bytes);
      Value own = b.create<tir::DotOp>(halves, b.zero(halves), bytes, filled(b, bytes.getType(), 1),
                                       true, false);
      auto partners = llvm::map_to_vector(llvm::seq(lanesOf(own)), [](int64_t i) { return i ^ 2; });
      own = b.add(own, b.create<vector::ShuffleOp>(own, own, partners));
      most = most ? b.max(most, own) : own;
    }
    Value large = b.less(filled(b, most.getType(), mostInRow), most);
    auto steps = VectorType::get(scannedSteps, b.getI32Type());
    large = b.create<vector::BitCastOp>(steps, b.create<arith::ExtSIOp>(most.getType(), large));
    Value small = b.create<vector::BitCastOp>(
        VectorType::get(1, b.getI8Type()),
        b.create<arith::CmpIOp>(arith::CmpIPredicate::eq, large, b.zero(steps)));
    return b.create<arith::ExtUIOp>(b.getI64Type(), b.create<vector::ExtractOp>(small, 0));
  };
  auto scanWord = [&](Value first, Value count, Values at, ValueRange before) {
    Value vectors = b.select(looks, b.div(count, b.index(scannedSteps)), b.index(0));
    Values crowded = b.fold(vectors, firstBits(count), [&](Value index, ValueRange bits) {
      Value place = b.mul(index, scannedSteps);
      return Values{flip(bits.front(), findSmall(b.add(first, place)), place)};
    });
    at.push_back(rows.tile);
    b.create<tir::StoreOp>(crowded.front(), crowdedRows, at);
    return Values{b.add(before.front(), countBits(crowded.front()))};
  };
  return foldWords(run, b.index(0), scanWord).front();
}

BytePairs::Totals BytePairs::addUp(ValueRange weights) {
  VectorType halves = halvesOf(weights.front());
  Value ones = filled(b, weights.front().getType(), 1), none = b.zero(halves);
  Totals totals;
  for (Value bytes : weights) {
    totals.plain.push_back(b.create<tir::DotOp>(halves, none, ones, bytes, true, false));
    totals.magnitudes.push_back(
        b.create<tir::DotOp>(halves, none, b.create<math::AbsIOp>(bytes), ones, true, false));
  }
  return totals;
}

/// The weights of the commoner sign make up half of `magnitudes + |plain|`.
Value BytePairs::areLarge(const Totals &totals) {
  Value most;
  for (auto [plain, magnitude] : llvm::zip(totals.plain, totals.magnitudes)) {
    Value own = b.add(magnitude, b.create<math::AbsIOp>(plain));
    most = most ? b.max(most, own) : own;
  }
  return b.create<vector::ReductionOp>(vector::CombiningKind::OR,
                                       b.less(filled(b, most.getType(), 2 * mostOfOneSign), most));
}

void BytePairs::scan(Run run, Weights weights, Value looks) {
  foldWords(run, {}, [&](Value first, Value count, const Values &at, ValueRange) {
    auto scanCouple = [&](Value index, ValueRange bits) {
      Value place = b.mul(index, 2), step = b.add(first, place);
      Totals one = addUp(weights(step)), other = addUp(weights(b.add(step, 1))), both;
      for (size_t vector = 0; vector < one.plain.size(); ++vector) {
        both.plain.push_back(b.add(one.plain[vector], other.plain[vector]));
        both.magnitudes.push_back(b.add(one.magnitudes[vector], other.magnitudes[vector]));
      }
      auto scanEach = [&] {
        Value small = b.add(b.select(areLarge(one), word(0), word(1)),
                            b.select(areLarge(other), word(0), word(2)));
        return Values{bits[0], flip(bits[1], small, place)};
      };
      return b.choose(areLarge(both), bits.getTypes(), scanEach,
                      [&] { return Values{flip(bits[0], word(3), place), bits[1]}; });
    };
    Value couples = b.select(looks, b.div(count, b.index(2)), b.index(0));
    Values bits = b.fold(couples, Values(2, firstBits(count)), scanCouple);
    b.create<tir::StoreOp>(bits[0], crowdedWeights, at);
    b.create<tir::StoreOp>(bits[1], largeWeights, at);
    return Values();
  });
}

Values BytePairs::addPairs(Values sums, ValueRange steps, Weights weights, Rows rows) {
  auto allWeights = llvm::map_to_vector(steps, weights);
  size_t width = allWeights.front().size();
  VectorType halves = halvesOf(allWeights.front().front());
  for (int64_t row = 0; row < rows.count; ++row) {
    Values parts(width, b.zero(halves));
    for (auto [vectors, step] : llvm::zip(allWeights, steps)) {
      Value spread = b.repeat(rows.read(row, step, 1), lanesOf(sums.front()));
      for (auto [part, vector] : llvm::zip(parts, vectors))
        part = b.create<tir::DotOp>(halves, part, spread, vector, true, false);
    }
    for (auto [sum, part] : llvm::zip(MutableArrayRef(sums).slice(row * width, width), parts))
      sum = b.create<tir::DotOp>(sum.getType(), sum, part, filled(b, halves, 1), false, false);
  }
  return sums;
}

Values BytePairs::addWidened(Values sums, ValueRange weights, Value row) {
  VectorType halves = halvesOf(weights.front());
  Value eight = filled(b, halves, 8);
  Value x = b.create<vector::BitCastOp>(halves, b.repeat(row, lanesOf(sums.front())));
  Value low = b.both(x, filled(b, halves, 255)), high = b.create<arith::ShRUIOp>(x, eight);
  for (auto [sum, bytes] : llvm::zip(sums, weights)) {
    Value both = b.create<vector::BitCastOp>(halves, bytes);
    for (auto [own, w] :
         {std::pair<Value, Value>(low, b.create<arith::ShLIOp>(both, eight)), {high, both}})
      sum = b.create<tir::DotOp>(sum.getType(), sum, own, b.create<arith::ShRSIOp>(w, eight), false,
                                 false);
  }
  return sums;
}

Values BytePairs::accumulate(Run run, Values sums, Weights weights, Rows rows, Progress progress) {
  auto takeWord = [&](Value first, Value count, Values at, ValueRange before) {
    Value large = b.create<tir::LoadOp>(largeWeights, at);
    Value crowded = b.create<tir::LoadOp>(crowdedWeights, at), done = first;
    at.push_back(rows.tile);
    crowded = b.both(crowded, b.create<tir::LoadOp>(crowdedRows, at));
    large = b.both(large, crowded);

    Values totals(before);
    auto forEachBit = [&](Value bits, int64_t steps, function_ref<Values(Values, Value)> add) {
      Value length = countBits(bits);
      totals.push_back(bits);
      totals = b.fold(length, totals, [&](Value index, ValueRange carried) {
        progress(b.add(done, b.mul(index, steps)), steps);
        Value left = carried.back(), place = b.create<math::CountTrailingZerosOp>(left);
        Values next =
            add(carried.drop_back(), b.add(first, b.convertInteger(place, b.getIndexType())));
        next.push_back(b.both(left, b.sub(left, word(1))));
        return next;
      });
      totals.pop_back();
      done = b.add(done, b.mul(length, steps));
    };
    Value shared = b.create<arith::XOrIOp>(firstBits(count), crowded);
    forEachBit(b.both(shared, word(evenBits)), 2, [&](const Values &own, Value step) {
      return addPairs(own, {step, b.add(step, 1)}, weights, rows);
    });
    forEachBit(b.create<arith::XOrIOp>(crowded, large), 1,
               [&](const Values &own, Value step) { return addPairs(own, step, weights, rows); });
    forEachBit(large, 1, [&](const Values &own, Value step) {
      Values vectors = weights(step), next;
      for (int64_t row = 0; row < rows.count; ++row)
        next.append(addWidened(ValueRange(own).slice(next.size(), vectors.size()), vectors,
                               rows.read(row, step, 1)));
      return next;
    });
    return totals;
  };
  return foldWords(run, sums, takeWord);
}

} // namespace rx::schedule
