#include "lib/Rewrite/DeadCode.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_STATICPLANBLOCKMEMORY
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

bool reachesWorld(Operation *op) {
  std::optional<SmallVector<MemoryEffects::EffectInstance>> effects = getEffectsRecursively(op);
  return !effects || llvm::any_of(*effects, [](const MemoryEffects::EffectInstance &effect) {
    return isa<WorldResource>(effect.getResource());
  });
}

/// Whether kernels may borrow the tensor's buffer: nothing can write it until the last of them has
/// read the tensor or one of its `reshapes`.
bool canBorrow(ToTensorOp tensor, ArrayRef<ReshapeOp> reshapes) {
  Block *block = tensor->getBlock();
  Operation *last = tensor;
  auto extendTo = [&](Operation *source) {
    for (Operation *user : source->getUsers())
      if (Operation *reader = block->findAncestorOpInBlock(*user); last->isBeforeInBlock(reader))
        last = reader;
  };
  extendTo(tensor);
  llvm::for_each(reshapes, extendTo);

  // What lies outside the block cannot come between two of its ops.
  Value root = tir::rootBuffer(tensor.getBuffer());
  bool isUntouched = true;
  tir::forEachUse(root, [&](OpOperand &use) {
    Operation *user = block->findAncestorOpInBlock(*use.getOwner());
    if (user && tensor->isBeforeInBlock(user) && !last->isBeforeInBlock(user))
      isUntouched &= !hasEffect<MemoryEffects::Write>(use.getOwner(), use.get());
  });
  // Foreign code may reach the caller's array without being given it.
  if (!root.getDefiningOp())
    for (Operation *op = tensor; isUntouched && op != last;)
      isUntouched = !reachesWorld(op = op->getNextNode());
  return isUntouched;
}

/// The reshapes of `tensor`, sources first, if nothing else but kernels uses it or them.
std::optional<SmallVector<ReshapeOp>> reshapesIfOnlyRead(Value tensor) {
  SmallVector<ReshapeOp> reshapes;
  for (size_t next = 0; next <= reshapes.size(); ++next) {
    for (Operation *user : (next ? reshapes[next - 1].getResult() : tensor).getUsers()) {
      if (isa<ReshapeOp>(user) && isFullyKnown(user->getResult(0).getType()))
        reshapes.push_back(cast<ReshapeOp>(user));
      else if (!isa<tir::CallOp>(user))
        return std::nullopt;
    }
  }
  return reshapes;
}

/// Lets kernels read a buffer rather than a tensor of it.
LogicalResult forwardBuffer(ToTensorOp tensor, PatternRewriter &rewriter) {
  std::optional<SmallVector<ReshapeOp>> reshapes = reshapesIfOnlyRead(tensor);
  if (!reshapes)
    return rewriter.notifyMatchFailure(tensor, "more than kernels use the tensor");
  if (!canBorrow(tensor, *reshapes))
    return rewriter.notifyMatchFailure(tensor, "the buffer may be written while the tensor lives");
  // Checks first, while the operands are still tensors.
  SymbolTableCollection symbols;
  SmallVector<Derivation, 0> derivations;
  for (ReshapeOp reshape : *reshapes) {
    FailureOr<Derivation> derivation = derive(reshape, symbols);
    if (failed(derivation))
      return rewriter.notifyMatchFailure(reshape, "the shape does not fit");
    derivations.push_back(std::move(*derivation));
  }
  rewriter.replaceOp(tensor, tensor.getBuffer());
  for (auto [reshape, derivation] : llvm::zip(*reshapes, derivations)) {
    relax::TensorType type = tensorType(reshape);
    rewriter.setInsertionPoint(reshape);
    derivation.emitChecks(rewriter);
    rewriter.replaceOpWithNewOp<tir::ViewOp>(
        reshape, tir::BufferType::get(type.getShape(), type.getElementType(), type.getDevice()),
        reshape->getOperand(0));
  }
  return success();
}

void reuseDeadBuffers(Block &block, RewriterBase &rewriter, bool mayBePlacedLater) {
  // A buffer that becomes a tensor gives its storage to that tensor, and so is not shared.
  DenseMap<Operation *, SmallVector<tir::AllocOp, 1>> diesAt;
  DenseSet<Operation *> shareable;
  for (auto alloc : block.getOps<tir::AllocOp>()) {
    Operation *last = alloc;
    // Sharing would tie two buffers to one device before their devices are inferred.
    bool escapes = mayBePlacedLater && !alloc.getType().getDevice();
    tir::forEachUse(alloc, [&](OpOperand &use) {
      Operation *user = block.findAncestorOpInBlock(*use.getOwner());
      last = last->isBeforeInBlock(user) ? user : last;
      escapes |= isa<ToTensorOp>(use.getOwner());
    });
    if (!escapes) {
      diesAt[last].push_back(alloc);
      shareable.insert(alloc);
    }
  }

  // By flat type. The buffer that died last is the likeliest to be in the cache.
  DenseMap<Type, SmallVector<Value>> dead;
  llvm::MapVector<tir::AllocOp, Value> reuses;
  auto flatType = [](tir::AllocOp alloc) {
    return alloc.getType().withDims(sym::product(alloc.getContext(), alloc.getType().getShape()));
  };
  for (Operation &op : block) {
    auto alloc = dyn_cast<tir::AllocOp>(op);
    if (alloc && shareable.contains(alloc) && !alloc.getZeroed() && isFullyKnown(flatType(alloc)) &&
        !dead[flatType(alloc)].empty())
      reuses[alloc] = dead[flatType(alloc)].pop_back_val();
    for (tir::AllocOp dying : diesAt.lookup(&op))
      dead[flatType(dying)].push_back(reuses.contains(dying) ? reuses[dying] : dying.getResult());
  }
  for (auto [alloc, storage] : reuses) {
    rewriter.setInsertionPoint(alloc);
    rewriter.replaceOpWithNewOp<tir::ViewOp>(alloc, alloc.getType(), storage);
  }
}

struct StaticPlanBlockMemory : impl::StaticPlanBlockMemoryBase<StaticPlanBlockMemory> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    InOrderRewriter rewriter(std::move(patterns.add(forwardBuffer)));
    auto devices = getOperation()->getAttrOfType<ArrayAttr>(RelaxDialect::devicesAttrName);
    for (auto function : getOperation().getOps<FuncOp>()) {
      rewriter.rewriteOutermostFirst<ToTensorOp>(function);
      function.walk(
          [&](Block *block) { reuseDeadBuffers(*block, rewriter, devices && devices.size() > 1); });
      attachSymbolOperands(function);
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace rx
