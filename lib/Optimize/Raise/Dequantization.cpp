#include "lib/Optimize/QuantizedFactor.h"
#include "lib/Optimize/Raise/Raising.h"

namespace rx {
namespace {

using namespace relax;

struct RaiseDequantization : GraphPattern<MultiplyOp> {
  using GraphPattern::GraphPattern;

  LogicalResult matchAndRewrite(MultiplyOp product, PatternRewriter &rewriter) const override {
    Dequantized found = dtypeOf(product).isF32() ? Dequantized::match(product) : Dequantized();
    if (!found.bytes)
      return rewriter.notifyMatchFailure(product, "it does not scale bytes to float32");
    Value zero = found.zero && widenedBytes(found.zero) ? widenedBytes(found.zero) : found.zero;
    for (Value part : {found.bytes, zero})
      if (part && !part.getParentRegion()->isAncestor(product->getParentRegion()))
        return rewriter.notifyMatchFailure(product, "it begins inside another composite");
    // The operator subtracts in floats, which a difference that wraps would not survive.
    if (zero && !dtypeOf(zero).isF32() && !dtypeOf(zero).isInteger(8) &&
        !isConstantWithin(zero, -256, 255))
      return rewriter.notifyMatchFailure(product, "the zero point may be large");

    GraphBuilder b(rewriter, product, graph.symbols);
    zero = zero ? zero : b.scalar(b.getZeroAttr(dtypeOf(found.bytes)));
    raise(b, rewriter, product, "relax.dequantize", {found.bytes, found.scale, zero}, {});
    return success();
  }
};

} // namespace

void populateDequantizationRaising(RewritePatternSet &patterns, GraphRewriter &graph) {
  patterns.add<RaiseDequantization>(graph);
}

} // namespace rx
