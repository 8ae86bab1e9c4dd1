#include "lib/Schedule/Gpu/Workgroups.h"

#include "lib/Analysis/Combiner.h"
#include "lib/Schedule/Gpu/Lanes.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

namespace {

constexpr StringLiteral descriptionAttrName = "tir.vulkan_device";

struct Field {
  StringLiteral name;
  int64_t Gpu::*member;
};
const Field fields[] = {{"invocations", &Gpu::invocations},
                        {"shared_bytes", &Gpu::sharedBytes},
                        {"cores", &Gpu::cores},
                        {"subgroup", &Gpu::subgroup},
                        {"matrix", &Gpu::matrix},
                        {"halves", &Gpu::halves}};

} // namespace

Gpu Gpu::of(Operation *op) {
  Gpu gpu;
  Operation *kernel = isa<tir::PrimFuncOp>(op) ? op : op->getParentOfType<tir::PrimFuncOp>();
  auto given = kernel->getAttrOfType<DictionaryAttr>(descriptionAttrName);
  for (const Field &field : fields)
    if (auto number = given ? given.getAs<IntegerAttr>(field.name) : nullptr)
      gpu.*field.member = static_cast<int64_t>(number.getValue().getLimitedValue(1 << 17));
  if (!llvm::isPowerOf2_64(gpu.subgroup) || gpu.subgroup > 128)
    gpu.subgroup = 0;
  if (!gpu.subgroup || (gpu.matrix != 8 && gpu.matrix != 16))
    gpu.matrix = 0;
  return gpu;
}

void Gpu::attachTo(tir::PrimFuncOp kernel) const {
  Builder builder(kernel);
  NamedAttrList given;
  for (const Field &field : fields)
    if (this->*field.member != Gpu().*field.member)
      given.append(field.name, builder.getI64IntegerAttr(this->*field.member));
  if (!given.empty())
    kernel->setAttr(descriptionAttrName, given.getDictionary(kernel.getContext()));
}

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
  return axis && llvm::any_of(slice.getLoads(), [&](tir::LoadOp load) {
           ValueRange indices = load.getIndices();
           ArrayRef<sym::Expr> shape = load.getBuffer().getType().getShape();
           while (!indices.empty() && shape[indices.size() - 1].isConstant(1))
             indices = indices.drop_back();
           return !indices.empty() &&
                  Slice::of(indices.back(), axis.getOwner()->getParentOp()).dependsOn(axis);
         });
}

BlockArgument innermostOf(ArrayRef<BlockArgument> axes) {
  while (!axes.empty() && extentOf(axes.back()).isConstant(1))
    axes = axes.drop_back();
  return axes.empty() ? nullptr : axes.back();
}

sym::Expr countPoints(MLIRContext *context, ArrayRef<BlockArgument> axes) {
  return sym::product(context, llvm::map_to_vector(axes, extentOf));
}

tir::ForOp WorkgroupBuilder::bind(Value count, StringRef to, function_ref<void(Value)> body) {
  auto loop = create<tir::ForOp>(count, ValueRange(), /*parallel=*/true);
  loop->setAttr(bindingAttrName, getStringAttr(to));
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  invocation = loop.getIndex();
  body(toWord(invocation));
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

Values WorkgroupBuilder::foldUnrolled(int64_t count, ValueRange inits,
                                      function_ref<Values(Value, ValueRange)> body) {
  return fold(index(count), inits, [&](Value step, ValueRange carried) {
    if (count > 1 && count <= mostUnrolledCopies)
      getInsertionBlock()->getParentOp()->setAttr(unrollAttrName, getUnitAttr());
    return body(toWord(step), carried);
  });
}

WorkgroupBuilder::Registers WorkgroupBuilder::allocateRegisters(int64_t count, Type type) {
  return {allocate({expr(invocations), expr(count * lanesOf(type))}, getElementTypeOrSelf(type)),
          count, type};
}

Values WorkgroupBuilder::placeOf(const Registers &registers, int64_t at) {
  return {invocation, index(at * lanesOf(registers.type))};
}

Values WorkgroupBuilder::read(const Registers &registers) {
  return Values(llvm::map_range(llvm::seq(registers.count), [&](int64_t at) -> Value {
    return create<tir::LoadOp>(registers.type, registers.buffer, placeOf(registers, at), Value());
  }));
}

void WorkgroupBuilder::write(const Registers &registers, ValueRange values) {
  for (auto [at, value] : llvm::enumerate(values))
    create<tir::StoreOp>(value, registers.buffer, placeOf(registers, static_cast<int64_t>(at)));
}

Value WorkgroupBuilder::word(sym::Expr size) {
  if (sym::Expr most = expr(mostPoints);
      !sym::provesAtMost(size, most) && checked.insert(size).second) {
    sym::Condition fits{size, sym::Relation::AtMost, most, {}};
    fits.message << "a loop of " << size << " steps is too long for a Vulkan shader";
    OpBuilder::atBlockBegin(&block->getParentOfType<tir::PrimFuncOp>().front())
        .create<sym::CheckOp>(getLoc(), fits);
  }
  return toWord(index(size));
}

void WorkgroupBuilder::mapPoint(IRMapping &mapping, ArrayRef<BlockArgument> axes, Value flat) {
  for (BlockArgument axis : llvm::reverse(axes)) {
    // There are no points if an extent is zero, but a division by it must not be folded.
    Value extent = axis == axes.front() ? Value() : word(sym::max(extentOf(axis), 1));
    mapping.map(axis, toIndex(extent ? remainder(flat, extent) : flat));
    flat = extent ? div(flat, extent) : flat;
  }
}

} // namespace rx::schedule
