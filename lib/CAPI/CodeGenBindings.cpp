#include "lib/CAPI/Native.h"
#include "lib/CodeGen/Library.h"
#include "lib/CodeGen/ObjectFile.h"

namespace rx::python {

void bindCodeGen(py::module_ &module) {
  module.def("emit_object", [](MlirModule handle, const std::string &cpuName) {
    ModuleOp lowered = unwrap(handle);
    auto interface = lowered->getAttrOfType<StringAttr>(codegen::interfaceAttrName);
    if (!interface)
      throw UserError("the module has not been lowered to the LLVM dialect");
    CheckedScope scope;
    FailureOr<codegen::Cpu> cpu =
        codegen::Cpu::lookup(cpuName, UnknownLoc::get(lowered.getContext()));
    scope.require(cpu);
    FailureOr<std::string> object;
    {
      py::gil_scoped_release released;
      object = codegen::emitObjectFile(lowered, *cpu);
    }
    scope.require(object);
    return py::make_tuple(py::bytes(*object), toText(interface), cpu->getFeatures());
  });
}

} // namespace rx::python
