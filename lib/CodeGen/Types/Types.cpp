#include "lib/CodeGen/Types/Types.h"

#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/IR/TypeUtilities.h"

namespace rx::codegen {

Type withElement(Type shaped, Type element) {
  auto vector = dyn_cast<VectorType>(shaped);
  return vector ? vector.clone(element) : element;
}

Type lowerType(Type type) {
  MLIRContext *context = type.getContext();
  if (isa<sym::ArrayType>(type))
    return LLVM::LLVMPointerType::get(context);
  Type element = getElementTypeOrSelf(type);
  if (isa<IndexType, sym::DimType>(element))
    return withElement(type, IntegerType::get(context, 64));
  if (isa<IntegerType, Float16Type, BFloat16Type>(element))
    return withElement(type, IntegerType::get(context, element.getIntOrFloatBitWidth()));
  return type;
}

Type storageType(Type lowered) {
  return getElementTypeOrSelf(lowered).isInteger(1)
             ? withElement(lowered, IntegerType::get(lowered.getContext(), 8))
             : lowered;
}

} // namespace rx::codegen
