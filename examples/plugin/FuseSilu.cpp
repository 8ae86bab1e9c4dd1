// A pass for `relax-opt --load-pass-plugin`, which turns `x * sigmoid(x)` into `silu(x)`.
#include "dialect/Relax/Operators.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace rx;

namespace {

void fuse(IRRewriter &rewriter, relax::MultiplyOp product) {
  for (unsigned side : {0, 1}) {
    auto gate = product->getOperand(side).getDefiningOp<relax::SigmoidOp>();
    if (!gate || gate.getX() != product->getOperand(1 - side))
      continue;
    rewriter.setInsertionPoint(product);
    rewriter.replaceOpWithNewOp<relax::SiluOp>(product, product->getResultTypes(), gate.getX());
    if (gate->use_empty())
      rewriter.eraseOp(gate);
    return;
  }
}

struct FuseSilu : PassWrapper<FuseSilu, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FuseSilu)

  StringRef getArgument() const override { return "example-fuse-silu"; }
  StringRef getDescription() const override { return "Turns x * sigmoid(x) into silu(x)"; }

  void runOnOperation() override {
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](relax::MultiplyOp product) { fuse(rewriter, product); });
  }
};

} // namespace

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "FuseSilu", "1", [] { PassRegistration<FuseSilu>(); }};
}
