#include "lib/Pipelines/Compile.h"

#include "lib/CodeGen/LLVM/Passes.h"
#include "lib/CodeGen/SPIRV/Passes.h"
#include "lib/Legalize/Passes.h"
#include "lib/Optimize/Passes.h"
#include "lib/Pipelines/Pipelines.h"
#include "lib/Schedule/Cpu/Passes.h"
#include "lib/Schedule/Gpu/Passes.h"
#include "lib/Schedule/Quantize/Passes.h"
#include "lib/Schedule/Sums/Passes.h"
#include "lib/Schedule/Trace/Passes.h"
#include "lib/Target/Precision.h"
#include "lib/Transforms/Passes.h"
#include "mlir/Transforms/Passes.h"

namespace rx {
namespace {

template <typename Options>
struct TargetOptions : PassPipelineOptions<Options> {
  template <typename T>
  using Option = typename PassPipelineOptions<Options>::template Option<T>;

  Option<std::string> cpu{*this, "cpu", llvm::cl::init("native"),
                          llvm::cl::desc("The processor: native, or a name such as x86-64-v3")};
  Option<unsigned> threads{*this, "threads", llvm::cl::init(1),
                           llvm::cl::desc("The number of threads to make enough tasks for")};
};

struct ScheduleOptions : TargetOptions<ScheduleOptions> {};

struct OptimizeOptions : PassPipelineOptions<OptimizeOptions> {
  Option<std::string> cpu{*this, "cpu", llvm::cl::init("native"),
                          llvm::cl::desc("The processor: native, or a name such as x86-64-v3")};
  Option<std::string> precision{*this, "precision", llvm::cl::init("f32"),
                                llvm::cl::desc("As for relax-lower-precision")};
  Option<bool> gpu{*this, "gpu", llvm::cl::init(false),
                   llvm::cl::desc("Leave out the forms that only a CPU gains from")};
};

struct CompileOptions : TargetOptions<CompileOptions> {
  Option<bool> schedule{*this, "schedule", llvm::cl::init(true),
                        llvm::cl::desc("Fuse, pack and schedule; otherwise emit plain loops")};
  Option<std::string> precision{*this, "precision", llvm::cl::init("f32"),
                                llvm::cl::desc("As for relax-lower-precision")};
  Option<bool> checked{*this, "checked", llvm::cl::init(true),
                       llvm::cl::desc("Test every index that is not proved in range")};
  Option<int> vulkan{*this, "vulkan", llvm::cl::init(-1),
                     llvm::cl::desc("The Vulkan device for what is unplaced, if any")};
  Option<unsigned> features{*this, "vulkan-features", llvm::cl::init(7),
                            llvm::cl::desc("As for relax-assign-kernels")};
  Option<unsigned> buffers{*this, "vulkan-buffers", llvm::cl::init(64),
                           llvm::cl::desc("As for relax-assign-kernels")};
  Option<unsigned> invocations{*this, "vulkan-invocations", llvm::cl::init(128),
                               llvm::cl::desc("As for relax-assign-kernels")};
  Option<unsigned> sharedBytes{*this, "vulkan-shared-bytes", llvm::cl::init(16384),
                               llvm::cl::desc("As for relax-assign-kernels")};
  Option<unsigned> cores{*this, "vulkan-cores", llvm::cl::init(32),
                         llvm::cl::desc("As for relax-assign-kernels")};
  Option<unsigned> subgroup{*this, "vulkan-subgroup", llvm::cl::init(0),
                            llvm::cl::desc("As for relax-assign-kernels")};
  Option<unsigned> matrix{*this, "vulkan-matrix", llvm::cl::init(0),
                          llvm::cl::desc("As for relax-assign-kernels")};
};

void buildSchedulePipeline(OpPassManager &manager, const std::string &cpu, unsigned threads) {
  manager.addPass(schedule::createChooseSchedule({cpu, threads}));
  manager.addPass(schedule::createApplySchedule());
  manager.addPass(createCSEPass());
}

/// Puts the operators in sight: nothing that it does makes a program faster by itself.
void addRaising(OpPassManager &manager) {
  manager.addPass(createRaiseKernels());
  manager.addPass(createForwardInvariants());
  buildSimplificationPipeline(manager);
}

void addFasterForms(OpPassManager &manager, const std::string &cpu, const std::string &precision,
                    bool isForCpu) {
  manager.addPass(createRaiseComposites());
  manager.addPass(createOrientProducts());
  manager.addPass(createUnflattenProducts());
  if (isForCpu) {
    manager.addPass(createWidenHalves({cpu}));
    manager.addPass(createMultiplyIntegers({cpu}));
  }
  manager.addPass(createLowerPrecision({precision, cpu}));
  manager.addPass(createEliminateCommonSubexpr());
  manager.addPass(createChannelsLast());
  // The rest is shaped for a CPU's registers and caches.
  if (!isForCpu)
    return;
  manager.addPass(createMultiplyBytes({cpu}));
  manager.addPass(createUnrollWindows());
  manager.addPass(createWinograd());
}

void buildCompilePipeline(OpPassManager &manager, const CompileOptions &options) {
  buildPreparationPipeline(manager);
  if (options.schedule || options.precision != "f32") {
    manager.addPass(createToNonDataflow());
    addRaising(manager);
  }
  // Before any pass writes kernels, since those are in range by construction.
  manager.addPass(createInsertBoundsChecks({options.checked}));
  if (options.schedule)
    addFasterForms(manager, options.cpu, options.precision, options.vulkan < 0);
  else
    manager.addPass(createLowerPrecision({options.precision, options.cpu}));
  // Without a schedule, an online softmax would compute each score once for each feature.
  manager.addPass(createDecompose({/*all=*/!options.schedule}));
  buildSimplificationPipeline(manager);
  manager.addPass(createLegalizeOps());
  manager.addPass(createDeadCodeElimination());
  manager.addPass(schedule::createWidenSums());
  manager.addPass(schedule::createQuantizeProducts(
      {isInBlocks(options.precision) ? options.precision.getValue() : "f32", options.cpu,
       options.vulkan >= 0}));
  if (options.schedule || isInBlocks(options.precision)) {
    // Products of one input share its quantised form.
    manager.addPass(createShareKernels());
    manager.addPass(createEliminateCommonSubexpr());
  }
  if (options.schedule) {
    buildFusePipeline(manager);
    manager.addPass(createSplitWeightStages());
  }
  if (options.schedule && options.vulkan >= 0)
    manager.addPass(schedule::createLiftToLoadTime());
  manager.addPass(vulkan::createAssignKernels(
      {options.vulkan, options.features, options.buffers, options.invocations, options.sharedBytes,
       options.cores, options.subgroup, options.matrix, options.schedule}));
  if (options.schedule) {
    manager.addPass(schedule::createOrderWeights());
    manager.addPass(schedule::createPackWeights({options.cpu}));
    // Calls that share a weight share its packed form.
    manager.addPass(createCSEPass());
    manager.addPass(schedule::createLiftToLoadTime());
  }
  manager.addPass(createSymbolDCEPass());
  buildBufferizePipeline(manager);
  if (options.schedule)
    buildSchedulePipeline(manager, options.cpu, options.threads);
  manager.addPass(schedule::createChooseGpuSchedule());
  manager.addPass(schedule::createApplyGpuSchedule());
  manager.addPass(schedule::createBlockSums());
  manager.addPass(codegen::createCheckLowerable());
  manager.addPass(codegen::createLowerToLLVM());
}

} // namespace

void registerCompilePipelines() {
  registerOptimizationPasses();
  schedule::registerCpuPasses();
  schedule::registerGpuPasses();
  schedule::registerQuantizePasses();
  schedule::registerSumPasses();
  schedule::registerTracePasses();
  vulkan::registerVulkanPasses();
  codegen::registerCodeGenPasses();
  PassPipelineRegistration<OptimizeOptions>(
      "relax-optimize", "Raises what is spelled out or legalised, and chooses faster forms",
      [](OpPassManager &manager, const OptimizeOptions &options) {
        addRaising(manager);
        addFasterForms(manager, options.cpu, options.precision, !options.gpu);
      });
  PassPipelineRegistration<ScheduleOptions>(
      "relax-schedule", "Chooses and applies a schedule for every kernel",
      [](OpPassManager &manager, const ScheduleOptions &options) {
        buildSchedulePipeline(manager, options.cpu, options.threads);
      });
  PassPipelineRegistration<CompileOptions>(
      "relax-compile", "Lowers a module all the way to the LLVM dialect", buildCompilePipeline);
}

} // namespace rx
