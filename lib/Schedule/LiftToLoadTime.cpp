#include "lib/Schedule/LoadTime.h"
#include "lib/Schedule/Passes.h"
#include "mlir/Analysis/TopologicalSortUtils.h"

namespace rx::schedule {

#define GEN_PASS_DEF_LIFTTOLOADTIME
#include "lib/Schedule/Passes.h.inc"

namespace {

using namespace relax;

/// A lifted result is kept for good, so it may outgrow its operands only as padding does.
constexpr double mostGrowth = 8, freeElements = 1 << 16;

bool isStatic(Type type) {
  auto symbolic = dyn_cast<sym::SymbolicType>(type);
  return tir::isElementType(type) ||
         (symbolic && symbolic.hasRank() && llvm::all_of(symbolic.getDims(), [](sym::Expr dim) {
            return dim.getConstant().has_value();
          }));
}

double countElements(TypeRange types) {
  double total = 0;
  for (auto tensor : llvm::make_filter_range(types, llvm::IsaPred<relax::TensorType>)) {
    double elements = 1;
    for (sym::Expr dim : cast<relax::TensorType>(tensor).getShape())
      elements *= dim.getValue();
    total += elements;
  }
  return total;
}

bool isWorthLifting(CallTIROp call, SymbolTable &symbols) {
  auto kernel = symbols.lookup<tir::PrimFuncOp>(call.getCallee());
  WalkResult mayFail = kernel.walk([](Operation *op) {
    return isa<tir::AssertOp, tir::CallOp, tir::ViewOp, sym::CheckOp>(op) ? WalkResult::interrupt()
                                                                          : WalkResult::advance();
  });
  return !kernel.isExternal() && !mayFail.wasInterrupted() &&
         countElements(call.getResultTypes()) <=
             mostGrowth * countElements(call.getOperandTypes()) + freeElements;
}

/// The op that makes `value`, and all that it depends on, in order.
SetVector<Operation *> collectProducers(Value value) {
  SetVector<Operation *> ops;
  ops.insert(value.getDefiningOp());
  for (size_t index = 0; index < ops.size(); ++index)
    for (Value operand : ops[index]->getOperands())
      ops.insert(operand.getDefiningOp());
  return topologicalSort(ops);
}

FuncOp outline(Value value, const SetVector<Operation *> &producers, FuncOp user,
               SymbolTable &symbols) {
  OpBuilder builder(value.getContext());
  auto function = builder.create<FuncOp>(value.getLoc(), "at_load", ArrayRef<tir::Parameter>(),
                                         value.getType());
  function->setAttr(RelaxDialect::atLoadAttrName, builder.getUnitAttr());
  builder.setInsertionPointToEnd(&function.getBody().front());
  IRMapping mapping;
  for (Operation *op : producers)
    builder.clone(*op, mapping);
  builder.create<ReturnOp>(value.getLoc(), mapping.lookup(value));
  symbols.insert(function, user->getIterator());
  return function;
}

void lift(FuncOp function, SymbolTable &symbols) {
  DenseSet<Operation *> loadTime = findLoadTimeOps(function, symbols);
  SmallVector<Operation *> ordered;
  function.walk([&](Operation *op) {
    if (loadTime.contains(op))
      ordered.push_back(op);
  });
  auto isAtRunTime = [&](OpOperand &use) { return !loadTime.contains(use.getOwner()); };
  bool changed = false;
  for (Operation *op : ordered) {
    for (Value value : op->getResults()) {
      if (llvm::none_of(value.getUses(), isAtRunTime))
        continue;
      SetVector<Operation *> producers = collectProducers(value);
      if (llvm::none_of(producers, llvm::IsaPred<CallTIROp>))
        continue;
      FuncOp lifted = outline(value, producers, function, symbols);
      OpBuilder builder(op);
      Value call = builder.create<CallOp>(op->getLoc(), value.getType(), lifted.getName(),
                                          ValueRange(), builder.getArrayAttr({}));
      value.replaceUsesWithIf(call, isAtRunTime);
      changed = true;
    }
  }
  for (Operation *op : llvm::reverse(ordered))
    if (changed && op->use_empty())
      op->erase();
}

struct LiftToLoadTime : impl::LiftToLoadTimeBase<LiftToLoadTime> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto function : llvm::to_vector(getOperation().getOps<FuncOp>()))
      if (!function->hasAttr(RelaxDialect::atLoadAttrName))
        lift(function, symbols);
  }
};

} // namespace

DenseSet<Operation *> findLoadTimeOps(FuncOp function, SymbolTable &symbols) {
  DenseSet<Operation *> ops;
  function.walk([&](Operation *op) {
    if (!isa<WeightOp, ConstantOp, ScalarOp, ShapeOp, sym::ValueOp, ReshapeOp, CallTIROp>(op) ||
        !llvm::all_of(op->getResultTypes(), isStatic) ||
        !llvm::all_of(op->getOperands(),
                      [&](Value value) { return ops.contains(value.getDefiningOp()); }))
      return;
    if (auto call = dyn_cast<CallTIROp>(op); !call || isWorthLifting(call, symbols))
      ops.insert(op);
  });
  return ops;
}

} // namespace rx::schedule
