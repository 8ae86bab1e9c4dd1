#include "lib/Optimize/ByteKernels.h"

#include "lib/Optimize/StencilKernel.h"

namespace rx {

using namespace relax;
using Values = SmallVector<Value>;

/// `locate` gets the axes of the result and of the sum, and returns the indices of both factors.
static Value sumProducts(
    GraphBuilder &b, FunctionAdder &adder, Operation *op, Value x, Value weight,
    ArrayRef<sym::Expr> steps,
    function_ref<std::pair<Values, Values>(StencilKernel &, ValueRange, ValueRange)> locate) {
  StencilKernel k(b.getLoc());
  relax::TensorType type = tensorType(op->getResult(0));
  Value first = k.input(x), second = k.input(weight), y = k.output(type);
  ValueRange at = k.enter(type.getShape());
  Value nothing = k.create<arith::ConstantIntOp>(0, 32);
  auto total = k.create<tir::ReduceOp>(steps, nothing);
  k.create<tir::StoreOp>(total.getResult(0), y, at);
  k.setInsertionPointToStart(total.getBody());
  auto [left, right] = locate(k, at, total.getAxes());
  Value lhs = k.create<tir::LoadOp>(first, left);
  lhs = dtypeOf(x).isUnsignedInteger() ? Value(k.create<arith::ExtUIOp>(k.getI32Type(), lhs))
                                       : k.create<arith::ExtSIOp>(k.getI32Type(), lhs);
  Value rhs = k.create<arith::ExtSIOp>(k.getI32Type(), k.create<tir::LoadOp>(second, right));
  Value next = k.create<arith::AddIOp>(total.getCarried()[0], k.create<arith::MulIOp>(lhs, rhs));
  k.create<tir::YieldOp>(next);
  return k.finish(b, b.getLoc(), adder, op->getName().stripDialect()).getResult(0);
}

Value multiplyBytes(GraphBuilder &b, FunctionAdder &adder, MatmulOp matmul, Value x, Value weight) {
  auto locate = [](StencilKernel &, ValueRange at, ValueRange step) {
    Values row(at);
    row.back() = step[0];
    return std::pair(row, Values{step[0], at.back()});
  };
  return sumProducts(b, adder, matmul, x, weight, dimsOf(weight).take_front(), locate);
}

bool joinsTaps(ConvOp conv) {
  return conv.getGroups() == 1 && conv.getDilation().back() == 1 &&
         dimsOf(conv.getWeight()).back().getConstant() > 1;
}

/// `[..., width, channels]` as `[..., width * channels]`.
static Value joinLastAxes(GraphBuilder &b, Value tensor) {
  sym::Dims shape(dimsOf(tensor).drop_back());
  shape.back() = shape.back() * dimsOf(tensor).back();
  return b.reshape(tensor, shape);
}

Value convolveBytes(GraphBuilder &b, FunctionAdder &adder, ConvOp conv, Value image, Value fill,
                    Value weight) {
  Window window = windowOf(conv);
  SmallVector<int64_t> taps = tapsOf(conv), padding(window.padding), axes{0};
  int64_t channels = dimsOf(weight)[1].getValue(), rank = rankOf(weight);
  llvm::append_range(axes, llvm::seq<int64_t>(2, rank));
  axes.push_back(1);
  weight = b.permute(weight, axes);

  bool joins = joinsTaps(conv);
  // Taps of zero complete a run's last four bytes.
  SmallVector<int64_t> extraTaps(padding.size()), ones(taps.size(), 1);
  while (joins && (taps.back() + extraTaps.back()) * channels % 4)
    ++extraTaps.back(), ++padding.back();
  image = padImage(b, adder, image, {window.strides, padding, window.dilation, true}, fill);
  if (extraTaps.back())
    weight =
        padImage(b, adder, weight, {ones, extraTaps, ones, true}, b.scalar(b.getI8IntegerAttr(0)));
  if (joins)
    image = joinLastAxes(b, image), weight = joinLastAxes(b, weight);

  // Schedules cut a sum into blocks along its first axis, which one tap would not allow.
  ArrayRef<sym::Expr> all = dimsOf(weight).drop_front();
  size_t single = all.drop_back().take_while([](sym::Expr n) { return n.isConstant(1); }).size();
  auto locate = [&](StencilKernel &k, ValueRange at, ValueRange step) {
    Values pixel{at.front()}, tap{at.back()};
    tap.append(single, k.index(0));
    llvm::append_range(tap, step);
    for (auto [axis, stride] : llvm::enumerate(window.strides)) {
      Value offset = k.affine(tap[axis + 1], window.dilation[axis], k.index(0));
      bool isRun = joins && axis + 1 == taps.size();
      pixel.push_back(k.affine(at[axis + 1], isRun ? stride * channels : stride, offset));
    }
    if (!joins)
      pixel.push_back(step.back());
    return std::pair(pixel, tap);
  };
  return sumProducts(b, adder, conv, image, weight, all.drop_front(single), locate);
}

Value padImage(GraphBuilder &b, FunctionAdder &adder, Value image, const Window &window,
               Value fill) {
  sym::Dims shape = window.paddedShape(dimsOf(image));
  if (ArrayRef<sym::Expr>(shape) == dimsOf(image))
    return image;
  StencilKernel k(b.getLoc());
  Value x = k.input(image), margin = k.input(fill);
  Value y = k.output(cast<relax::TensorType>(tensorType(image).withDims(shape)));
  ValueRange at = k.enter(shape);
  Values source(at);
  Value isInside = k.create<arith::ConstantIntOp>(1, 1);
  for (size_t axis = 0; axis < window.strides.size(); ++axis) {
    Value index = source[axis + 1] = k.affine(at[axis + 1], 1, k.index(-window.padding[axis]));
    Value size = k.create<tir::DimOp>(dimsOf(image)[axis + 1]);
    isInside = k.createOrFold<arith::AndIOp>(
        k.create<arith::CmpIOp>(arith::CmpIPredicate::ult, index, size), isInside);
  }
  auto branch =
      k.create<scf::IfOp>(tir::computeType(dtypeOf(image)), isInside, /*withElseRegion=*/true);
  k.create<tir::StoreOp>(branch.getResult(0), y, at);
  k.setInsertionPointToStart(branch.thenBlock());
  k.create<scf::YieldOp>(Value(k.create<tir::LoadOp>(x, source)));
  k.setInsertionPointToStart(branch.elseBlock());
  k.create<scf::YieldOp>(Value(k.create<tir::LoadOp>(margin, ValueRange())));
  return k.finish(b, b.getLoc(), adder, "pad").getResult(0);
}

} // namespace rx
