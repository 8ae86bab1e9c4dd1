// Changes in place that MLIR's rewriter has no method for, made so that it is told of them.
#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

void setType(RewriterBase &rewriter, Value value, Type type);
void setOperand(RewriterBase &rewriter, OpOperand &use, Value value);
/// Makes the function's type that of its entry block's arguments and of `result`.
void setSignature(RewriterBase &rewriter, relax::FuncOp function, Type result);
/// Declares the result as precisely as the returned value allows.
void narrowResultType(RewriterBase &rewriter, relax::FuncOp function);
void substituteSymbols(RewriterBase &rewriter, Operation *root, const sym::Substitution &values);

} // namespace rx
