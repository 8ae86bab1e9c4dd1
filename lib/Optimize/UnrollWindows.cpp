#include "lib/Optimize/GraphBuilder.h"
#include "lib/Optimize/Passes.h"
#include "lib/Optimize/StencilKernel.h"

namespace rx {
#define GEN_PASS_DEF_UNROLLWINDOWS
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

constexpr int64_t mostTapsInRow = 31;

Value unroll(ConvOp conv, SymbolTableCollection &symbols, FunctionAdder &adder) {
  ArrayRef<sym::Expr> shape = dimsOf(conv.getWeight());
  SmallVector<int64_t> taps = tapsOf(conv);
  if (!shape[0].isConstant(conv.getGroupsAttr().getInt()) || !shape[1].isConstant(1) ||
      taps.back() > mostTapsInRow)
    return {};
  GraphBuilder b(conv, symbols);
  sym::Expr count = sym::product(conv.getContext(), shape.drop_front(2));
  Value byTap = b.permute(b.reshape(conv.getWeight(), {shape[0], count}), {1, 0});

  StencilKernel k(b.getLoc());
  Value x = k.input(conv.getX()), weight = k.input(byTap), y = k.output(tensorType(conv));
  ValueRange at = k.enter(dimsOf(conv));
  auto add = [&](Value sum, ValueRange indices, Value isInside, Value tap) {
    Value pixel = k.readOrZero(x, indices, isInside);
    return k.addProduct(sum, pixel, k.create<tir::LoadOp>(weight, ValueRange{tap, at.back()}));
  };
  k.create<tir::StoreOp>(k.foldWindow(x, at, windowOf(conv), taps, k.real(0), add), y, at);
  return k.finish(b, b.getLoc(), adder, "depthwise").getResult(0);
}

/// Without dilation, the pixel nearest to one of the margin is in the window too.
Value unroll(MaxPoolOp pool, FunctionAdder &adder) {
  if (pool.getSize().back() > mostTapsInRow ||
      llvm::any_of(pool.getDilation(), [](int64_t step) { return step != 1; }))
    return {};
  StencilKernel k(originOf(pool.getLoc()));
  Value x = k.input(pool.getX()), y = k.output(tensorType(pool));
  ValueRange at = k.enter(dimsOf(pool));
  auto compare = [&](Value peak, ValueRange indices, Value, Value) -> Value {
    return k.create<arith::MaximumFOp>(k.create<tir::LoadOp>(x, indices), peak);
  };
  k.create<tir::StoreOp>(
      k.foldWindow(x, at, windowOf(pool), pool.getSize(), k.real(-INFINITY), compare), y, at);
  OpBuilder caller(pool);
  return k.finish(caller, pool.getLoc(), adder, "max_pool").getResult(0);
}

struct UnrollWindows : impl::UnrollWindowsBase<UnrollWindows> {
  void runOnOperation() override {
    rewriteWindows(getOperation(), [](Operation *op, auto &symbols, auto &adder) {
      auto conv = dyn_cast<ConvOp>(op);
      return conv ? unroll(conv, symbols, adder) : unroll(cast<MaxPoolOp>(op), adder);
    });
  }
};

} // namespace
} // namespace rx
