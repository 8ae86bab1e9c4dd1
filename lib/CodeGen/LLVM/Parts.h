// LLVM's time grows faster than a function's length, so a long graph is emitted in parts.
#pragma once

#include "lib/CodeGen/LLVM/Emitter.h"

namespace rx::codegen {

/// Functions that each hold a stretch of another. While they are emitted, any may use the values of
/// the rest; `finish` then passes those through a frame, which lies on the heap.
class Parts {
public:
  /// Allocates the frame, at a point that must dominate all parts.
  explicit Parts(Emitter &emitter);

  /// Emits `body` as a function of its own, and a call of that.
  void add(function_ref<void()> body);
  /// Frees the frame. No more code may use a value of a part.
  void finish(Value &result);

private:
  Value importInto(LLVM::LLVMFuncOp user, Value value, OpBuilder &builder);
  Value slotFor(Value value, LLVM::LLVMFuncOp user, OpBuilder &builder);

  Emitter &emitter;
  LLVM::LLVMFuncOp whole;
  SmallVector<LLVM::LLVMFuncOp> parts;
  LLVM::ConstantOp slotCount;
  Value frame;
  DenseMap<Value, int32_t> slots;
};

} // namespace rx::codegen
