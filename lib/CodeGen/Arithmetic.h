// The `arith`, `math` and `vector` ops of kernels, made total: none traps or gives poison.
//
// Lowered code has no `index` and no unsigned types, and holds a 16-bit float as its bits. What is
// left of these dialects afterwards converts to LLVM one op at a time.
#pragma once

#include "dialect/TIR/TIR.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace rx::codegen {

class Emitter;

Type lowerType(Type type);
/// How a lowered type is held in memory: a bool takes a byte.
Type storageType(Type lowered);
Value toStorage(ImplicitLocOpBuilder &builder, Value value);
Value fromStorage(ImplicitLocOpBuilder &builder, Value stored, Type lowered);

/// `element`, or a vector of it if `shaped` is one.
Type withElement(Type shaped, Type element);
/// Sign-extends or truncates.
Value resizeInteger(ImplicitLocOpBuilder &builder, Value value, Type type);

enum class Division : uint8_t {
  Truncate,
  Floor,
  Ceil,
  Remainder,
  Unsigned,
  UnsignedCeil,
  UnsignedRemainder
};
/// A zero divisor gives zero, and the least integer over -1 wraps.
Value emitDivision(ImplicitLocOpBuilder &builder, Division kind, Value lhs, Value rhs);

bool isArithmetic(Operation *op);
/// `operands` and the results are lowered.
SmallVector<Value, 4> emitArithmetic(Emitter &emitter, Operation *op, ValueRange operands);

} // namespace rx::codegen
