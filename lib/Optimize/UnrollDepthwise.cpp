#include "lib/Optimize/GraphBuilder.h"
#include "lib/Optimize/Passes.h"
#include "lib/Optimize/StencilKernel.h"

namespace rx {
#define GEN_PASS_DEF_UNROLLDEPTHWISE
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

constexpr int64_t mostTaps = 81;

Value unroll(ConvOp conv, SymbolTableCollection &symbols, FunctionAdder &adder) {
  ArrayRef<sym::Expr> shape = dimsOf(conv.getWeight());
  auto taps = llvm::map_to_vector(shape.drop_front(2), [](sym::Expr n) { return n.getValue(); });
  sym::Expr count = sym::product(conv.getContext(), shape.drop_front(2));
  if (!shape[0].isConstant(conv.getGroupsAttr().getInt()) || !shape[1].isConstant(1) ||
      count.getValue() > mostTaps)
    return {};
  GraphBuilder b(conv, symbols);
  Value byTap = b.permute(b.reshape(conv.getWeight(), {shape[0], count}), {1, 0});

  StencilKernel k(b.getLoc());
  Value x = k.input(conv.getX()), weight = k.input(byTap), y = k.output(tensorType(conv));
  ValueRange at = k.enter(dimsOf(conv));
  Value sum;
  for (auto [tap, pixel] : llvm::enumerate(k.readWindow(x, at, windowOf(conv), taps)))
    sum = k.addProduct(sum, pixel,
                       k.create<tir::LoadOp>(weight, ValueRange{k.index(tap), at.back()}));
  k.create<tir::StoreOp>(sum ? sum : k.real(0), y, at);
  return k.finish(b, b.getLoc(), adder, "depthwise").getResult(0);
}

struct UnrollDepthwise : impl::UnrollDepthwiseBase<UnrollDepthwise> {
  void runOnOperation() override { rewriteConvolutions(getOperation(), unroll); }
};

} // namespace
} // namespace rx
