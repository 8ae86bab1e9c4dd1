// Convolution and pooling: a padded copy of the input, then one reduction over each window.
#include "lib/Legalize/Arithmetic.h"
#include "lib/Legalize/OperatorKernel.h"

namespace rx {
namespace {

using namespace relax;
using sym::Expr;

/// An operator's input with its margins filled in, so that no window needs a test.
class PaddedInput {
public:
  /// The copy, and what `fill` returns, are of `storedType`.
  PaddedInput(OperatorKernel &kernel, Arithmetic &math, Value x, const Window &window,
              Type storedType, function_ref<Value()> fill)
      : kernel(kernel), math(math), x(x), window(window), storedType(storedType) {
    if (llvm::any_of(window.padding, [](int64_t margin) { return margin != 0; }))
      padded = kernel.computeBuffer(window.paddedShape(dimsOf(x)), storedType,
                                    [&](ValueRange at) { return elementOrFill(at, fill); });
  }

  /// The element at `offsets` within the window of the result's element `at`.
  Value read(Indices at, ValueRange offsets) {
    for (auto [axis, offset] : llvm::enumerate(offsets)) {
      Value &index = at[window.firstSpatialAxis() + axis];
      Value start = scaled(index, window.strides[axis]);
      index = kernel.create<arith::AddIOp>(start, scaled(offset, window.dilation[axis]));
    }
    return math.from(padded ? kernel.load(padded, at) : element(at), storedType);
  }

private:
  Value constant(int64_t value) { return kernel.create<arith::ConstantIndexOp>(value); }

  Value scaled(Value index, int64_t factor) {
    return factor == 1 ? index : kernel.create<arith::MulIOp>(index, constant(factor));
  }

  Value element(ValueRange at) {
    return math.convert(kernel.read(x, at), tensorType(x).getElementType(), storedType);
  }

  Value elementOrFill(Indices at, function_ref<Value()> fill) {
    Value inside;
    auto require = [&](arith::CmpIPredicate predicate, Value lhs, Value rhs) {
      Value holds = kernel.create<arith::CmpIOp>(predicate, lhs, rhs);
      inside = inside ? kernel.create<arith::AndIOp>(inside, holds) : holds;
    };
    for (size_t axis = 0; axis < window.strides.size(); ++axis) {
      size_t position = window.firstSpatialAxis() + axis;
      if (int64_t before = window.padding[axis]) {
        at[position] = kernel.create<arith::SubIOp>(at[position], constant(before));
        require(arith::CmpIPredicate::sge, at[position], constant(0));
      }
      if (window.padding[axis + window.strides.size()])
        require(arith::CmpIPredicate::slt, at[position], kernel.size(dimsOf(x)[position]));
    }
    auto branch =
        kernel.create<scf::IfOp>(tir::computeType(storedType), inside, /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(kernel);
    kernel.setInsertionPointToStart(branch.thenBlock());
    kernel.create<scf::YieldOp>(element(at));
    kernel.setInsertionPointToStart(branch.elseBlock());
    kernel.create<scf::YieldOp>(fill());
    return branch.getResult(0);
  }

  OperatorKernel &kernel;
  Arithmetic &math;
  Value x, padded;
  const Window &window;
  Type storedType;
};

/// The input channel that the output channel `filter` reads as its `channel`th.
Value inputChannel(OperatorKernel &kernel, ConvOp op, Value filter, Value channel) {
  int64_t groups = op.getGroupsAttr().getInt();
  ArrayRef<Expr> weight = dimsOf(op.getWeight());
  if (groups == 1)
    return channel;
  Expr filters = sym::floorDiv(weight[0], groups);
  Value group = filters.isConstant(1)
                    ? filter
                    : kernel.create<arith::FloorDivSIOp>(filter, kernel.size(sym::max(filters, 1)));
  if (weight[1].isConstant(1))
    return group;
  return kernel.create<arith::AddIOp>(kernel.create<arith::MulIOp>(group, kernel.size(weight[1])),
                                      channel);
}

template <typename Op>
void writePool(OperatorKernel &kernel, Op op) {
  constexpr bool isMax = std::is_same_v<Op, MaxPoolOp>;
  Window window = windowOf(op);
  Type dtype = kernel.resultType.getElementType();
  Arithmetic math(kernel, dtype);
  auto identity = [&] { return isMax ? math.limit(false) : math.constant(0); };
  PaddedInput input(kernel, math, op.getX(), window, math.type, identity);
  sym::Dims sizes(
      llvm::map_range(op.getSize(), [&](int64_t n) { return Expr::constant(op.getContext(), n); }));
  kernel.computeResult([&](ValueRange at) {
    auto step = [&](ValueRange offsets, Value accumulated) {
      Value x = input.read(at, offsets);
      return isMax ? math.maximum(accumulated, x) : math.add(accumulated, x);
    };
    return math.to(kernel.reduce(sizes, identity(), step), dtype);
  });
}

} // namespace

void writeKernel(OperatorKernel &kernel, ConvOp op) {
  Window window = windowOf(op);
  Type dtype = op.getX().getType().getElementType(), outType = kernel.resultType.getElementType();
  Arithmetic math = Arithmetic::forProducts(kernel, dtype, outType);
  // Factors that are narrower than the result stay so, for a processor's dot products.
  Type stored = dtype == outType ? math.type : dtype;
  PaddedInput input(kernel, math, op.getX(), window, stored, [&] {
    return kernel.create<arith::ConstantOp>(kernel.getZeroAttr(tir::computeType(stored)));
  });
  kernel.computeResult([&](ValueRange at) {
    Value filter = at[window.channelAxis()];
    // The innermost axis of the sum is the one along which the image is consecutive.
    sym::Dims domain(dimsOf(op.getWeight()).drop_front());
    std::rotate(domain.begin(), domain.begin() + window.channelsLast, domain.end());
    // Schedules cut a sum into blocks along its first axis, which one tap would not allow.
    size_t single = 0;
    while (single + 1 < domain.size() && domain[single].isConstant(1))
      ++single;
    domain.erase(domain.begin(), domain.begin() + single);
    auto step = [&](ValueRange axes, Value accumulated) {
      Indices source(at), tap{filter}, point(single, kernel.create<arith::ConstantIndexOp>(0));
      llvm::append_range(point, axes);
      std::rotate(point.rbegin(), point.rbegin() + window.channelsLast, point.rend());
      source[window.channelAxis()] = inputChannel(kernel, op, filter, point.front());
      llvm::append_range(tap, point);
      Value x = input.read(source, ArrayRef(point).drop_front());
      Value weight = math.from(kernel.read(op.getWeight(), tap), dtype);
      return math.add(accumulated, math.multiply(x, weight));
    };
    return math.to(kernel.reduce(domain, math.constant(0), step), outType);
  });
}

void writeKernel(OperatorKernel &kernel, MaxPoolOp op) { writePool(kernel, op); }
void writeKernel(OperatorKernel &kernel, SumPoolOp op) { writePool(kernel, op); }

} // namespace rx
