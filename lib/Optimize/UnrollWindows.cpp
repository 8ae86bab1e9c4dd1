#include "lib/Optimize/GraphRewriter.h"
#include "lib/Optimize/Passes.h"
#include "lib/Optimize/StencilKernel.h"

namespace rx {
#define GEN_PASS_DEF_UNROLLWINDOWS
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

constexpr int64_t mostTapsInRow = 31;
constexpr StringLiteral path = "unrolled windows";

Value unroll(GraphBuilder &b, FunctionAdder &adder, ConvOp conv) {
  ArrayRef<sym::Expr> shape = dimsOf(conv.getWeight());
  SmallVector<int64_t> taps = tapsOf(conv);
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

Value unroll(GraphBuilder &b, FunctionAdder &adder, MaxPoolOp pool) {
  StencilKernel k(b.getLoc());
  Value x = k.input(pool.getX()), y = k.output(tensorType(pool));
  ValueRange at = k.enter(dimsOf(pool));
  auto compare = [&](Value peak, ValueRange indices, Value, Value) -> Value {
    return k.create<arith::MaximumFOp>(k.create<tir::LoadOp>(x, indices), peak);
  };
  k.create<tir::StoreOp>(
      k.foldWindow(x, at, windowOf(pool), pool.getSize(), k.real(-INFINITY), compare), y, at);
  return k.finish(b, b.getLoc(), adder, "max_pool").getResult(0);
}

template <typename Op>
LogicalResult replaceByKernel(GraphRewriter &graph, PatternRewriter &rewriter, Op op, int64_t row) {
  if (row > mostTapsInRow)
    return miss(rewriter, op, path,
                "a row of its window has over " + Twine(mostTapsInRow) + " taps");
  if (failed(keepChecks(rewriter, op, graph.symbols)))
    return failure();
  GraphBuilder b(rewriter, op, graph.symbols, path);
  replaceResult(rewriter, op, unroll(b, graph.adder, op), path);
  return success();
}

struct UnrollDepthwise : GraphPattern<ConvOp> {
  using GraphPattern::GraphPattern;

  LogicalResult matchAndRewrite(ConvOp conv, PatternRewriter &rewriter) const override {
    ArrayRef<sym::Expr> shape = dimsOf(conv.getWeight());
    if (shape.empty() || !shape[0].isConstant(conv.getGroupsAttr().getInt()) ||
        !shape[1].isConstant(1))
      return rewriter.notifyMatchFailure(conv, "it is not depthwise");
    if (StringRef obstacle = findStencilObstacle(conv, graph.getConstness()); !obstacle.empty())
      return miss(rewriter, conv, path, obstacle);
    return replaceByKernel(graph, rewriter, conv, shape.back().getValue());
  }
};

struct UnrollMaxPool : GraphPattern<MaxPoolOp> {
  using GraphPattern::GraphPattern;

  LogicalResult matchAndRewrite(MaxPoolOp pool, PatternRewriter &rewriter) const override {
    if (StringRef obstacle = findStencilObstacle(pool); !obstacle.empty())
      return miss(rewriter, pool, path, obstacle);
    // Without dilation, the pixel nearest to one of the margin is in the window too.
    if (llvm::any_of(pool.getDilation(), [](int64_t step) { return step != 1; }))
      return miss(rewriter, pool, path, "it is dilated");
    return replaceByKernel(graph, rewriter, pool, pool.getSize().back());
  }
};

struct UnrollWindows : impl::UnrollWindowsBase<UnrollWindows> {
  void runOnOperation() override {
    GraphRewriter(getOperation()).apply<UnrollDepthwise, UnrollMaxPool>();
  }
};

} // namespace
} // namespace rx
