#include "lib/Schedule/Gpu/Workgroups.h"

#include "lib/Analysis/Combiner.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

SmallVector<tir::PrimFuncOp> findGpuKernels(ModuleOp module) {
  return llvm::to_vector(llvm::make_filter_range(
      module.getOps<tir::PrimFuncOp>(), [](Operation *op) { return op->hasAttr(deviceAttrName); }));
}

bool holdsBoundLoop(Operation *op) {
  return op
      ->walk([](tir::ForOp loop) { return WalkResult(failure(loop->hasAttr(bindingAttrName))); })
      .wasInterrupted();
}

bool isParallel(tir::PrimFuncOp kernel) {
  return llvm::all_of(kernel.getOps(), [](Operation &op) {
    if (isa<tir::ForOp>(op))
      return !op.getNumResults() && holdsBoundLoop(&op);
    auto view = dyn_cast<tir::ViewOp>(op);
    return view ? !view.getOffset()
                : isa<tir::BlockOp, tir::AllocOp, sym::CheckOp>(op) ||
                      (isMemoryEffectFree(&op) && !op.getNumRegions());
  });
}

tir::ReduceOp findSharableReduction(tir::BlockOp block) {
  tir::ReduceOp reduce = findSplittableReduction(block);
  // No invocation may leave before a barrier.
  WalkResult unfit = block.walk(
      [](Operation *op) { return WalkResult(failure(isa<tir::AssertOp, tir::AllocOp>(op))); });
  auto isWord = [](Type type) { return type.getIntOrFloatBitWidth() >= 32; };
  return reduce && !unfit.wasInterrupted() && llvm::all_of(reduce.getResultTypes(), isWord)
             ? reduce
             : nullptr;
}

bool runsAlong(const Slice &slice, BlockArgument axis) {
  return llvm::any_of(slice.getLoads(), [&](tir::LoadOp load) {
    return !load.getIndices().empty() &&
           Slice::of(load.getIndices().back(), axis.getOwner()->getParentOp()).dependsOn(axis);
  });
}

sym::Expr countPoints(MLIRContext *context, ArrayRef<BlockArgument> axes) {
  return sym::product(context, llvm::map_to_vector(axes, extentOf));
}

tir::ForOp WorkgroupBuilder::bind(Value count, StringRef to, function_ref<void(Value)> body) {
  auto loop = create<tir::ForOp>(count, ValueRange(), /*parallel=*/true);
  loop->setAttr(bindingAttrName, getStringAttr(to));
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  body(toWord(loop.getIndex()));
  return loop;
}

void WorkgroupBuilder::forEachGroup(sym::Expr count, StringRef name,
                                    function_ref<void(Value)> body) {
  tir::ForOp groups = bind(index(count), "blockIdx.x", body);
  inheritAttributes(groups, block->getDiscardableAttrDictionary());
  groups->setAttr(shaderAttrName, getStringAttr(name));
}

void WorkgroupBuilder::forEachInvocation(int64_t count, function_ref<void(Value)> body) {
  bind(index(count), "threadIdx.x", body);
}

Value WorkgroupBuilder::word(sym::Expr size) {
  if (sym::Expr most = expr(mostPoints);
      !sym::provesAtMost(size, most) && checked.insert(size).second) {
    sym::Condition fits{size, sym::Relation::AtMost, most, {}};
    fits.message << "a loop of " << size << " steps is too long for a Vulkan shader";
    OpBuilder::atBlockBegin(block->getBlock()).create<sym::CheckOp>(getLoc(), fits);
  }
  return toWord(index(size));
}

void WorkgroupBuilder::mapPoint(IRMapping &mapping, ArrayRef<BlockArgument> axes, Value flat) {
  for (BlockArgument axis : llvm::reverse(axes)) {
    Value extent = axis == axes.front() ? Value() : word(extentOf(axis));
    mapping.map(axis, toIndex(extent ? remainder(flat, extent) : flat));
    flat = extent ? div(flat, extent) : flat;
  }
}

void WorkgroupBuilder::emitEpilogue(IRMapping mapping, tir::ReduceOp reduce,
                                    function_ref<Values(ValueRange)> results) {
  for (Operation &op : block.getBody()->without_terminator()) {
    if (&op == reduce)
      mapping.map(op.getResults(), results(lookup(mapping, reduce.getInits())));
    else
      clone(op, mapping);
  }
}

} // namespace rx::schedule
