#include "lib/CodeGen/ObjectFile.h"

#include "lib/CodeGen/DotProducts.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Utils/SplitModule.h"

namespace rx::codegen {

/// Keeps the cost of splitting well under that of compiling a part.
constexpr unsigned instructionsPerPart = 2500, mostParts = 16;

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  // Vectorising and unrolling are the schedules' decisions, and the plain path must stay plain.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = tuning.LoopInterleaving = tuning.SLPVectorization = false;
  tuning.LoopUnrolling = false;
  llvm::PassBuilder builder(&machine, tuning);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2).run(module, modules);
}

static std::string compile(llvm::Module &module, const Cpu &cpu) {
  // A machine caches what it learns, so threads cannot share one.
  std::unique_ptr<llvm::TargetMachine> machine = cpu.createMachine();
  optimize(module, *machine);
  SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager backend;
  machine->addPassesToEmitFile(backend, stream, nullptr, llvm::CodeGenFileType::ObjectFile);
  backend.run(module);
  return std::string(object);
}

/// Each part goes through bitcode, to reach a context of its own.
static FailureOr<std::vector<std::string>> compileInParts(llvm::Module &module, const Cpu &cpu,
                                                          unsigned count, unsigned threads,
                                                          function_ref<bool()> isInterrupted) {
  std::vector<std::string> parts;
  llvm::SplitModule(module, count, [&](std::unique_ptr<llvm::Module> part) {
    llvm::raw_string_ostream stream(parts.emplace_back());
    if (!isInterrupted())
      llvm::WriteBitcodeToFile(*part, stream);
  });
  llvm::StdThreadPool pool(llvm::hardware_concurrency(std::min(threads, count)));
  std::atomic<bool> stopped = isInterrupted();
  std::vector<std::shared_future<void>> tasks;
  for (std::string &part : parts)
    tasks.push_back(pool.async([&] {
      llvm::LLVMContext context;
      if (!stopped)
        part = compile(*cantFail(parseBitcodeFile({part, "relax"}, context)), cpu);
    }));
  for (const std::shared_future<void> &task : tasks)
    while (task.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout)
      stopped = isInterrupted();
  if (stopped)
    return failure();
  return parts;
}

FailureOr<std::vector<std::string>> emitObjectFiles(ModuleOp source, const Cpu &cpu,
                                                    unsigned threads, StringRef suffix,
                                                    function_ref<bool()> isInterrupted) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  std::unique_ptr<llvm::Module> module = translateModuleToLLVMIR(source, context, "relax");
  if (!module || isInterrupted())
    return failure();
  llvm::TargetMachine &machine = cpu.getMachine();
  module->setTargetTriple(machine.getTargetTriple().str());
  module->setDataLayout(machine.createDataLayout());
  for (llvm::Function &function : *module) {
    useDotProducts(function, cpu);
    function.setDoesNotThrow();
    // A recursive kernel must use stack, so that an endless one ends in an error.
    function.addFnAttr("disable-tail-calls", "true");
  }
  for (llvm::GlobalValue &global : module->global_values())
    if (!global.isDeclaration())
      global.setName(global.getName() + suffix);
  unsigned count = std::min(module->getInstructionCount() / instructionsPerPart, mostParts);
  if (count > 1)
    return compileInParts(*module, cpu, count, threads, isInterrupted);
  return std::vector{compile(*module, cpu)};
}

} // namespace rx::codegen
