// The generated code of the operators, apart from the other ops so that both build in parallel.
#include "dialect/Relax/Operators.h"

#include "lib/Dialect/Relax/ResultNames.h"

#define GET_OP_CLASSES
#include "dialect/Relax/Operators.cpp.inc"

void rx::relax::RelaxDialect::registerOperators() {
  addNamedOperations<
#define GET_OP_LIST
#include "dialect/Relax/Operators.cpp.inc"
      >(*this);
}
