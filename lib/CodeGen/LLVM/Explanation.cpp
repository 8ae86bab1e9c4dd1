#include "lib/CodeGen/LLVM/Explanation.h"

#include "lib/CodeGen/LLVM/Library.h"
#include "lib/Rewrite/Notes.h"

namespace rx::codegen {

llvm::json::Array explainKernels(ModuleOp module) {
  SymbolTable symbols(module);
  llvm::MapVector<Operation *, SmallVector<Operation *>> callsOf;
  module.walk([&](tir::CallOp call) { callsOf[symbols.lookup(call.getCallee())].push_back(call); });
  for (auto kernel : module.getOps<tir::PrimFuncOp>())
    callsOf[kernel];

  llvm::json::Array kernels;
  for (auto &[op, calls] : callsOf) {
    auto kernel = cast<tir::PrimFuncOp>(op);
    if (kernel.isExternal())
      continue;
    auto isAtLoad = [](Operation *call) {
      return call->getParentOfType<FunctionOpInterface>()->hasAttr(
          relax::RelaxDialect::atLoadAttrName);
    };
    SmallVector<Operation *> roots = calls;
    roots.push_back(kernel);
    llvm::json::Array taken, missed;
    for (Note note : collectNotes(roots)) {
      if (note.whyNot)
        missed.push_back(llvm::json::Array{toJson(note.path), toJson(note.whyNot)});
      else
        taken.push_back(toJson(note.path));
    }
    kernels.push_back(llvm::json::Object{
        {"kernel", toJson(kernel.getName())},
        {"origin", toJson(relax::describeOrigin(roots.front()->getLoc()))},
        {"calls", static_cast<int64_t>(calls.size())},
        {"at_load", kernel.isPrivate() && !calls.empty() && llvm::all_of(calls, isAtLoad)},
        {"taken", std::move(taken)},
        {"missed", std::move(missed)}});
    if (auto tunable = kernel->getAttrOfType<StringAttr>(tunableAttrName))
      kernels.back().getAsObject()->try_emplace("tunable", toJson(tunable));
  }
  return kernels;
}

} // namespace rx::codegen
