#include "lib/Analysis/Constants.h"
#include "lib/Schedule/Cpu/LoadTime.h"
#include "lib/Schedule/Cpu/Passes.h"

namespace rx::schedule {

#define GEN_PASS_DEF_LIFTTOLOADTIME
#include "lib/Schedule/Cpu/Passes.h.inc"

namespace {

using namespace relax;

bool isWorthLifting(CallTIROp call, SymbolTable &symbols) {
  auto kernel = symbols.lookup<tir::PrimFuncOp>(call.getCallee());
  WalkResult mayFail = kernel.walk([](Operation *op) {
    return isa<tir::AssertOp, tir::CallOp, tir::ViewOp, sym::CheckOp>(op) ? WalkResult::interrupt()
                                                                          : WalkResult::advance();
  });
  return !kernel.isExternal() && !mayFail.wasInterrupted() && isWorthKeeping(call);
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
  return findConstantOps(function, [&](Operation *op) {
    auto call = dyn_cast<CallTIROp>(op);
    return call ? isWorthLifting(call, symbols) : !op->hasTrait<Operator>();
  });
}

} // namespace rx::schedule
