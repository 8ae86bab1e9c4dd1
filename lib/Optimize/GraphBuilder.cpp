#include "lib/Optimize/GraphBuilder.h"

#include "lib/Optimize/GraphRewriter.h"

namespace rx {

using namespace relax;

GraphBuilder::GraphBuilder(OpBuilder &rewriter, Operation *op, SymbolTableCollection &symbols,
                           StringRef path)
    : ImplicitLocOpBuilder(originOf(op->getLoc()), op, rewriter.getListener()), symbols(symbols) {
  if (!path.empty())
    setLoc(taking(getLoc(), path));
}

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
  SmallVector<int64_t> order(axes);
  if (auto first = producerOf<PermuteDimsOp>(tensor);
      first && hasKnownShapes(first) &&
      first.getX().getType().getDevice() == tensorType(tensor).getDevice()) {
    SmallVector<int64_t> earlier = axesOf(first);
    for (int64_t &axis : order)
      axis = earlier[axis];
    tensor = first.getX();
  }
  if (llvm::is_sorted(order))
    return tensor;
  return derived(PermuteDimsOp::getOperationName(), tensor,
                 getNamedAttr("axes", getDenseI64ArrayAttr(order)));
}

static SmallVector<int64_t> transposedAxes(int64_t rank) {
  SmallVector<int64_t> axes = llvm::to_vector<6>(llvm::seq(rank));
  std::swap(axes[rank - 2], axes[rank - 1]);
  return axes;
}

Value GraphBuilder::transpose(Value tensor) {
  return permute(tensor, transposedAxes(rankOf(tensor)));
}

Value GraphBuilder::reshape(Value tensor, ArrayRef<sym::Expr> shape) {
  return derived(ReshapeOp::getOperationName(), {tensor, create<ShapeOp>(shape)});
}

bool hasKnownShapes(Operation *op) {
  return llvm::all_of(op->getOperandTypes(), isFullyKnown) &&
         llvm::all_of(op->getResultTypes(), isFullyKnown);
}

bool isFloat32Product(Operation *op) {
  return hasKnownShapes(op) && dtypeOf(op->getOperand(0)).isF32() &&
         dtypeOf(op->getResult(0)).isF32();
}

bool isTransposition(PermuteDimsOp permute) {
  return permute && hasKnownShapes(permute) && rankOf(permute) >= 2 &&
         axesOf(permute) == transposedAxes(rankOf(permute));
}

Value turnAround(GraphBuilder &b, MatmulOp product, function_ref<Value(MatmulOp)> instead) {
  bool isVector = rankOf(product.getRhs()) == 1;
  Value rows = isVector ? Value(product.getRhs()) : b.transpose(product.getRhs());
  Value result = b.derived(MatmulOp::getOperationName(), {rows, b.transpose(product.getLhs())},
                           product->getAttrs());
  if (instead)
    result = instead(result.getDefiningOp<MatmulOp>());
  return isVector ? result : b.transpose(result);
}

} // namespace rx
