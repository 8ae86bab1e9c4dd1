// Running a small kernel inside the compiler, with the folders of its arithmetic ops.
#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

/// The results of `call` on `operands`: dense elements for tensors, and numbers for scalars. It
/// fails, without a diagnostic, if the kernel would fail, takes more than `mostSteps` ops, or holds
/// an op that cannot be folded.
FailureOr<SmallVector<DenseElementsAttr>> evaluateCall(relax::CallTIROp call,
                                                       tir::PrimFuncOp kernel,
                                                       ArrayRef<Attribute> operands,
                                                       int64_t mostSteps);

} // namespace rx
