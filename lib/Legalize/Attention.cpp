// Attention as one reduction over the keys, in the form that OnlineSoftmax.h describes. It holds no
// scores, and fuses with what moves its operands and what follows it.
#include "lib/Legalize/Arithmetic.h"
#include "lib/Legalize/OperatorKernel.h"

namespace rx {
namespace {

using State = SmallVector<Value, 3>;

class AttentionWriter {
public:
  AttentionWriter(OperatorKernel &kernel, const relax::Attention &attention, bool inBFloat16)
      : k(kernel), a(attention), inBFloat16(inBFloat16), dtype(k.resultType.getElementType()),
        math(k, dtype) {}

  void write() {
    k.computeResult([&](ValueRange at) {
      // With a finite peak to start from, a hidden key has the weight zero rather than NaN.
      auto real = cast<FloatType>(math.type);
      Value lowest = k.create<arith::ConstantFloatOp>(
          APFloat::getLargest(real.getFloatSemantics(), /*Negative=*/true), real);
      Value zero = math.constant(0);
      auto reduce =
          k.create<tir::ReduceOp>(a.scores.back(), State{lowest, zero, zero}, /*merges=*/true);
      {
        OpBuilder::InsertionGuard guard(k);
        k.setInsertionPointToStart(reduce.getBody());
        Indices place(at.drop_back());
        place.push_back(reduce.getAxes().front());
        Value score = hide(scoreAt(place), place);
        yieldMerged(reduce.getCarried(),
                    State{score, nullptr, readKeyed(a.value, place, at.back())});
        k.setInsertionPointToStart(reduce.getMergeBody());
        ValueRange both = reduce.getMergeBody()->getArguments();
        yieldMerged(both.take_front(3), both.drop_front(3));
      }
      Value total = reduce.getResult(1), mean = math.divide(reduce.getResult(2), total);
      Value isEmpty;
      if (a.zeroesNaNRows)
        isEmpty = k.create<arith::CmpFOp>(arith::CmpFPredicate::UEQ, total, zero);
      else if (a.zeroesEmptyRows)
        isEmpty = math.equal(total, zero);
      else
        isEmpty = k.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, k.size(a.scores.back()),
                                                index(0));
      return math.to(k.createOrFold<arith::SelectOp>(isEmpty, zero, mean), dtype);
    });
  }

private:
  Value index(int64_t value) { return k.create<arith::ConstantIndexOp>(value); }

  Value asFactor(Value x) {
    return inBFloat16 ? math.from(math.to(x, k.getBF16Type()), k.getBF16Type()) : x;
  }

  /// An element of the key or the value, for the score at `place`.
  Value readKeyed(Value tensor, Indices place, Value last) {
    sym::Dims domain = a.scores;
    place.erase(place.end() - 2), domain.erase(domain.end() - 2);
    if (a.group > 1) {
      Value &head = place[place.size() - 2];
      head = k.create<arith::FloorDivSIOp>(head, index(a.group));
      domain[domain.size() - 2] = sym::floorDiv(domain[domain.size() - 2], a.group);
    }
    return read(tensor, place, domain, last);
  }

  Value read(Value tensor, ValueRange place, ArrayRef<sym::Expr> domain, Value last) {
    Indices indices = k.broadcastIndices(relax::dimsOf(tensor).drop_back(), place, domain);
    indices.push_back(last);
    return asFactor(math.from(k.load(k.input(tensor), indices), dtype));
  }

  Value scoreAt(const Indices &place) {
    sym::Expr width = relax::dimsOf(a.query).back();
    Value score = k.reduce(width, math.constant(0), [&](ValueRange step, Value sum) {
      Value query = read(a.query, ValueRange(place).drop_back(),
                         ArrayRef<sym::Expr>(a.scores).drop_back(), step.front());
      return math.add(sum, math.multiply(query, readKeyed(a.key, place, step.front())));
    });
    score = math.multiply(score, scaleFor(width));
    if (!a.softcap)
      return score;
    Value cap = math.constant(*a.softcap);
    return math.multiply(k.create<math::TanhOp>(math.divide(score, cap)), cap);
  }

  Value scaleFor(sym::Expr width) {
    width = sym::max(width, 1);
    if (a.scale || width.getConstant())
      return math.constant(a.scale ? *a.scale
                                   : 1 / std::sqrt(static_cast<double>(width.getValue())));
    OpBuilder::InsertionGuard guard(k);
    k.setInsertionPointToStart(&k.getKernel().front());
    Value count = k.create<arith::IndexCastOp>(k.getI64Type(), k.size(width));
    return k.create<math::RsqrtOp>(math.from(count, k.getI64Type()));
  }

  Value hide(Value score, ValueRange place) {
    Value hidden = math.limit(/*greatest=*/false);
    if (a.mask) {
      Type type = relax::tensorType(a.mask).getElementType();
      Value mask = k.readBroadcast(a.mask, place, a.scores);
      if (type.isInteger(1)) {
        score = math.select(mask, score, math.constant(a.maskValue));
      } else {
        mask = math.from(mask, type);
        Value isVisible = math.notEqual(mask, hidden);
        score = math.select(isVisible, math.add(score, mask), hidden);
      }
    }
    if (!a.causalOffset)
      return score;
    auto atMost = [&](Value x, Value y) {
      return k.create<arith::CmpIOp>(arith::CmpIPredicate::sle, x, y);
    };
    Value key = place.back(), query = place.drop_back().back();
    Value last = k.createOrFold<arith::AddIOp>(query, k.size(a.causalOffset));
    score = math.select(atMost(key, last), score, hidden);
    if (!a.windowSize)
      return score;
    Value first = k.create<arith::SubIOp>(last, k.size(a.windowSize - 1));
    return math.select(atMost(first, key), score, hidden);
  }

  /// A state is a peak, a total of weights and a weighted sum. A null total stands for one.
  void yieldMerged(ValueRange x, ValueRange y) {
    Value peak = math.maximum(x[0], y[0]);
    auto weigh = [&](Value own) -> Value {
      // The minimum changes nothing, but tells a vector form that it cannot overflow.
      Value power = math.subtract(own, peak);
      return k.create<math::ExpOp>(math.minimum(power, math.constant(0)));
    };
    Value left = weigh(x[0]), right = weigh(y[0]);
    Value total = y[1] ? math.multiply(right, y[1]) : right;
    Value sum = math.multiply(y[1] ? right : asFactor(right), y[2]);
    State next{peak, math.add(math.multiply(x[1], left), total),
               math.add(math.multiply(x[2], left), sum)};
    k.create<tir::YieldOp>(next);
  }

  OperatorKernel &k;
  const relax::Attention &a;
  bool inBFloat16;
  Type dtype;
  Arithmetic math;
};

} // namespace

void writeAttention(OperatorKernel &kernel, const relax::Attention &attention, bool inBFloat16) {
  AttentionWriter(kernel, attention, inBFloat16).write();
}

} // namespace rx
