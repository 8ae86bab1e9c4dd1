#include "lib/Optimize/Layout/Layout.h"
#include "lib/Optimize/Passes.h"
#include "lib/Optimize/StencilKernel.h"

namespace rx {
#define GEN_PASS_DEF_CHANNELSLAST
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

/// With fewer, vectors along the width are fuller.
constexpr int64_t fewestFilters = 4, channelAxis = 1;
/// Permuting an element costs about as much as channels last save in so many multiplications, and
/// in fewer of a depthwise convolution.
constexpr int64_t costOfPermuting = 96, costInDepthwise = 8, shortestRow = 32;

bool hasEnoughFilters(ConvOp conv) {
  ArrayRef<sym::Expr> weight = dimsOf(conv.getWeight());
  int64_t groups = conv.getGroupsAttr().getInt();
  return weight[0].getConstant() >= fewestFilters &&
         (weight[0].getValue() >= fewestFilters * groups || hasNarrowGroups(conv));
}

/// Whether it multiplies little for each element that it reads or writes, and has rows that fill
/// vectors as they are.
bool isCheap(ConvOp conv) {
  ArrayRef<sym::Expr> weight = dimsOf(conv.getWeight());
  sym::Expr read = weight[1] * conv.getGroupsAttr().getInt();
  for (int64_t stride : conv.getStrides())
    read = read * stride;
  bool isDepthwise = weight[1].isConstant(1) && weight[0].isConstant(conv.getGroups());
  return isa<FloatType>(dtypeOf(conv)) && (conv.getGroups() == 1 || isDepthwise) &&
         sym::provesAtMost(sym::product(conv.getContext(), weight),
                           (read + weight[0]) *
                               (conv.getGroups() == 1 ? costOfPermuting : costInDepthwise)) &&
         dimsOf(conv).back().getConstant().value_or(shortestRow) >= shortestRow;
}

/// Whether a few kernels or casts make `x` from a convolution with its channels last, as those of a
/// transposed convolution do.
bool followsChannelsLast(Value x, int steps = 3) {
  Operation *op = yieldedFor(x).getDefiningOp();
  if (auto conv = dyn_cast_or_null<ConvOp>(op))
    return conv.getChannelsLast();
  return steps && isa_and_nonnull<CallTIROp, AstypeOp>(op) && op->getNumOperands() &&
         followsChannelsLast(op->getOperand(0), steps - 1);
}

bool isGivenImage(Value x) { return isa<BlockArgument>(x) && rankOf(x) >= 4; }

class ChannelsLayout : public LayoutRewriter {
public:
  ChannelsLayout(ModuleOp module, bool always)
      : LayoutRewriter(module, "channels last"), always(always) {}

  bool always;

private:
  bool isSource(Operation *op) override { return isa<ConvOp>(op); }

  /// What the program itself permutes for a convolution is in the layout already. Without one, such
  /// a permutation need not be of an image: it may make a sequence of one.
  bool beginFunction(FuncOp function) override {
    if (!LayoutRewriter::beginFunction(function))
      return false;
    auto feedsConv = [](Value x) { return llvm::any_of(usersOf(x), llvm::IsaPred<ConvOp>); };
    function.walk([&](PermuteDimsOp permute) {
      auto isReshapeForConv = [&](Operation *user) {
        return isa<ReshapeOp>(user) && feedsConv(user->getResult(0));
      };
      if (restoresAxis(permute, channelAxis) &&
          (feedsConv(permute) || isGivenImage(permute.getX()) ||
           followsChannelsLast(permute.getX()) || llvm::any_of(usersOf(permute), isReshapeForConv)))
        markRestoring(permute, channelAxis);
    });
    return true;
  }
};

struct PutChannelsLast : OpRewritePattern<ConvOp> {
  explicit PutChannelsLast(LayoutRewriter &layout)
      : OpRewritePattern(layout.getContext()), layout(layout) {}

  LogicalResult matchAndRewrite(ConvOp conv, PatternRewriter &rewriter) const override {
    if (conv.getChannelsLast())
      return rewriter.notifyMatchFailure(conv, "its channels are last already");
    if (!hasKnownShapes(conv))
      return miss(rewriter, conv, layout.name, "its shapes are not known");
    bool always = static_cast<ChannelsLayout &>(layout).always;
    if (!always && !hasEnoughFilters(conv))
      return miss(rewriter, conv, layout.name,
                  "a group has fewer than " + Twine(fewestFilters) + " filters");
    if (!always && !layout.movedAxisOf(conv.getX()) && !layout.leadsToSource(conv) && isCheap(conv))
      return miss(rewriter, conv, layout.name, "two permutations would cost more than it does");
    LayoutBuilder b(rewriter, layout, conv, channelAxis, rankOf(conv));
    Value result = b.rebuild({b.move(conv.getX()), conv.getWeight()},
                             b.getNamedAttr("channels_last", b.getUnitAttr()));
    noteTaken(result.getDefiningOp(), layout.name);
    replaceResult(rewriter, conv, b.restore(result));
    return success();
  }

  LayoutRewriter &layout;
};

struct ChannelsLast : impl::ChannelsLastBase<ChannelsLast> {
  using Base::Base;

  void runOnOperation() override {
    ChannelsLayout(getOperation(), always).propagate<PutChannelsLast>();
  }
};

} // namespace
} // namespace rx
