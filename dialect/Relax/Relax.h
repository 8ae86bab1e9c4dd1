// The relax dialect: its types, and every op but the tensor operators (see Operators.h).
#pragma once

#include "dialect/TIR/TIR.h"
#include "mlir/IR/BuiltinOps.h"

#include "dialect/Relax/Dialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialect/Relax/Attrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialect/Relax/Types.h.inc"

namespace rx::relax {

class Derivation;

/// Everything outside the program: what printing and foreign functions change.
struct WorldResource : SideEffects::Resource::Base<WorldResource> {
  StringRef getName() final { return "World"; }
};

LogicalResult verifyInFunction(Operation *op);
LogicalResult verifyDerivedTypes(Operation *op);

template <typename ConcreteOp>
struct InFunction : OpTrait::TraitBase<ConcreteOp, InFunction> {
  static LogicalResult verifyTrait(Operation *op) { return verifyInFunction(op); }
};

/// Marks the ops that legalisation replaces by kernels, and among them the elementwise ones.
template <typename ConcreteOp>
struct Operator : OpTrait::TraitBase<ConcreteOp, Operator> {};
template <typename ConcreteOp>
struct Elementwise : OpTrait::TraitBase<ConcreteOp, Elementwise> {};

void nameResults(Operation *op, OpAsmSetValueNameFn setName);
ParseResult parseValueOp(OpAsmParser &parser, OperationState &state);
void printValueOp(OpAsmPrinter &printer, Operation *op);

} // namespace rx::relax

#include "dialect/Relax/OpInterfaces.h.inc"
#define GET_OP_CLASSES
#include "dialect/Relax/Ops.h.inc"

#include "dialect/Relax/Derivation.h"
#include "dialect/Relax/Function.h"
#include "dialect/Relax/Locations.h"
#include "dialect/Relax/TypeRelations.h"
