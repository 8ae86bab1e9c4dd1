// Operators that combine elements along axes: reductions, normalisations and matmul.
#include "lib/Legalize/Arithmetic.h"
#include "lib/Legalize/OperatorKernel.h"

namespace rx {
namespace {

using namespace relax;

/// A tensor seen as rows: some of its axes run within a row, and the others pick the row.
class Rows {
public:
  /// Computes in `wideType`, or else in the tensor's own element type.
  Rows(OperatorKernel &kernel, Value tensor, llvm::BitVector within, Type wideType = {})
      : kernel(kernel), tensor(tensor), dtype(tensorType(tensor).getElementType()),
        math(kernel, wideType ? wideType : dtype), within(std::move(within)) {
    for (auto [axis, size] : llvm::enumerate(dimsOf(tensor)))
      (this->within[axis] ? rowShape : rowCount).push_back(size);
  }

  Value read(ValueRange at) { return math.from(kernel.read(tensor, at), dtype); }

  /// The row that the element `at` is in.
  Indices rowOf(ValueRange at) {
    Indices row;
    for (auto [axis, index] : llvm::enumerate(at))
      if (!within[axis])
        row.push_back(index);
    return row;
  }

  /// Combines `term` of each element of `row`.
  Value fold(ValueRange row, Value initial, Value (Arithmetic::*combine)(Value, Value),
             OperatorKernel::Element term) {
    return kernel.reduce(rowShape, initial, [&](ValueRange inner, Value accumulated) {
      Indices at;
      auto nextInner = inner.begin(), nextOuter = row.begin();
      for (size_t axis = 0; axis < within.size(); ++axis)
        at.push_back(within[axis] ? *nextInner++ : *nextOuter++);
      return (math.*combine)(accumulated, term(at));
    });
  }

  Value sum(ValueRange row, OperatorKernel::Element term) {
    return fold(row, math.constant(0), &Arithmetic::add, term);
  }

  Value mean(ValueRange row, OperatorKernel::Element term) {
    Value total = sum(row, term);
    Type i64 = kernel.getI64Type();
    Value count = kernel.createOrFold<arith::IndexCastOp>(
        i64, kernel.size(sym::product(kernel.getContext(), rowShape)));
    return math.divide(total, math.from(count, i64));
  }

  /// A stage with one value for each row.
  Value perRow(OperatorKernel::Element element) {
    return kernel.computeBuffer(rowCount, math.type, element);
  }

