#include "lib/CAPI/Native.h"
#include "lib/CAPI/Signals.h"
#include "lib/CodeGen/LLVM/Library.h"
#include "lib/CodeGen/LLVM/ObjectFile.h"
#include "lib/CodeGen/LLVM/ObjectSymbols.h"

#include <malloc.h>

namespace rx::python {

void bindCodeGen(py::module_ &module) {
  module.def("object_symbols", [](const std::string &bytes) {
    llvm::Expected<codegen::ObjectSymbols> symbols = codegen::readSymbols(bytes);
    if (!symbols)
      throw UserError(toString(symbols.takeError()));
    auto texts = [](const std::vector<std::string> &names) {
      py::list list;
      for (const std::string &name : names)
        list.append(toText(name));
      return list;
    };
    return py::make_tuple(symbols->kind, texts(symbols->strong), texts(symbols->weak));
  });
  module.def(
      "emit_objects",
      [](MlirModule handle, const std::string &cpuName, unsigned threads,
         const std::string &suffix) {
        ModuleOp lowered = unwrap(handle);
        auto interface = lowered->getAttrOfType<StringAttr>(codegen::interfaceAttrName);
        if (!interface)
          throw UserError("the module has not been lowered to the LLVM dialect");
        CheckedScope scope;
        FailureOr<Cpu> cpu = Cpu::lookup(cpuName, UnknownLoc::get(lowered.getContext()));
        scope.require(cpu);
        FailureOr<std::vector<std::string>> objects;
        SignalWatch signals;
        {
          py::gil_scoped_release released;
          objects = codegen::emitObjectFiles(lowered, *cpu, threads, suffix, signals);
          // Otherwise what LLVM has freed stays resident while the weights are packed.
          malloc_trim(0);
        }
        signals.rethrow();
        scope.require(objects);
        py::list files;
        for (const std::string &object : *objects)
          files.append(py::bytes(object));
        return py::make_tuple(files, toText(interface), cpu->getFeatures());
      },
      py::arg("module"), py::arg("cpu"), py::arg("threads"), py::arg("suffix") = "");
}

} // namespace rx::python
