// The passes that choose faster forms of operators. Passes.td describes them.
#pragma once

#include "dialect/Relax/Relax.h"
#include "mlir/Pass/Pass.h"

namespace rx {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "lib/Optimize/Passes.h.inc"

/// Attaches to each op its rule for `relax-channels-last` and `relax-orient-products`.
void registerLayoutRules(DialectRegistry &registry);

} // namespace rx
