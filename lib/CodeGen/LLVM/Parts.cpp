#include "lib/CodeGen/LLVM/Parts.h"

namespace rx::codegen {

static LLVM::LLVMFuncOp functionOf(Value value) {
  return cast<LLVM::LLVMFuncOp>(value.getParentBlock()->getParentOp());
}

Parts::Parts(Emitter &b) : emitter(b), whole(b.function) {
  slotCount = b.word(0).getDefiningOp<LLVM::ConstantOp>();
  Value dims = b.spill(slotCount.getResult());
  frame = b.callChecked("rx_new_scratch", b.pointerType,
                        {b.word(RX_INT64), b.word(1), dims, b.word(false), b.where()});
}

void Parts::add(function_ref<void()> body) {
  Emitter &b = emitter;
  LLVM::LLVMFuncOp part =
      b.library.addFunction("part", b.getLoc(), b.wordType, {b.pointerType, b.pointerType});
  part.setOptimizeNone(true);
  part.setNoInline(true);
  parts.push_back(part);
  b.emitInto(part, [&] {
    body();
    b.create<LLVM::ReturnOp>(b.word(0));
  });
  b.propagate(b.create<LLVM::CallOp>(part, ValueRange{b.context, frame}).getResult());
}

Value Parts::slotFor(Value value, LLVM::LLVMFuncOp user, OpBuilder &builder) {
  return builder.create<LLVM::GEPOp>(value.getLoc(), emitter.pointerType, emitter.wordType,
                                     user == whole ? frame : user.getArgument(1),
                                     ArrayRef<LLVM::GEPArg>{slots[value]});
}

Value Parts::importInto(LLVM::LLVMFuncOp user, Value value, OpBuilder &builder) {
  if (value == emitter.context || value == frame)
    return user.getArgument(value == frame);
  if (slots.try_emplace(value, slots.size()).second) {
    OpBuilder after(builder.getContext());
    after.setInsertionPointAfterValue(value);
    after.create<LLVM::StoreOp>(value.getLoc(), value, slotFor(value, functionOf(value), after));
  }
  return builder.create<LLVM::LoadOp>(value.getLoc(), value.getType(),
                                      slotFor(value, user, builder));
}

void Parts::finish(Value &result) {
  if (functionOf(result) != whole)
    result = importInto(whole, result, emitter);
  emitter.callRuntime("rx_free_scratch", {}, frame);
  parts.push_back(whole);
  for (LLVM::LLVMFuncOp function : parts) {
    for (Operation &op : function.getBody().getOps()) {
      OpBuilder builder(&op);
      for (OpOperand &operand : op.getOpOperands())
        if (functionOf(operand.get()) != function)
          operand.set(importInto(function, operand.get(), builder));
    }
  }
  slotCount.setValueAttr(emitter.getI64IntegerAttr(slots.size()));
}

} // namespace rx::codegen
