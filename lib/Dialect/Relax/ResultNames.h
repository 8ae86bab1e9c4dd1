// MLIR's parser forgets the names of values. Ops are registered through this wrapper, whose parser
// puts the name of the result into the op's location.
#pragma once

#include "dialect/Relax/Relax.h"

namespace rx::relax {

void keepResultName(OpAsmParser &parser, OperationState &state);

template <typename Op>
struct KeepsResultName : Op {
  using Op::Op;
  static ParseResult parse(OpAsmParser &parser, OperationState &state) {
    keepResultName(parser, state);
    return Op::parse(parser, state);
  }
};

} // namespace rx::relax

/// The wrapper is the same op.
template <typename Wrapped>
class mlir::detail::TypeIDResolver<rx::relax::KeepsResultName<Wrapped>> {
public:
  static mlir::TypeID resolveTypeID() { return mlir::TypeID::get<Wrapped>(); }
};

namespace rx::relax {

template <typename... Ops>
void addNamedOperations(Dialect &dialect) {
  (RegisteredOperationName::insert<KeepsResultName<Ops>>(dialect), ...);
}

} // namespace rx::relax