  OperatorKernel &kernel;
  Value tensor;
  Type dtype;
  Arithmetic math;

private:
  llvm::BitVector within;
  sym::Dims rowShape, rowCount;
};

template <typename Op>
void writePlainReduction(OperatorKernel &kernel, Op op) {
  // The sum of narrow integers may wrap where their mean would not.
  constexpr bool isMean = std::is_same_v<Op, MeanOp>;
  relax::TensorType x = op.getX().getType();
  bool widens = isMean && isa<IntegerType>(x.getElementType()) && !x.getElementType().isInteger(64);
  Rows rows(kernel, op.getX(), axisMask(op.getAxis(), x.getRank()),
            widens ? kernel.getI64Type() : Type());
  auto element = [&](ValueRange at) { return rows.read(at); };
  kernel.computeResult([&](ValueRange at) {
    Indices row = op.getKeepdims() ? rows.rowOf(at) : Indices(at);
    Arithmetic &math = rows.math;
    Value value;
    if constexpr (isMean)
      value = rows.mean(row, element);
    else if constexpr (std::is_same_v<Op, SumOp>)
      value = rows.sum(row, element);
    else if constexpr (std::is_same_v<Op, ProdOp>)
      value = rows.fold(row, math.constant(1), &Arithmetic::multiply, element);
    else if constexpr (std::is_same_v<Op, MaxOp>)
      value = rows.fold(row, math.limit(false), &Arithmetic::maximum, element);
    else
      value = rows.fold(row, math.limit(true), &Arithmetic::minimum, element);
    return math.to(value, rows.dtype);
  });
}

void writeSoftmax(OperatorKernel &kernel, Value x, int64_t axis, bool logarithmic) {
  Rows rows(kernel, x, axisMask(ArrayRef(axis), tensorType(x).getRank()));
  Arithmetic &math = rows.math;
  Value peaks = rows.perRow([&](ValueRange row) {
    return rows.fold(row, math.limit(false), &Arithmetic::maximum,
                     [&](ValueRange at) { return rows.read(at); });
  });
  auto shifted = [&](ValueRange at) {
    Value element = rows.read(at);
    return math.subtract(element, kernel.load(peaks, rows.rowOf(at)));
  };
  auto exponential = [&](ValueRange at) -> Value {
    // The minimum changes nothing, but tells a vector form that it cannot overflow.
    return kernel.create<math::ExpOp>(math.minimum(shifted(at), math.constant(0)));
  };
  if (logarithmic) {
    Value logs = rows.perRow([&](ValueRange row) -> Value {
      return kernel.create<math::LogOp>(rows.sum(row, exponential));
    });
    return kernel.computeResult([&](ValueRange at) {
      Value element = shifted(at);
      return math.to(math.subtract(element, kernel.load(logs, rows.rowOf(at))), rows.dtype);
    });
  }
  Value terms = kernel.computeBuffer(dimsOf(x), math.type, exponential);
  Value scales = rows.perRow([&](ValueRange row) {
    Value total = rows.sum(row, [&](ValueRange at) { return kernel.load(terms, at); });
    return math.divide(math.constant(1), total);
  });
  kernel.computeResult([&](ValueRange at) {
    Value term = kernel.load(terms, at);
    return math.to(math.multiply(term, kernel.load(scales, rows.rowOf(at))), rows.dtype);
  });
}

} // namespace

void writeKernel(OperatorKernel &kernel, SumOp op) { writePlainReduction(kernel, op); }
void writeKernel(OperatorKernel &kernel, ProdOp op) { writePlainReduction(kernel, op); }
void writeKernel(OperatorKernel &kernel, MeanOp op) { writePlainReduction(kernel, op); }
void writeKernel(OperatorKernel &kernel, MaxOp op) { writePlainReduction(kernel, op); }
void writeKernel(OperatorKernel &kernel, MinOp op) { writePlainReduction(kernel, op); }

void writeKernel(OperatorKernel &kernel, SoftmaxOp op) {
  writeSoftmax(kernel, op.getX(), op.getAxisAttr().getInt(), /*logarithmic=*/false);
}

void writeKernel(OperatorKernel &kernel, LogSoftmaxOp op) {
  writeSoftmax(kernel, op.getX(), op.getAxisAttr().getInt(), /*logarithmic=*/true);
}

void writeKernel(OperatorKernel &kernel, LayerNormOp op) {
  int64_t rank = op.getX().getType().getRank();
  Rows rows(kernel, op.getX(), axisMask(op.getAxes(), rank));
  Arithmetic &math = rows.math;
  Value means = rows.perRow(
      [&](ValueRange row) { return rows.mean(row, [&](ValueRange at) { return rows.read(at); }); });
  auto centred = [&](ValueRange at) {
    Value element = rows.read(at);
    return math.subtract(element, kernel.load(means, rows.rowOf(at)));
  };
  // Two passes, because the mean of squares loses the variance of data with a large mean.
  Value scales = rows.perRow([&](ValueRange row) -> Value {
    Value variance = rows.mean(row, [&](ValueRange at) {
      Value deviation = centred(at);
      return math.multiply(deviation, deviation);
    });
    return kernel.create<math::RsqrtOp>(
        math.add(variance, math.constant(op.getEpsilon().convertToDouble())));
  });
  kernel.computeResult([&](ValueRange at) {
    Indices inRow;
    for (int64_t axis : op.getAxes())
      inRow.push_back(at[normalizeAxis(axis, rank)]);
    Value value = centred(at);
    value = math.multiply(value, kernel.load(scales, rows.rowOf(at)));
    value = math.multiply(value, math.from(kernel.read(op.getGamma(), inRow), rows.dtype));
    value = math.add(value, math.from(kernel.read(op.getBeta(), inRow), rows.dtype));
    return math.to(value, rows.dtype);
  });
}

void writeKernel(OperatorKernel &kernel, MatmulOp op) {
  Type dtype = op.getLhs().getType().getElementType(), outType = kernel.resultType.getElementType();
  Arithmetic math = Arithmetic::forProducts(kernel, dtype, outType);
  ArrayRef<sym::Expr> a = dimsOf(op.getLhs()), b = dimsOf(op.getRhs());
  bool hasRows = a.size() > 1, hasColumns = b.size() > 1;
  ArrayRef<sym::Expr> batch = kernel.resultType.getShape().drop_back(hasRows + hasColumns);

  kernel.computeResult([&](ValueRange at) {
    ValueRange entry = at.take_front(batch.size());
    Indices left = kernel.broadcastIndices(a.drop_back(1 + hasRows), entry, batch);
    Indices right = kernel.broadcastIndices(b.drop_back(1 + hasColumns), entry, batch);
    Value total = kernel.reduce(a.back(), math.constant(0), [&](ValueRange k, Value accumulated) {
      if (hasRows)
        left.push_back(at[batch.size()]);
      left.push_back(k[0]);
      right.push_back(k[0]);
      if (hasColumns)
        right.push_back(at.back());
      Value x = math.from(kernel.read(op.getLhs(), left), dtype);
      Value y = math.from(kernel.read(op.getRhs(), right), dtype);
      return math.add(accumulated, math.multiply(x, y));
    });
    return math.to(total, outType);
  });
}

} // namespace rx
