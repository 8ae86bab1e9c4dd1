#include "lib/Analysis/Constants.h"

#include "mlir/Analysis/TopologicalSortUtils.h"

namespace rx {

using namespace relax;

static bool isStatic(Type type) {
  auto symbolic = dyn_cast<sym::SymbolicType>(type);
  return tir::isElementType(type) ||
         (symbolic && symbolic.hasRank() && llvm::all_of(symbolic.getDims(), [](sym::Expr dim) {
            return dim.getConstant().has_value();
          }));
}

DenseSet<Operation *> findConstantOps(Operation *root, function_ref<bool(Operation *)> admits) {
  DenseSet<Operation *> ops;
  root->walk([&](Operation *op) {
    if ((op->hasTrait<Operator>() ||
         isa<WeightOp, ConstantOp, ScalarOp, ShapeOp, sym::ValueOp, ReshapeOp, CallTIROp>(op)) &&
        llvm::all_of(op->getResultTypes(), isStatic) &&
        llvm::all_of(op->getOperands(), [&](Value v) { return ops.contains(v.getDefiningOp()); }) &&
        (!admits || admits(op)))
      ops.insert(op);
  });
  return ops;
}

static double countElements(TypeRange types) {
  double total = 0;
  for (auto tensor : llvm::make_filter_range(types, llvm::IsaPred<relax::TensorType>)) {
    double elements = 1;
    for (sym::Expr dim : cast<relax::TensorType>(tensor).getShape())
      elements *= static_cast<double>(dim.getValue());
    total += elements;
  }
  return total;
}

bool isWorthKeeping(Operation *op) {
  constexpr double mostGrowth = 8, freeElements = 1 << 16;
  return isa<WeightOp, ConstantOp>(op) ||
         countElements(op->getResultTypes()) <=
             mostGrowth * countElements(op->getOperandTypes()) + freeElements;
}

SetVector<Operation *> collectProducers(Value value) {
  SetVector<Operation *> ops;
  ops.insert(value.getDefiningOp());
  for (size_t index = 0; index < ops.size(); ++index)
    for (Value operand : ops[index]->getOperands())
      ops.insert(operand.getDefiningOp());
  return topologicalSort(ops);
}

} // namespace rx
