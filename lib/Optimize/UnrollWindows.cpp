#include "lib/Optimize/GraphRewriter.h"
#include "lib/Optimize/Passes.h"
#include "lib/Optimize/StencilKernel.h"

namespace rx {
#define GEN_PASS_DEF_UNROLLWINDOWS
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

constexpr int64_t mostTapsInRow = 31;
/// Of storing a result and reading it again, in taps.
constexpr double costOfPass = 5;
constexpr StringLiteral path = "unrolled windows";

/// In round `r`, the filter `f` takes channel `(f + r) % members` of its group. So each round reads
/// a permutation of neighbouring channels.
Value unroll(GraphBuilder &b, FunctionAdder &adder, ConvOp conv) {
  ArrayRef<sym::Expr> shape = dimsOf(conv.getWeight());
  SmallVector<int64_t> taps = tapsOf(conv);
  int64_t members = shape[1].getValue(), filters = shape[0].getValue() / conv.getGroups();
  sym::Expr count = sym::product(conv.getContext(), shape.drop_front(2));
  auto memberFor = [&](StencilKernel &k, Value filter, Value round) -> Value {
    return k.createOrFold<arith::RemUIOp>(k.affine(filter, 1, round), k.index(members));
  };

  StencilKernel ordering(b.getLoc());
  Value given = ordering.input(b.reshape(conv.getWeight(), {shape[0], shape[1], count}));
  sym::Dims rounds{shape[1], count, shape[0]};
  Value ordered =
      ordering.output(cast<relax::TensorType>(tensorType(conv.getWeight()).withDims(rounds)));
  ValueRange at = ordering.enter(rounds);
  Value element = ordering.create<tir::LoadOp>(
      given, ValueRange{at[2], memberFor(ordering, at[2], at[0]), at[1]});
  ordering.create<tir::StoreOp>(element, ordered, at);
  Value byTap = ordering.finish(b, b.getLoc(), adder, "order_taps").getResult(0);

  StencilKernel k(b.getLoc());
  Value x = k.input(conv.getX()), weight = k.input(byTap), y = k.output(tensorType(conv));
  at = k.enter(dimsOf(conv));
  Value total = k.real(0), group = k.createOrFold<arith::DivUIOp>(at.back(), k.index(filters));
  for (int64_t index = 0; index < members; ++index) {
    Value round = k.index(index);
    SmallVector<Value> source(at);
    source.back() = k.affine(group, members, memberFor(k, at.back(), round));
    auto add = [&](Value sum, ValueRange indices, Value isInside, Value tap) {
      Value pixel = k.readOrZero(x, indices, isInside);
      return k.addProduct(sum, pixel,
                          k.create<tir::LoadOp>(weight, ValueRange{round, tap, at.back()}));
    };
    total = k.foldWindow(x, source, windowOf(conv), taps, total, add);
  }
  k.create<tir::StoreOp>(total, y, at);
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

struct UnrollNarrowGroups : GraphPattern<ConvOp> {
  using GraphPattern::GraphPattern;

  LogicalResult matchAndRewrite(ConvOp conv, PatternRewriter &rewriter) const override {
    ArrayRef<sym::Expr> shape = dimsOf(conv.getWeight());
    if (!hasNarrowGroups(conv))
      return rewriter.notifyMatchFailure(conv, "its groups are not narrow");
    if (StringRef obstacle = findStencilObstacle(conv); !obstacle.empty())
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

/// A large window that overlaps its neighbours is pooled along one axis after the other.
template <typename Op>
struct SeparatePool : GraphPattern<Op> {
  using GraphPattern<Op>::GraphPattern;

  LogicalResult matchAndRewrite(Op pool, PatternRewriter &rewriter) const override {
    Window window = windowOf(pool);
    ArrayRef<int64_t> taps = pool.getSize();
    // For each result: a pass makes more than that along the axes that are yet to be strided.
    double whole = 1, separate = 0;
    for (auto [count, stride] : llvm::zip(taps, window.strides)) {
      whole *= static_cast<double>(count);
      separate = separate * static_cast<double>(stride) + static_cast<double>(count) + costOfPass;
    }
    if (!hasKnownShapes(pool) || separate >= whole)
      return rewriter.notifyMatchFailure(pool, "its window is small, or hardly overlaps");
    if (isa<SumPoolOp>(*pool) && dtypeOf(pool).getIntOrFloatBitWidth() < 32)
      return rewriter.notifyMatchFailure(pool, "its sums would be rounded twice");

    GraphBuilder b(rewriter, pool, this->graph.symbols, "separate axes");
    Value x = pool.getX();
    for (size_t axis = 0; axis < taps.size(); ++axis) {
      NamedAttrList attributes(pool->getAttrDictionary());
      auto keepOwn = [&](StringRef name, ArrayRef<int64_t> all, int64_t neutral) {
        SmallVector<int64_t> own(all.size(), neutral);
        for (size_t index = axis; index < all.size(); index += taps.size())
          own[index] = all[index];
        attributes.set(name, b.getDenseI64ArrayAttr(own));
      };
      keepOwn("size", taps, 1), keepOwn("strides", window.strides, 1);
      keepOwn("dilation", window.dilation, 1), keepOwn("padding", window.padding, 0);
      x = b.derived(Op::getOperationName(), x, attributes);
    }
    replaceResult(rewriter, pool, x);
    return success();
  }
};

struct UnrollWindows : impl::UnrollWindowsBase<UnrollWindows> {
  void runOnOperation() override {
    GraphRewriter(getOperation()).apply<SeparatePool<MaxPoolOp>, SeparatePool<SumPoolOp>>();
    GraphRewriter(getOperation()).apply<UnrollNarrowGroups, UnrollMaxPool>();
  }
};

} // namespace
} // namespace rx
