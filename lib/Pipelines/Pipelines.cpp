#include "lib/Pipelines/Pipelines.h"

#include "lib/CodeGen/Linalg/Passes.h"
#include "lib/Legalize/Passes.h"
#include "lib/Transforms/Passes.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

namespace rx {

void buildPreparationPipeline(OpPassManager &manager) {
  // First, because even an unused hint has a say.
  manager.addPass(createRealizeVDevice());
  manager.addPass(createDeadCodeElimination());
  manager.addPass(createInlinePrivateFunctions());
}

void buildSimplificationPipeline(OpPassManager &manager) {
  manager.addPass(createFoldShapeArithmetic());
  manager.addPass(createEliminateCommonSubexpr());
}

static void buildLegalizePipeline(OpPassManager &manager, bool checked) {
  buildPreparationPipeline(manager);
  manager.addPass(createDecompose());
  buildSimplificationPipeline(manager);
  // Before legalisation, whose kernels are in range by construction.
  manager.addPass(createInsertBoundsChecks({checked}));
  manager.addPass(createLegalizeOps());
  manager.addPass(createDeadCodeElimination());
}

static void buildLinalgPipeline(OpPassManager &manager) {
  buildPreparationPipeline(manager);
  manager.addPass(createDecompose({/*all=*/true}));
  buildSimplificationPipeline(manager);
  manager.addPass(createLegalizeOps());
  manager.addPass(createDeadCodeElimination());
  manager.addPass(upstream::createLowerToLinalg());
  manager.addPass(createCSEPass());
}

void buildFusePipeline(OpPassManager &manager) {
  manager.addPass(createFuseOps());
  manager.addPass(createShareKernels());
}

void buildBufferizePipeline(OpPassManager &manager) {
  manager.addPass(createShareKernels());
  manager.addPass(createLowerCallTIR());
  manager.addPass(createEliminateCommonSubexpr());
  manager.addPass(createStaticPlanBlockMemory());
}

namespace {
struct LegalizeOptions : PassPipelineOptions<LegalizeOptions> {
  Option<bool> checked{*this, "checked", llvm::cl::init(true),
                       llvm::cl::desc("Test every index that is not proved")};
};
} // namespace

void registerGraphPipelines() {
  PassPipelineRegistration<LegalizeOptions>(
      "relax-legalize", "From any module to calls of kernels",
      [](OpPassManager &manager, const LegalizeOptions &options) {
        buildLegalizePipeline(manager, options.checked);
      });
  upstream::registerLinalgPasses();
  PassPipelineRegistration<>("relax-to-linalg", "From any module to upstream's dialects alone",
                             buildLinalgPipeline);
  PassPipelineRegistration<>("relax-fuse", "Fuses kernel calls and shares equal kernels",
                             buildFusePipeline);
  PassPipelineRegistration<>("relax-bufferize", "From call_tir to reused buffers and direct calls",
                             buildBufferizePipeline);
}

} // namespace rx
