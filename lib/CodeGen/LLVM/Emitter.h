// What emitting any function needs: control flow, calls of the runtime, sizes and failure.
#pragma once

#include "lib/CodeGen/LLVM/Library.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace rx::codegen {

using Values = SmallVector<Value, 4>;
using Predicate = arith::CmpIPredicate;

/// Writes the body of one LLVM function, whose first argument is the runtime's context. A function
/// that returns a pointer fails with null; any other, with a nonzero status.
class Emitter : public ImplicitLocOpBuilder {
public:
  Emitter(Library &library, LLVM::LLVMFuncOp function);

  /// Lets `body` write the whole of another function.
  void emitInto(LLVM::LLVMFuncOp other, function_ref<void()> body);

  Value word(int64_t value);
  Value compare(Predicate predicate, Value lhs, Value rhs);
  Value addressOf(Operation *symbol);
  Value string(StringRef text);
  /// One after the other, each with its terminator.
  Value strings(ArrayRef<std::string> texts);
  /// `model.py:3:1: `, or nothing.
  std::string origin();
  Value where() { return string(origin()); }

  Value offset(Value pointer, Type element, Value index);
  Value loadField(Type type, Value pointer, int64_t byteOffset);
  /// Memory in the function's frame.
  Value reserveStack(int64_t bytes, unsigned alignment);
  /// An array of words or pointers, which lasts until the next one is made.
  Value spill(ValueRange words);

  /// Calls a function of the runtime that takes no context. A null `result` is void.
  Value callPlain(StringRef name, Type result, ValueRange arguments);
  Value callRuntime(StringRef name, Type result, ValueRange arguments);
  /// Fails if `result`, a pointer or a status, tells of a failure.
  Value propagate(Value result);
  Value callChecked(StringRef name, Type result, ValueRange arguments) {
    return propagate(callRuntime(name, result, arguments));
  }
  void propagateIf(Value failed);
  /// Fails with the message that `describe` emits, by calling `report`.
  void require(Value holds, function_ref<void()> describe);
  void require(Value holds, const sym::Message &message);
  void require(const sym::Condition &condition);
  void report(ArrayRef<std::string> text, ValueRange values);

  Values branch(Value condition, TypeRange results, function_ref<Values()> thenBody,
                function_ref<Values()> elseBody);
  /// `body` maps the carried values to the condition for the next iteration and their next values.
  Values repeat(Value condition, ValueRange inits, function_ref<Values(ValueRange)> body);
  Values loop(Value begin, Value end, ValueRange inits,
              function_ref<Values(Value, ValueRange)> body);

  void bind(sym::Expr symbol, Value value);
  /// A new symbol for a size that is not negative.
  sym::Expr bindFresh(Value size);
  /// An expression for any integer.
  sym::Expr bindSigned(Value integer);
  /// Fails the call on overflow.
  Value evaluate(sym::Expr expr);
  Values evaluate(ArrayRef<sym::Expr> exprs);
  /// For what the sizes of existing arrays bound.
  Value evaluateUnchecked(sym::Expr expr) { return emitExpr(expr, nullptr); }

  Library &library;
  LLVM::LLVMFuncOp function;
  const Value context;
  const Type wordType, pointerType;

private:
  Block *addBlock(TypeRange arguments = {});
  Block *failureBlock();
  /// Emits code that does not dominate what follows it.
  Values inScope(function_ref<Values()> body);
  Value emitExpr(sym::Expr expr, Value *overflow);

  Block *failure = nullptr;
  LLVM::AllocaOp spillArea;
  size_t spillWords = 0;
  DenseMap<sym::Expr, Value> symbolValues, evaluated;
  SmallVector<sym::Expr> evaluationOrder;
};

} // namespace rx::codegen
