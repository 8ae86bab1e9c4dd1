// The calls that decode packed weights. Fusion puts them into every kernel that reads their result,
// so that the weights are never expanded whole.
#pragma once

#include "dialect/Relax/Relax.h"
#include "lib/Analysis/Stages.h"
#include "lib/Rewrite/KernelDraft.h"

namespace rx {

/// Finds those calls in `block`, with the ones that only widen their scales. So that they can join
/// their readers' groups, it gives each reader its own copy, and turns reshapes into data movement.
DenseSet<Operation *> isolateUnpacking(Block &block, RewriterBase &rewriter, FunctionAdder &adder,
                                       function_ref<StageKind(relax::CallTIROp)> kindOf,
                                       function_ref<bool(relax::CallTIROp)> isConstant);

} // namespace rx
