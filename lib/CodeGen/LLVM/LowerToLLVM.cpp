#include "lib/CodeGen/LLVM/Functions.h"
#include "lib/CodeGen/LLVM/Passes.h"
#include "lib/CodeGen/SPIRV/Shaders.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"

namespace rx::codegen {

#define GEN_PASS_DEF_LOWERTOLLVM
#include "lib/CodeGen/LLVM/Passes.h.inc"

namespace {

LogicalResult convertArithmetic(ModuleOp module) {
  LLVMTypeConverter converter(module.getContext());
  RewritePatternSet patterns(module.getContext());
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);
  LLVMConversionTarget target(*module.getContext());
  FrozenRewritePatternSet frozen(std::move(patterns));
  // One function's tables stay in the processor's cache, and the whole module's do not.
  for (auto function : module.getOps<LLVM::LLVMFuncOp>())
    if (failed(applyFullConversion(function, target, frozen)))
      return failure();
  return success();
}

/// The limits on text want each value defined before it is used.
void sortBlocks(Region &region) {
  for (Block *block : getBlocksSortedByDominance(region))
    region.getBlocks().splice(region.end(), region.getBlocks(), block);
}

struct LowerToLLVM : impl::LowerToLLVMBase<LowerToLLVM> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    bool lowerable = true;
    findUnlowerable(module, [&](Operation *, const Twine &) { lowerable = false; });
    if (!lowerable || module->hasAttr(interfaceAttrName))
      return markAllAnalysesPreserved();

    Library library(module);
    for (auto function : module.getOps<FunctionOpInterface>()) {
      if (function.isExternal())
        continue;
      if (auto kernel = dyn_cast<tir::PrimFuncOp>(*function))
        (kernel->hasAttr(deviceAttrName) ? emitDispatches : emitKernel)(library, kernel);
      else
        emitGraph(library, cast<relax::FuncOp>(*function));
      if (function.isPublic())
        emitEntryPoint(library, function);
    }
    // A declaration that nothing calls needs no definition.
    for (auto kernel : module.getOps<tir::PrimFuncOp>())
      if (kernel.isExternal() && library.hasCode(kernel))
        emitExternal(library, kernel);
    emitInitializer(library);
    library.finish();
    for (auto function : module.getOps<LLVM::LLVMFuncOp>())
      sortBlocks(function.getBody());
    if (failed(convertArithmetic(module)))
      signalPassFailure();
  }
};

} // namespace
} // namespace rx::codegen
