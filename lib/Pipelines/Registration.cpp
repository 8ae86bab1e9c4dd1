#include "lib/Pipelines/Registration.h"

#include "dialect/Relax/Relax.h"
#include "lib/Legalize/Passes.h"
#include "lib/Optimize/Passes.h"
#include "lib/Pipelines/Compile.h"
#include "lib/Pipelines/Pipelines.h"
#include "lib/Schedule/Trace/TransformOps.h"
#include "lib/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Transforms/Passes.h"

#include <mutex>

namespace rx {

void registerDialects(DialectRegistry &registry) {
  registry.insert<sym::SymDialect, tir::TIRDialect, relax::RelaxDialect, arith::ArithDialect,
                  math::MathDialect, scf::SCFDialect, vector::VectorDialect, LLVM::LLVMDialect>();
  registerLayoutRules(registry);
  schedule::registerTransformOps(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
}

void registerPasses() {
  static std::once_flag once;
  std::call_once(once, [] {
    registerCanonicalizerPass();
    registerCSEPass();
    registerSymbolDCEPass();
    registerGraphPasses();
    registerLegalizePasses();
    registerGraphPipelines();
    registerCompilePipelines();
  });
}

} // namespace rx
