#include "lib/Rewrite/Edits.h"

namespace rx {

void setType(RewriterBase &rewriter, Value value, Type type) {
  Operation *owner = value.getDefiningOp();
  if (value.getType() != type)
    rewriter.modifyOpInPlace(owner ? owner : value.getParentBlock()->getParentOp(),
                             [&] { value.setType(type); });
}

void setOperand(RewriterBase &rewriter, OpOperand &use, Value value) {
  rewriter.modifyOpInPlace(use.getOwner(), [&] { use.set(value); });
}

void setSignature(RewriterBase &rewriter, relax::FuncOp function, Type result) {
  rewriter.modifyOpInPlace(function, [&] {
    function.setType(rewriter.getFunctionType(function.getBody().getArgumentTypes(), result));
  });
}

void narrowResultType(RewriterBase &rewriter, relax::FuncOp function) {
  Type result = relax::eraseSymbols(function.getReturnedValue().getType(),
                                    relax::symbolsBoundIn(function.getBody()));
  setSignature(rewriter, function, relax::withDevicesOf(result, function.getResultType()));
}

void substituteSymbols(RewriterBase &rewriter, Operation *root, const sym::Substitution &values) {
  rewriter.modifyOpInPlace(root, [&] { sym::substitute(root, values); });
}

} // namespace rx
