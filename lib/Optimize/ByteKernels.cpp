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
  Value lhs = k.create<arith::ExtUIOp>(k.getI32Type(), k.create<tir::LoadOp>(first, left));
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

Value convolveBytes(GraphBuilder &b, FunctionAdder &adder, ConvOp conv, Value padded,
                    Value weight) {
  Window window = windowOf(conv);
  // Schedules cut a sum into blocks along its first axis, which one tap would not allow.
  sym::Dims steps(dimsOf(weight).drop_front(2).drop_while([](auto n) { return n.isConstant(1); }));
  size_t single = window.strides.size() - steps.size();
  steps.push_back(dimsOf(weight)[1]);
  auto locate = [&](StencilKernel &k, ValueRange at, ValueRange step) {
    Values pixel(at), tap{at.back(), step.back()};
    pixel.back() = step.back();
    for (auto [axis, stride] : llvm::enumerate(window.strides)) {
      tap.push_back(axis < single ? k.index(0) : step[axis - single]);
      Value offset = k.affine(tap.back(), window.dilation[axis], k.index(0));
      pixel[axis + 1] = k.affine(at[axis + 1], stride, offset);
    }
    return std::pair(pixel, tap);
  };
  return sumProducts(b, adder, conv, padded, weight, steps, locate);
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
  auto branch = k.create<scf::IfOp>(k.getI8Type(), isInside, /*withElseRegion=*/true);
  k.create<tir::StoreOp>(branch.getResult(0), y, at);
  k.setInsertionPointToStart(branch.thenBlock());
  k.create<scf::YieldOp>(Value(k.create<tir::LoadOp>(x, source)));
  k.setInsertionPointToStart(branch.elseBlock());
  k.create<scf::YieldOp>(Value(k.create<tir::LoadOp>(margin, ValueRange())));
  return k.finish(b, b.getLoc(), adder, "pad").getResult(0);
}

} // namespace rx
