#include "lib/CodeGen/LLVM/ObjectFile.h"

#include "lib/CodeGen/LLVM/Dot.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Utils/SplitModule.h"

#include <future>

namespace rx::codegen {

/// Keeps the cost of splitting well under that of compiling a part.
constexpr unsigned instructionsPerPart = 2500, mostParts = 16;

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  // Vectorising and unrolling are the schedules' decisions, and the plain path must stay plain.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = tuning.LoopInterleaving = tuning.SLPVectorization = false;
  tuning.LoopUnrolling = false;
  // Kernels get no constants or functions as arguments, so these two would search in vain.
  llvm::PassInstrumentationCallbacks callbacks;
  callbacks.registerShouldRunOptionalPassCallback([](StringRef name, llvm::Any) {
    return name != "IPSCCPPass" && name != "CalledValuePropagationPass";
  });
  llvm::PassBuilder builder(&machine, tuning, std::nullopt, &callbacks);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  // The second half of -O2 is mostly about vectorising, and tidying up after that.
  llvm::ModulePassManager passes = builder.buildModuleSimplificationPipeline(
      llvm::OptimizationLevel::O2, llvm::ThinOrFullLTOPhase::None);
  cantFail(builder.parsePassPipeline(
      passes, "function(vector-combine,loop-sink,instsimplify,div-rem-pairs,simplifycfg)"));
  passes.run(module, modules);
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
  // The largest go first, so that the threads finish together.
  llvm::stable_sort(parts, [](const auto &a, const auto &b) { return a.size() > b.size(); });
  std::atomic<bool> stopped = isInterrupted();
  std::atomic<size_t> next = 0;
  auto compileNext = [&] {
    size_t index = next++;
    if (stopped || index >= parts.size())
      return false;
    llvm::LLVMContext context;
    parts[index] = compile(*cantFail(parseBitcodeFile({parts[index], "relax"}, context)), cpu);
    return true;
  };
  // LLVM's own pool ends the process where the system refuses a thread.
  std::vector<std::future<void>> workers;
  try {
    while (workers.size() < std::min(threads, count))
      workers.push_back(std::async(std::launch::async, [&] {
        while (compileNext()) {
        }
      }));
  } catch (const std::system_error &) {
    while (workers.empty() && compileNext())
      stopped = isInterrupted();
  }
  for (std::future<void> &worker : workers) {
    while (worker.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout)
      stopped = isInterrupted();
    worker.get();
  }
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
  selectDotInstructions(*module, cpu);
  for (llvm::Function &function : *module) {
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
