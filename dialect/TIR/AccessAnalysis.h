// What a kernel does to each of its buffers, through views and nested calls.
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx::tir {

/// Each op is null if there is none.
struct BufferUse {
  Operation *firstWrite = nullptr;
  /// A read that provably can see an element that the kernel has not written.
  Operation *earlyRead = nullptr;
  /// Whether there is a read that is not proved to follow the writes it needs.
  bool mayReadEarly = false;
  /// Whether every element is written. `No` means that some sizes provably leave a gap.
  sym::Truth covered = sym::Truth::No;
};

/// `root` is a parameter or an allocation of a kernel with a body. A nested call counts as writing
/// all of an `out` argument unless `isCoveredBy(call, argument)` is given and denies it.
BufferUse analyzeBuffer(Value root, function_ref<bool(CallOp, unsigned)> isCoveredBy = nullptr);

/// Verifies the kernel, then sets the modes of the parameters in `undeclared` from its body.
LogicalResult inferAccess(PrimFuncOp kernel, const llvm::BitVector &undeclared);

LogicalResult verifyAccess(PrimFuncOp kernel);
/// Refuses indices that are provably out of bounds.
LogicalResult verifyBounds(PrimFuncOp kernel);

} // namespace rx::tir
