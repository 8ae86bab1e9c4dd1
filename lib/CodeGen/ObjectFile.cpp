#include "lib/CodeGen/ObjectFile.h"

#include "lib/CodeGen/DotProducts.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"

namespace rx::codegen {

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

FailureOr<std::string> emitObjectFile(ModuleOp source, const Cpu &cpu) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  std::unique_ptr<llvm::Module> module = translateModuleToLLVMIR(source, context, "relax");
  if (!module)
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
  optimize(*module, machine);

  SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager backend;
  if (machine.addPassesToEmitFile(backend, stream, nullptr, llvm::CodeGenFileType::ObjectFile))
    return emitError(source.getLoc(), "LLVM cannot write object files for this machine");
  backend.run(*module);
  return std::string(object);
}

} // namespace rx::codegen
