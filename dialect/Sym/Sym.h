// The sym dialect: expressions, the types that hold them, and run-time checks on them.
#pragma once

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace rx {
using namespace mlir;
} // namespace rx

namespace rx::sym {

/// A `Product` is `value` times its operands, which are atoms (`Symbol` to `Broadcast`). A `Sum` is
/// `value` plus its operands, which are atoms or products.
enum class ExprKind : uint8_t {
  Constant,
  Symbol,
  FloorDiv,
  Min,
  Max,
  Broadcast,
  Product,
  Sum,
  Unknown,
  Invalid
};

class ExprAttr;
using Expr = ExprAttr;
struct Condition;

/// Written by whatever can fail at run time. The write keeps an op alive but leaves it pure.
struct StatusResource : SideEffects::Resource::Base<StatusResource> {
  StringRef getName() final { return "Status"; }
};

/// Marks a type whose symbols are its own, such as a function type.
template <typename ConcreteType>
struct OwnSymbolScope : TypeTrait::TraitBase<ConcreteType, OwnSymbolScope> {};

} // namespace rx::sym

#include "dialect/Sym/Dialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialect/Sym/Attrs.h.inc"

#include "dialect/Sym/OpInterfaces.h.inc"
#include "dialect/Sym/TypeInterfaces.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialect/Sym/Types.h.inc"
#define GET_OP_CLASSES
#include "dialect/Sym/Ops.h.inc"

#include "dialect/Sym/Condition.h"
#include "dialect/Sym/Expr.h"
#include "dialect/Sym/Prover.h"
#include "dialect/Sym/Symbols.h"
