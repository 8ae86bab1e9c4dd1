#include "lib/Optimize/Layout/Layout.h"
#include "lib/Optimize/Passes.h"

namespace rx {
#define GEN_PASS_DEF_ORIENTPRODUCTS
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

bool hasWeightFirst(MatmulOp matmul, GraphRewriter &graph) {
  return matmul && hasKnownShapes(matmul) && rankOf(matmul.getLhs()) == 2 &&
         graph.getConstness().isKnownBefore(matmul.getLhs(), matmul) &&
         !graph.getConstness().isKnownBefore(matmul.getRhs(), matmul);
}

class RowsLayout : public LayoutRewriter {
public:
  explicit RowsLayout(ModuleOp module) : LayoutRewriter(module, "weight second") {}

private:
  bool isSource(Operation *op) override { return hasWeightFirst(dyn_cast<MatmulOp>(op), *this); }
};

struct PutWeightSecond : OpRewritePattern<MatmulOp> {
  explicit PutWeightSecond(LayoutRewriter &layout)
      : OpRewritePattern(layout.getContext()), layout(layout) {}

  LogicalResult matchAndRewrite(MatmulOp matmul, PatternRewriter &rewriter) const override {
    if (!hasWeightFirst(matmul, layout))
      return rewriter.notifyMatchFailure(matmul, "its first factor is not a constant matrix");
    auto transposes = [](Operation *op) { return isTransposition(dyn_cast<PermuteDimsOp>(op)); };
    bool isVector = rankOf(matmul.getRhs()) == 1;
    if (!isVector && !isTransposition(producerOf<PermuteDimsOp>(matmul.getRhs())) &&
        !llvm::all_of(usersOf(matmul), transposes))
      return miss(rewriter, matmul, layout.name,
                  "the other factor and the result would both have to be transposed");
    GraphBuilder b(rewriter, matmul, layout.symbols);
    Value result = turnAround(b, matmul);
    if (!isVector)
      layout.markRestoring(result.getDefiningOp<PermuteDimsOp>(), rankOf(result) - 2);
    replaceResult(rewriter, matmul, result);
    return success();
  }

  LayoutRewriter &layout;
};

struct OrientProducts : impl::OrientProductsBase<OrientProducts> {
  void runOnOperation() override { RowsLayout(getOperation()).propagate<PutWeightSecond>(); }
};

} // namespace
} // namespace rx
