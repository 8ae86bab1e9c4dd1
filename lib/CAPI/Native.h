// What the parts of the Python extension share. python/_relax_mlir/native.pyi describes it all.
#pragma once

#include "lib/Pipelines/Driver.h"
#include "mlir/Bindings/Python/PybindAdaptors.h"
#include "mlir/CAPI/IR.h"

namespace rx::python {

/// Raised in Python as `relax_mlir.Error`. The message need not be valid UTF-8.
struct UserError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Turns the diagnostics of a failed step into an exception.
struct CheckedScope : DiagnosticCapture {
  void require(bool ok) const {
    if (!ok)
      throw UserError(errors);
  }
  void require(LogicalResult result) const { require(succeeded(result)); }
};

/// A prepared MLIR context. The Python bindings own it, so that their modules keep it alive too.
struct Context {
  Context();
  MLIRContext *operator->() const { return context; }

  py::object owner;
  MLIRContext *context;
};

/// With U+FFFD for what is not UTF-8.
py::str toText(StringRef bytes);

/// `True` is a unit attribute, a tuple an array of i64, a list an array of attributes.
Attribute toAttribute(MLIRContext *context, py::handle value);

void bindTypes(py::module_ &module);
void bindModules(py::module_ &module);
void bindViews(py::module_ &module);
void bindBuilder(py::module_ &module);
void bindCodeGen(py::module_ &module);

} // namespace rx::python
