#pragma once

#include "dialect/Relax/Relax.h"
#include "mlir/Pass/Pass.h"

namespace rx {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "lib/Legalize/Passes.h.inc"

} // namespace rx
