#pragma once

#include "lib/CAPI/Native.h"

namespace rx::python {

void bindVulkan(py::module_ &module);

} // namespace rx::python
