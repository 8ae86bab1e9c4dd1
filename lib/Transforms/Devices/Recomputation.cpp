#include "lib/Transforms/Devices/Recomputation.h"

#include "lib/Analysis/Constness.h"
#include "lib/Dialect/SilencedDiagnostics.h"
#include "lib/Rewrite/Composites.h"
#include "lib/Rewrite/Edits.h"
#include "lib/Transforms/Devices/DeviceConstraints.h"

namespace rx {
namespace {

using namespace relax;
using OpSet = SetVector<Operation *>;

bool holdsArrays(Value value) { return countArrays(value.getType()) > 0; }

OpSet findUntied(ModuleOp module) {
  OpSet untied;
  auto isUntied = [&](Value value) {
    return !holdsArrays(value) || untied.contains(value.getDefiningOp());
  };
  auto isUnplaced = [](Type type) {
    return type == mapArrays(type, [](sym::ArrayType array) { return array.withPlacement({}); });
  };
  for (auto function : module.getOps<FuncOp>())
    function.walk([&](Operation *op) {
      if ((!op->getNumRegions() || isa<CompositeOp>(op)) &&
          llvm::any_of(op->getResults(), holdsArrays) && isMemoryEffectFree(op) &&
          !isa<HintOnDeviceOp, ToVDeviceOp>(op) && llvm::all_of(op->getResultTypes(), isUnplaced) &&
          (isa<CallPackedOp>(op) || llvm::all_of(op->getOperands(), isUntied)))
        untied.insert(op);
    });
  return untied;
}

void recomputeFor(RewriterBase &rewriter, OpOperand &use, const OpSet &untied) {
  OpSet producers = collectProducers(use.get(), [&](Operation *op) { return untied.contains(op); });
  rewriter.setInsertionPoint(use.getOwner());
  IRMapping copies;
  for (Operation *op : producers)
    rewriter.clone(*op, copies);
  setOperand(rewriter, use, copies.lookup(use.get()));
}

bool hasConflict(ModuleOp module) {
  SilencedDiagnostics silence(module.getContext());
  return failed(DeviceConstraints(module).gather());
}

} // namespace

bool recomputeForEachDevice(ModuleOp module) {
  OpSet untied = findUntied(module);
  auto isShared = [](Operation *op) { return !op->hasOneUse() && !isSplitByUse(op->getResult(0)); };
  if (llvm::none_of(untied, isShared) || !hasConflict(module))
    return false;
  IRRewriter rewriter(module.getContext());
  decompose(rewriter, module, [&](CompositeOp composite) { return untied.contains(composite); });
  untied = findUntied(module);
  SmallVector<OpOperand *> uses;
  for (Operation *op : untied)
    for (OpOperand &use : op->getUses())
      if (!untied.contains(use.getOwner()))
        uses.push_back(&use);
  for (OpOperand *use : uses)
    recomputeFor(rewriter, *use, untied);
  for (Operation *op : llvm::reverse(untied))
    if (op->use_empty())
      rewriter.eraseOp(op);
  return true;
}

} // namespace rx
