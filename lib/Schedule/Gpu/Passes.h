#pragma once

#include "dialect/TIR/TIR.h"
#include "mlir/Pass/Pass.h"

namespace rx::schedule {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "lib/Schedule/Gpu/Passes.h.inc"

} // namespace rx::schedule
