// Result types from operands: the one mechanism behind building, verifying and refining ops.
#pragma once

#include "dialect/Relax/Relax.h"

namespace rx::relax {

/// What `deriveTypes` fills in: result types, and the conditions left for run time.
class Derivation : public sym::Requirements {
public:
  Derivation(Operation *op, SymbolTableCollection &symbols);

  /// An error that starts with the op's short name.
  InFlightDiagnostic error();
  /// Like `require`, with the op's short name first. A compile-time error points at `culprit` too.
  LogicalResult expect(sym::Expr lhs, sym::Relation relation, sym::Expr rhs, Describe describe,
                       Value culprit = {});

  /// Adds a result, on the device that the tensor operands agree on. No dims means no rank.
  LogicalResult addTensor(std::optional<ArrayRef<sym::Expr>> dims, Type elementType);
  LogicalResult add(Type type);

  Operation *op;
  SymbolTableCollection &symbols;
  SmallVector<Type, 1> types;
};

/// Derives `op`'s types afresh. Where a written result type has a device, it stays.
FailureOr<Derivation> derive(Operation *op, SymbolTableCollection &symbols);
/// Checks that the written result types are the derived ones, or less precise.
LogicalResult verifyDerivedTypes(Operation *op, SymbolTableCollection &symbols);

/// Creates a `DerivesTypes` op with derived result types, or emits an error and creates nothing.
/// `state.types` is needed only by `match_cast` and for the symbols that a kernel call leaves open;
/// `state` must hold the regions, and `operandSegmentSizes` where the op has that attribute.
FailureOr<Operation *> createDerived(OpBuilder &builder, OperationState &state,
                                     SymbolTableCollection &symbols);

/// `call_tir` or `call_tir_inplace`, seen parameter by parameter.
struct KernelCall {
  struct Slot {
    tir::Parameter parameter;
    /// Null for a parameter that the call allocates.
    Value operand;
    /// -1 for a parameter that is only read.
    int result;
  };
  tir::PrimFuncOp kernel;
  SmallVector<Slot> slots;
  /// The kernel's symbols in terms of the caller's.
  sym::Substitution symbols;
};
FailureOr<KernelCall> matchKernelCall(Operation *call, SymbolTableCollection &symbols,
                                      sym::Requirements &requirements);

} // namespace rx::relax
