// Copying what a graph calls into a new kernel.
#pragma once

#include "lib/Rewrite/KernelDraft.h"
#include "mlir/IR/IRMapping.h"

namespace rx {

/// Whether each size of the call has an expression in the caller's symbols, in which a draft is
/// written.
bool canInline(relax::CallTIROp call, SymbolTableCollection &symbols);

/// Appends a copy of the callee's body. `buffers` has the draft's own buffer for some of the
/// caller's values, and gains the call's results: parameters if they are `outputs`.
LogicalResult inlineCall(KernelDraft &draft, relax::CallTIROp call, bool outputs,
                         IRMapping &buffers, SymbolTableCollection &symbols);

/// Appends a block that copies a buffer into one of another shape. The sizes are constant.
void appendReshape(KernelDraft &draft, Value input, Value output);

} // namespace rx
