#include "lib/Analysis/Slice.h"

namespace rx {

Slice Slice::of(Value value, Operation *scope, ValueRange given) {
  Slice slice{value, {}, {}};
  DenseSet<Operation *> members;
  for (SmallVector<Value> pending{value}; !pending.empty();) {
    Value next = pending.pop_back_val();
    Operation *op = next.getDefiningOp();
    if (!op || !scope->isProperAncestor(op) || llvm::is_contained(given, next)) {
      slice.inputs.insert(next);
    } else if (members.insert(op).second) {
      op->walk([&](Operation *inner) {
        for (Value operand : inner->getOperands())
          if (!op->isAncestor(operand.getParentBlock()->getParentOp()))
            pending.push_back(operand);
      });
    }
  }
  scope->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (members.contains(op))
      slice.ops.push_back(op);
  });
  return slice;
}

Value Slice::clone(OpBuilder &builder, IRMapping &mapping) const {
  for (Operation *op : ops)
    builder.clone(*op, mapping);
  return mapping.lookupOrDefault(value);
}

bool Slice::isDense(const LaneAnalysis &analysis) const {
  return llvm::all_of(
      ops, [&](Operation *op) { return analysis.canWiden(op) && !analysis.needsGather(op); });
}

SmallVector<tir::LoadOp> Slice::getLoads() const {
  SmallVector<tir::LoadOp> loads;
  for (Operation *op : ops)
    op->walk([&](tir::LoadOp load) { loads.push_back(load); });
  return loads;
}

sym::Expr extentOf(BlockArgument axis) {
  auto extents = axis.getOwner()->getParentOp()->getAttrOfType<ArrayAttr>("extents");
  return sym::max(cast<sym::Expr>(extents[axis.getArgNumber()]), 0);
}

static bool onlyReads(Operation *op) {
  std::optional<SmallVector<MemoryEffects::EffectInstance>> effects = getEffectsRecursively(op);
  return effects && llvm::all_of(*effects, [](const MemoryEffects::EffectInstance &effect) {
           return isa<MemoryEffects::Read>(effect.getEffect());
         });
}

bool onlyReadsUpTo(Operation *op) {
  while (op && onlyReads(op))
    op = op->getPrevNode();
  return !op;
}

} // namespace rx
