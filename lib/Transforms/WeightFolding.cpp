#include "lib/Transforms/WeightFolding.h"

#include "lib/Analysis/Constness.h"
#include "lib/Rewrite/DeadCode.h"
#include "mlir/IR/IRMapping.h"

namespace rx {
namespace {

using namespace relax;

/// Whether this machine can compute the op, without external code.
bool canRunHere(Operation *op, SymbolTable &symbols) {
  for (auto tensor :
       llvm::make_filter_range(op->getResultTypes(), llvm::IsaPred<relax::TensorType>))
    if (VDeviceAttr device = cast<relax::TensorType>(tensor).getDevice())
      if (device.getKind() != "cpu" && device.getKind() != "llvm")
        return false;
  auto call = dyn_cast<CallTIROp>(op);
  auto kernel = call ? symbols.lookup<tir::PrimFuncOp>(call.getCallee()) : nullptr;
  return !kernel ||
         (!kernel.isExternal() &&
          !kernel.walk([](tir::CallOp) { return WalkResult::interrupt(); }).wasInterrupted());
}

/// The tensors that are computed from constants alone, and used by something that is not.
SmallVector<Value> findFoldable(ModuleOp module) {
  SymbolTableCollection symbols;
  SmallVector<Value> foldable;
  for (auto function : module.getOps<FuncOp>()) {
    Constness constness(function, symbols, [&](Operation *op) {
      return !op->getNumRegions() && !isa<CompositeOp>(op->getParentOp()) &&
             canRunHere(op, symbols.getSymbolTable(module));
    });
    auto isFolded = [&](Operation *op) {
      return constness.isKept(op) && constness.stageOf(op->getResult(0)) == Constness::atLoad;
    };
    function.walk([&](Operation *op) {
      if (isFolded(op) && (op->hasTrait<Operator>() || isa<ReshapeOp, CallTIROp>(op)))
        for (Value result : op->getResults())
          if (!llvm::all_of(result.getUsers(), isFolded))
            foldable.push_back(result);
    });
  }
  return foldable;
}

} // namespace

OwningOpRef<ModuleOp> outlineFoldable(ModuleOp source) {
  auto module = source.cloneWithoutRegions();
  auto builder = OpBuilder::atBlockEnd(&module.getBodyRegion().emplaceBlock());
  for (auto kernel : source.getOps<tir::PrimFuncOp>())
    cast<tir::PrimFuncOp>(builder.clone(*kernel)).setPrivate();
  SymbolTable symbols(module);
  for (Value value : findFoldable(source)) {
    builder.clearInsertionPoint();
    auto function = builder.create<FuncOp>(value.getLoc(), "folded", ArrayRef<tir::Parameter>(),
                                           value.getType());
    function.setPublic();
    symbols.insert(function);
    builder.setInsertionPointToEnd(&function.getBody().front());
    IRMapping mapping;
    for (Operation *op : collectProducers(value))
      builder.clone(*op, mapping);
    builder.create<ReturnOp>(value.getLoc(), mapping.lookup(value));
  }
  return module;
}

void replaceFoldable(ModuleOp module, ArrayRef<Folded> results) {
  IRRewriter rewriter(module.getContext());
  for (auto [value, folded] : llvm::zip(findFoldable(module), results)) {
    rewriter.setInsertionPoint(value.getDefiningOp());
    if (folded.elements)
      rewriter.replaceAllUsesWith(
          value, rewriter.create<ConstantOp>(value.getLoc(), value.getType(), folded.elements));
    else if (!folded.digest.empty())
      rewriter.replaceAllUsesWith(value,
                                  rewriter.create<WeightOp>(value.getLoc(), value.getType(),
                                                            folded.weightName, folded.digest));
  }
  for (auto function : module.getOps<FuncOp>())
    eraseDeadOps(function);
}

} // namespace rx
