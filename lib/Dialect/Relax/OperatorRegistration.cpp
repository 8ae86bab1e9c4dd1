// The generated code of the operators, apart from the other ops so that both build in parallel.
#include "dialect/Relax/Operators.h"

#define GET_OP_CLASSES
#include "dialect/Relax/Operators.cpp.inc"

void rx::relax::RelaxDialect::registerOperators() {
  addOperations<
#define GET_OP_LIST
#include "dialect/Relax/Operators.cpp.inc"
      >();
}
