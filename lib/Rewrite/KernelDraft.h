// Writing a new kernel in terms of its caller's values and symbols.
#pragma once

#include "dialect/Relax/Relax.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace rx {

/// Adds functions to the end of a module under names that are free.
class FunctionAdder {
public:
  FunctionAdder(ModuleOp module, SymbolTableCollection &symbols)
      : table(symbols.getSymbolTable(module)) {}
  void add(Operation *function, StringRef stem);

private:
  SymbolTable &table;
  /// Spares each new `add_n` a search through all earlier ones.
  llvm::StringMap<unsigned> suffixes;
};

/// A builder that starts in the body of a kernel which is not yet part of a module.
class KernelDraft : public ImplicitLocOpBuilder {
public:
  explicit KernelDraft(Location location);

  /// The parameter that stands for a tensor or scalar of the caller.
  Value input(Value operand);
  /// The inverse of `input`; null for any other value.
  Value operandOf(Value parameter) const;
  /// Forgets the inputs that nothing reads any more.
  void dropUnreadInputs();
  /// A new `out` parameter for a result of the call.
  Value output(relax::TensorType type);
  tir::PrimFuncOp getKernel() { return *kernel; }

  /// Adds the kernel to the module, and calls it where `caller` points. Symbols that no input shows
  /// outright are passed as scalars.
  relax::CallTIROp finish(OpBuilder &caller, Location location, FunctionAdder &adder,
                          StringRef stem);

private:
  OwningOpRef<tir::PrimFuncOp> kernel;
  llvm::MapVector<Value, Value> inputs;
  SmallVector<Type> resultTypes;
};

} // namespace rx
