// The passes on graphs. Passes.td describes them.
#pragma once

#include "dialect/Relax/Relax.h"
#include "mlir/Pass/Pass.h"

namespace rx {

#define GEN_PASS_DECL
#include "lib/Transforms/Passes.h.inc"

void registerGraphPasses();

} // namespace rx
