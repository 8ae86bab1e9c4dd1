// An external kernel as a call of its C function: the parameters, then the symbols.
#include "lib/Analysis/ExternalKernels.h"
#include "lib/CodeGen/LLVM/Arithmetic.h"
#include "lib/CodeGen/LLVM/Emitter.h"
#include "lib/CodeGen/LLVM/Functions.h"

namespace rx::codegen {

void emitExternal(Library &library, tir::PrimFuncOp kernel) {
  LLVM::LLVMFuncOp code = library.codeOf(kernel);
  Emitter b(library, code);
  Values operands{b.loadField(b.pointerType, b.addressOf(library.addExternal(kernel)), 0)};
  llvm::append_range(operands, code.getArguments().drop_front());
  // C passes narrow integers as 32 bits.
  for (auto [operand, type] : llvm::zip(llvm::drop_begin(operands), kernel.getArgumentTypes())) {
    if (!type.isInteger() || type.getIntOrFloatBitWidth() >= 32)
      continue;
    operand = type.isUnsignedInteger() || type.isInteger(1)
                  ? Value(b.create<arith::ExtUIOp>(b.getI32Type(), operand))
                  : b.create<arith::ExtSIOp>(b.getI32Type(), operand);
  }
  auto call = [&](Type result) {
    auto type = LLVM::LLVMFunctionType::get(
        result, llvm::to_vector(ValueRange(operands).drop_front().getTypes()));
    return b.create<LLVM::CallOp>(type, operands).getResult();
  };
  ExternalResult returned = externalResultOf(kernel);
  if (returned != ExternalResult::Status)
    operands.truncate(1 + kernel.getNumArguments());
  if (returned == ExternalResult::Value) {
    Value target = operands.pop_back_val();
    Type element = cast<tir::BufferType>(kernel.getArgumentTypes().back()).getElementType();
    b.create<LLVM::StoreOp>(call(storageType(lowerType(element))), target);
  } else if (returned == ExternalResult::Nothing) {
    call(LLVM::LLVMVoidType::get(b.getContext()));
  }
  if (returned != ExternalResult::Status)
    return (void)b.create<LLVM::ReturnOp>(b.word(0));
  Value status = b.create<arith::ExtSIOp>(b.wordType, call(b.getI32Type()));
  b.require(b.compare(Predicate::eq, status, b.word(0)), [&] {
    b.report(
        {"the external kernel '" + externalSymbolOf(kernel).str() + "' failed with status ", ""},
        status);
  });
  b.create<LLVM::ReturnOp>(b.word(0));
}

} // namespace rx::codegen
