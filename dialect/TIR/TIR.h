// The tir dialect: kernels, as loops over buffers.
#pragma once

#include "dialect/Sym/Sym.h"
#include "dialect/TIR/Hint.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

#include "dialect/TIR/Dialect.h.inc"
#include "dialect/TIR/Enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialect/TIR/Attrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialect/TIR/Types.h.inc"

namespace rx::tir {

/// One parameter of a kernel or a Relax function.
struct Parameter {
  StringAttr name;
  Type type;
  Access access;
  Location location;
};

LogicalResult verifyInKernel(Operation *op);

template <typename ConcreteOp>
struct InKernel : OpTrait::TraitBase<ConcreteOp, InKernel> {
  static LogicalResult verifyTrait(Operation *op) { return verifyInKernel(op); }
};

bool isElementType(Type type);
/// The type that a kernel computes with: unsigned integers become signless.
Type computeType(Type elementType);
/// The NumPy name, such as `float32`, for messages.
std::string dtypeName(Type elementType);
int64_t elementBytes(Type elementType);
LogicalResult verifyArrayType(function_ref<InFlightDiagnostic()> emitError,
                              ArrayRef<sym::Expr> dims, Type elementType);

/// The parameter or allocation that `buffer` is a view of.
Value rootBuffer(Value buffer);
/// Calls `visit` for each use of a buffer or of a view of it.
void forEachUse(Value buffer, function_ref<void(OpOperand &)> visit);

} // namespace rx::tir

#define GET_OP_CLASSES
#include "dialect/TIR/Ops.h.inc"

#include "dialect/TIR/Signature.h"
