#include "lib/Analysis/Constants.h"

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

double countElements(TypeRange types) {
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

SetVector<Operation *> collectProducers(Value value, function_ref<bool(Operation *)> admits) {
  SetVector<Operation *> ops;
  SmallVector<std::pair<Operation *, unsigned>> path{{value.getDefiningOp(), 0}};
  while (!path.empty()) {
    auto &[op, next] = path.back();
    if (next == op->getNumOperands()) {
      ops.insert(path.pop_back_val().first);
      continue;
    }
    Operation *producer = op->getOperand(next++).getDefiningOp();
    if (producer && !ops.contains(producer) && (!admits || admits(producer)))
      path.emplace_back(producer, 0);
  }
  return ops;
}

} // namespace rx
