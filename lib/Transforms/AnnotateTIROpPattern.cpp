#include "lib/Analysis/Stages.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_ANNOTATETIROPPATTERN
#include "lib/Transforms/Passes.h.inc"

namespace {

constexpr StringLiteral patternAttrName = "user.op_pattern";
enum class OpPattern : uint8_t {
  Elementwise,
  Broadcast,
  Injective,
  Reduction,
  Contraction,
  Opaque = 8
};

/// How the indices of a load follow from the axes of its block.
OpPattern classifyLoad(tir::LoadOp load) {
  auto block = load->getParentOfType<tir::BlockOp>();
  int64_t previous = -1, count = 0;
  for (Value index : load.getIndices()) {
    if (matchPattern(index, m_Constant()))
      continue;
    auto axis = dyn_cast<BlockArgument>(index);
    if (!axis || axis.getOwner() != block.getBody() || axis.getArgNumber() <= previous)
      return OpPattern::Injective;
    previous = axis.getArgNumber(), ++count;
  }
  auto isLong = [](sym::Expr extent) { return !extent.isConstant(1); };
  return count && count < llvm::count_if(block.getDomain(), isLong) ? OpPattern::Broadcast
                                                                    : OpPattern::Elementwise;
}

OpPattern classify(tir::PrimFuncOp kernel) {
  std::optional<StageKind> kind = classifyKernel(kernel);
  if (!kind || *kind >= StageKind::Reduction)
    return !kind                           ? OpPattern::Opaque
           : *kind == StageKind::Reduction ? OpPattern::Reduction
                                           : OpPattern::Contraction;
  OpPattern pattern = OpPattern::Elementwise;
  kernel.walk([&](tir::LoadOp load) {
    if (load->getParentOfType<tir::BlockOp>())
      pattern = std::max(pattern, classifyLoad(load));
  });
  return pattern;
}

LogicalResult annotate(tir::PrimFuncOp kernel, PatternRewriter &rewriter) {
  if (kernel->hasAttr(patternAttrName))
    return rewriter.notifyMatchFailure(kernel, "it has a pattern already");
  Attribute pattern = rewriter.getI64IntegerAttr(
      static_cast<int64_t>(kernel.isExternal() ? OpPattern::Opaque : classify(kernel)));
  rewriter.modifyOpInPlace(kernel, [&] { kernel->setAttr(patternAttrName, pattern); });
  return success();
}

struct AnnotateTIROpPattern : impl::AnnotateTIROpPatternBase<AnnotateTIROpPattern> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(annotate);
    InOrderRewriter(std::move(patterns)).rewriteOutermostFirst<tir::PrimFuncOp>(getOperation());
  }
};

} // namespace
} // namespace rx
