#include "lib/Optimize/GraphBuilder.h"

namespace rx {

using namespace relax;

Value GraphBuilder::derived(StringRef name, ValueRange operands,
                            ArrayRef<NamedAttribute> attributes) {
  OperationState state(getLoc(), name, operands, {}, attributes);
  return (*createDerived(*this, state, symbols))->getResult(0);
}

Value GraphBuilder::convert(Value tensor, Type dtype) {
  return derived(AstypeOp::getOperationName(), tensor, getNamedAttr("dtype", TypeAttr::get(dtype)));
}

Value GraphBuilder::scalar(TypedAttr value) {
  auto elements = DenseElementsAttr::get(RankedTensorType::get({}, value.getType()),
                                         ArrayRef<Attribute>(value));
  return derived(ConstantOp::getOperationName(), {}, getNamedAttr("value", elements));
}

Value GraphBuilder::permute(Value tensor, ArrayRef<int64_t> axes) {
  return derived(PermuteDimsOp::getOperationName(), tensor,
                 getNamedAttr("axes", getDenseI64ArrayAttr(axes)));
}

Value GraphBuilder::reshape(Value tensor, ArrayRef<sym::Expr> shape) {
  return derived(ReshapeOp::getOperationName(), {tensor, create<ShapeOp>(shape)});
}

void replaceResult(Operation *op, Value result) {
  result.setType(op->getResult(0).getType());
  result.getDefiningOp()->setLoc(op->getLoc());
  op->getResult(0).replaceAllUsesWith(result);
  op->erase();
}

bool isKnownProduct(Operation *op) {
  return isa<MatmulOp, ConvOp>(op) && llvm::all_of(op->getOperandTypes(), isFullyKnown) &&
         isFullyKnown(op->getResult(0).getType());
}

bool isFloat32Product(Operation *op) {
  return isKnownProduct(op) && tensorType(op->getOperand(0)).getElementType().isF32() &&
         tensorType(op->getResult(0)).getElementType().isF32();
}

} // namespace rx
