// Live parts of a module, which Python may hold while the module stays as it is.
#pragma once

#include "lib/CAPI/Native.h"

namespace rx::python {

struct BlockHandle {
  Block *block;
};

struct OpHandle {
  Operation *op;
};

void bindOperations(py::module_ &module);
void bindRewriting(py::module_ &module);
void bindScheduling(py::module_ &module);

} // namespace rx::python
