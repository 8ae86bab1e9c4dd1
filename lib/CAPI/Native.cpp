#include "lib/CAPI/Native.h"

#include "lib/CAPI/VulkanBindings.h"

#include "lib/CAPI/Handles.h"

namespace rx::python {

Context::Context() {
  // `mlir.ir.Context` would load every upstream dialect and start a thread pool.
  // Its base class is subclassed so that it has attributes, which die just before the context does.
  static py::handle subclass;
  if (!subclass) {
    py::object base = py::module_::import("mlir.ir").attr("Context").attr("__base__");
    subclass = py::type::of(base)("Context", py::make_tuple(base), py::dict()).release();
  }
  owner = subclass();
  context = unwrap(owner.cast<MlirContext>());
  context->disableMultithreading();
  prepareContext(*context);
}

py::str toText(StringRef bytes) {
  return py::reinterpret_steal<py::str>(
      PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace"));
}

} // namespace rx::python

PYBIND11_MODULE(native, module) {
  using namespace rx::python;
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(thrown);
    } catch (const UserError &error) {
      py::set_error(py::module_::import("relax_mlir.errors").attr("Error"), toText(error.what()));
    }
  });

  bindTypes(module);
  bindModules(module);
  bindViews(module);
  bindBuilder(module);
  bindOperations(module);
  bindRewriting(module);
  bindScheduling(module);
  bindCodeGen(module);
  bindVulkan(module);

  module.def("registered_passes", [] {
    py::list passes;
    for (const rx::RegisteredPass &pass : rx::registeredPasses())
      passes.append(py::make_tuple(pass.name, pass.summary, pass.isPipeline));
    return passes;
  });
  module.def("opt_main", [](std::vector<std::string> arguments) {
    std::vector<char *> argv;
    for (std::string &argument : arguments)
      argv.push_back(argument.data());
    return rx::optMain(static_cast<int>(argv.size()), argv.data());
  });
}
