#pragma once

#include "dialect/TIR/TIR.h"

namespace rx {

/// Merges and inlines the stages of a kernel (see Stages.h), so that intermediate values stay in
/// registers. Nothing dear is ever computed twice.
void fuseStages(tir::PrimFuncOp kernel);

} // namespace rx
