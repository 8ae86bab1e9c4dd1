// The `arith`, `math` and `vector` ops of kernels, made total: none traps or gives poison.
// What is left of these dialects afterwards converts to LLVM one op at a time.
#pragma once

#include "lib/CodeGen/Types/Types.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace rx::codegen {

class Emitter;

Value toStorage(ImplicitLocOpBuilder &builder, Value value);
Value fromStorage(ImplicitLocOpBuilder &builder, Value stored, Type lowered);

/// Sign-extends or truncates.
Value resizeInteger(ImplicitLocOpBuilder &builder, Value value, Type type);

/// A zero divisor gives zero, and the least integer over -1 wraps.
Value emitDivision(ImplicitLocOpBuilder &builder, Division kind, Value lhs, Value rhs);

bool isArithmetic(Operation *op);
/// `operands` and the results are lowered.
SmallVector<Value, 4> emitArithmetic(Emitter &emitter, Operation *op, ValueRange operands);

} // namespace rx::codegen
