// A program on the dialects: it legalises and fuses a module, and lists the kernels that result.
#include "lib/Pipelines/Driver.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace rx;

int main(int argc, char **argv) {
  const char *path = argc > 1 ? argv[1] : "-";
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!file) {
    llvm::errs() << "cannot read '" << path << "': " << file.getError().message() << "\n";
    return 1;
  }
  MLIRContext context(MLIRContext::Threading::DISABLED);
  prepareContext(context);
  DiagnosticCapture diagnostics;
  OwningOpRef<ModuleOp> module = parseModule(context, (*file)->getBuffer(), path);
  if (module)
    module = runPipeline(*module, "relax-legalize,relax-fuse");
  if (!module) {
    llvm::errs() << diagnostics.errors << "\n";
    return 1;
  }
  for (tir::PrimFuncOp kernel : module->getOps<tir::PrimFuncOp>())
    llvm::outs() << kernel.getName() << ": " << kernel.getNumArguments() << " parameters\n";
}
