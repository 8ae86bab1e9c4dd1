// Creating ops, one checked step at a time. A front end decides which; it holds no rule about them.
#pragma once

#include "dialect/Relax/Relax.h"

#include <unordered_map>

namespace rx {

/// A step that fails has emitted an error.
class ModuleBuilder {
public:
  explicit ModuleBuilder(ModuleOp module) : module(module), builder(module.getContext()) {}

  Block *beginFunction(StringRef name, ArrayRef<tir::Parameter> parameters, Type result,
                       bool impure, Location location);
  LogicalResult finishFunction(Block *body, Value result, bool inferResult, bool inferPurity,
                               Location location);

  Block *beginKernel(StringRef name, ArrayRef<tir::Parameter> parameters, Location location);
  /// Infers the modes of the parameters that are `undeclared`.
  static LogicalResult finishKernel(Block *body, const llvm::BitVector &undeclared);
  /// The name of an earlier kernel that equals this one, which is then erased; or else its own.
  StringRef shareKernel(StringRef name);
  /// Whether `shareKernel` also looks among the private kernels that it was never given.
  bool sharesPrivateKernels = false;

  /// Makes `values`, which are all the arguments of `body`, its parameters in this order. Handles
  /// on them go stale.
  static void setParameters(Block *body, ArrayRef<tir::Parameter> parameters, ValueRange values);

  using Arguments = std::vector<std::pair<Type, Location>>;
  /// A stand-in for an op with regions, so that what is built in them has its real ancestors.
  static Operation *draft(Block *parent, StringRef name, ArrayRef<Arguments> regions,
                          Location location);
  /// Appends an op, which takes over the regions of a `standIn`, and derives its types. After an
  /// error the caller rolls back, since the op or its draft may be left in the block.
  FailureOr<Operation *> create(Block *parent, OperationState &state, ArrayRef<int32_t> segments,
                                Operation *standIn);

  LogicalResult rename(StringRef name, StringRef newName);
  SymbolTable &table() { return symbols.getSymbolTable(module); }
  MLIRContext *getContext() { return module.getContext(); }

private:
  Block *add(FunctionOpInterface function);
  tir::PrimFuncOp findPrivateEqual(tir::PrimFuncOp kernel);
  LogicalResult verifyNewOp(Operation *op);

  ModuleOp module;
  OpBuilder builder;
  SymbolTableCollection symbols;
  std::unordered_map<size_t, SmallVector<tir::PrimFuncOp, 1>> kernels;
};

} // namespace rx
