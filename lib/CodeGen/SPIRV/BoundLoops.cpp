// The loops mean what they would on a CPU. All the invocations of a workgroup go through the code
// outside the threadIdx loops in step, and share its buffers. Whatever writes there is a phase,
// whose work they divide, with barriers between phases. Inside the threadIdx loops each is on its
// own, but for the fills of a shared buffer, which are phases again.
#include "lib/CodeGen/SPIRV/BoundLoops.h"

#include "dialect/TIR/IndexAnalysis.h"
#include "lib/Dialect/TIR/Marks.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "llvm/Support/SaveAndRestore.h"

namespace rx::vulkan {
namespace {

/// For threadIdx loops of other sizes, which the invocations then take in turns.
constexpr int64_t usualInvocations = 128, mostInvocations = 1024;

Attribute bindingOf(Operation *op) {
  return isa_and_nonnull<tir::ForOp>(op) ? op->getAttr(bindingAttrName) : nullptr;
}

bool holds(Operation *op, function_ref<bool(Operation *)> predicate) {
  return op->walk([&](Operation *inner) { return WalkResult(failure(predicate(inner))); })
      .wasInterrupted();
}

bool isArithmetic(Operation &op) {
  return !op.getNumRegions() && !isa<tir::ViewOp>(op) && isMemoryEffectFree(&op);
}

/// The buffers from outside `op` that it loads from, or stores to.
template <typename Access>
SetVector<Value> buffersOf(Operation *op) {
  SetVector<Value> buffers;
  op->walk([&](Access access) {
    Value root = tir::rootBuffer(access.getBuffer());
    if (!op->isAncestor(root.getParentBlock()->getParentOp()))
      buffers.insert(root);
  });
  return buffers;
}

bool conflict(Operation *first, Operation *second) {
  auto meet = [](const SetVector<Value> &some, const SetVector<Value> &others) {
    return llvm::any_of(some, [&](Value buffer) { return others.contains(buffer); });
  };
  SetVector<Value> early = buffersOf<tir::StoreOp>(first), late = buffersOf<tir::StoreOp>(second);
  return meet(early, late) || meet(early, buffersOf<tir::LoadOp>(second)) ||
         meet(late, buffersOf<tir::LoadOp>(first));
}

/// The nearest op on one side that may touch memory.
Operation *neighbourOf(Operation *op, bool after) {
  do
    op = after ? op->getNextNode() : op->getPrevNode();
  while (op && (isArithmetic(*op) || isa<tir::AllocOp>(op)));
  return op;
}

/// Loops of one family with only arithmetic between them.
struct Chain {
  SmallVector<tir::ForOp> loops;
  SmallVector<BlockArgument> axes;
  sym::Dims extents;
  sym::Expr points;

  Chain(tir::ForOp loop, bool (*belongs)(Attribute))
      : points(sym::Expr::constant(loop.getContext(), 1)) {
    while (loop && belongs(bindingOf(loop))) {
      loops.push_back(loop);
      auto rest = llvm::make_filter_range(*loop.getBody(), std::not_fn(isArithmetic));
      loop = llvm::hasSingleElement(rest) ? dyn_cast<tir::ForOp>(*rest.begin()) : nullptr;
    }
    // Neighbouring invocations differ in x.
    SmallVector<tir::ForOp> sorted = loops;
    llvm::stable_sort(sorted, [](tir::ForOp a, tir::ForOp b) {
      return cast<StringAttr>(bindingOf(a)).getValue() > cast<StringAttr>(bindingOf(b)).getValue();
    });
    for (tir::ForOp each : sorted) {
      axes.push_back(each.getIndex());
      extents.push_back(tir::IndexAnalysis().toExpr(each.getExtent()));
      points = points * sym::max(extents.back(), 0);
    }
  }

  Block &body() { return *loops.back().getBody(); }
};

class BoundShader {
public:
  BoundShader(ShaderEmitter &b, tir::ForOp root) : b(b), root(root) {}

  void emit() {
    root.walk<WalkOrder::PreOrder>([&](tir::ForOp loop) { checkLoop(loop); });
    root.walk([&](tir::AllocOp alloc) { findFills(alloc); });
    chooseSize();
    Chain groups(root, bindsGroups);
    if (b.hasRefused())
      return;
    b.bindPoint(groups.axes, groups.extents, b.enterGroup(groups.points));
    if (holds(root, llvm::IsaPred<tir::AssertOp>))
      b.outliveAssertions();
    root.walk([&](tir::AllocOp alloc) {
      if (isShared(alloc))
        b.emitAlloc(alloc, invocations);
    });
    b.intercept = [this](Operation *op) { return isInStep ? emitInStep(op) : emitAlone(op); };
    outermost = groups.loops.empty() ? root->getBlock() : &groups.body();
    if (groups.loops.empty())
      b.emitOp(root);
    else
      b.emitBlock(*outermost);
    b.intercept = nullptr;
    auto name = root->getAttrOfType<StringAttr>(schedule::shaderAttrName);
    b.finishShader(name ? name.getValue() : "bound", invocations);
  }

private:
  void checkLoop(tir::ForOp loop) {
    if (!bindingOf(loop))
      return;
    if (!bindsGroups(bindingOf(loop)) && !bindsThreads(bindingOf(loop)))
      b.refuse(loop, "loops bound to other than blockIdx and threadIdx");
    if (!schedule::isIndependent(loop))
      b.refuse(loop, "a bound loop whose iterations may depend on each other");
    if (!tir::IndexAnalysis().toExpr(loop.getExtent()).isKnown() ||
        llvm::any_of(sourcesOf(loop.getExtent()), [&](Value source) {
          return isa<BlockArgument>(source) &&
                 root->isAncestor(source.getParentBlock()->getParentOp());
        }))
      b.refuse(loop, "a bound loop whose extent depends on data or on another loop");
  }

  static tir::ForOp outermostThreadLoopAround(Operation *op) {
    tir::ForOp found;
    while ((op = op->getParentOp()))
      if (bindsThreads(bindingOf(op)))
        found = cast<tir::ForOp>(op);
    return found;
  }

  /// Whether a value is the same for all the invocations in `nest`.
  bool isUniform(Value value, Chain &nest) {
    return llvm::none_of(sourcesOf(value), [&](Value source) {
      auto argument = dyn_cast<BlockArgument>(source);
      if (argument) {
        Operation *loop = argument.getOwner()->getParentOp();
        bool isCarried = isa<tir::ForOp>(loop) && argument.getArgNumber();
        return llvm::is_contained(nest.axes, argument) ||
               (isCarried && nest.loops.front()->isAncestor(loop));
      }
      return isa<tir::BufferType>(source.getType()) && !isShared(tir::rootBuffer(source)) &&
             holds(nest.loops.front(), [&](Operation *op) {
               auto store = dyn_cast<tir::StoreOp>(op);
               return store && tir::rootBuffer(store.getBuffer()) == tir::rootBuffer(source);
             });
    });
  }

  static bool isShared(Value buffer) {
    auto alloc = buffer.getDefiningOp<tir::AllocOp>();
    return alloc && alloc->hasAttr(sharedAttrName) && outermostThreadLoopAround(alloc);
  }

  void findFills(tir::AllocOp alloc) {
    if (!isShared(alloc))
      return;
    Chain nest(outermostThreadLoopAround(alloc), bindsThreads);
    auto hasUniformOperands = [&](Operation *op) {
      return llvm::all_of(op->getOperands(), [&](Value value) { return isUniform(value, nest); });
    };
    // Every invocation must come to the barriers.
    bool isFit = true;
    for (Operation *op = alloc->getParentOp(); !llvm::is_contained(nest.loops, op);
         op = op->getParentOp())
      isFit &= isa<tir::ForOp>(op) ? isUniform(op->getOperand(0), nest) : hasUniformOperands(op);
    for (Operation &op : *alloc->getBlock()) {
      SetVector<Value> written = buffersOf<tir::StoreOp>(&op);
      if (!written.contains(alloc))
        continue;
      fills.insert(&op);
      isFit &= llvm::all_of(written, isShared) && !holds(&op, std::not_fn(hasUniformOperands));
    }
    if (!isFit)
      b.refuse(alloc, "a shared buffer that the invocations would fill differently");
    int64_t size = nest.points.getConstant().value_or(0);
    if (size < 1 || size > mostInvocations || (invocations && invocations != size))
      b.refuse(alloc, "a shared buffer in threadIdx loops, unless these have one constant size of "
                      "at most 1024");
    invocations = size;
  }

  void chooseSize() {
    if (invocations)
      return;
    root.walk([&](tir::ForOp loop) {
      if (!bindsThreads(bindingOf(loop)))
        return;
      int64_t size = Chain(loop, bindsThreads).points.getConstant().value_or(usualInvocations);
      invocations = std::max(invocations, size > mostInvocations ? usualInvocations : size);
    });
    invocations = invocations ? invocations : usualInvocations;
  }

  /// Not so a loop that runs in order around phases, which all go through in step.
  static bool isPhase(Operation *op) {
    if (bindsThreads(bindingOf(op)))
      return true;
    if (holdsBoundLoop(op) || op->getNumResults() || !holds(op, llvm::IsaPred<tir::StoreOp>))
      return false;
    return isa<tir::BlockOp>(op) || !holds(op, llvm::IsaPred<tir::BlockOp>);
  }

  bool emitInStep(Operation *op) {
    if (auto alloc = dyn_cast<tir::AllocOp>(op))
      return emitCommon(alloc), true;
    if (bindsGroups(bindingOf(op)))
      return b.refuse(op, "blockIdx loops that are not the outermost, one inside the other"), true;
    if (!isPhase(op))
      return false;
    separate(op, [&] {
      llvm::SaveAndRestore alone(isInStep, false);
      if (bindsThreads(bindingOf(op))) {
        Chain nest(cast<tir::ForOp>(op), bindsThreads);
        divide(nest.axes, nest.extents, nest.body());
      } else if (auto block = dyn_cast<tir::BlockOp>(op)) {
        divide(block.getAxes(), block.getDomain(), *block.getBody());
      } else {
        b.when(b.below(b.invocation(), b.u32(1)),
               [&] { b.scoped([&] { return b.emitOp(op), Ids(); }); });
      }
    });
    return true;
  }

  bool emitAlone(Operation *op) {
    if (auto alloc = dyn_cast<tir::AllocOp>(op); alloc && isShared(alloc) && !isFilling)
      return true;
    if (fills.contains(op) && !isFilling) {
      llvm::SaveAndRestore filling(isFilling, true), inStep(isInStep, true);
      if (!isPhase(op))
        b.barrier(/*andBuffers=*/!isFilling);
      b.emitOp(op);
      if (!isPhase(op))
        b.barrier(/*andBuffers=*/!isFilling);
      return true;
    }
    if (bindingOf(op))
      b.refuse(op, "a bound loop within a threadIdx loop, unless it is all of that or fills a "
                   "shared buffer");
    return bindingOf(op) != nullptr;
  }

  void emitCommon(tir::AllocOp alloc) {
    if (alloc.getZeroed() && alloc->getBlock() != outermost)
      b.barrier();
    b.emitAlloc(alloc, invocations);
    if (alloc.getZeroed())
      b.barrier();
  }

  /// Puts barriers around a phase, but not between phases that touch different buffers.
  void separate(Operation *op, function_ref<void()> body) {
    auto isBeside = [&](Operation *other) {
      return other && isPhase(other) && fills.contains(other) == fills.contains(op);
    };
    bool isRepeated = op->getBlock() != outermost;
    Operation *before = op == root ? nullptr : neighbourOf(op, false);
    Operation *after = op == root ? nullptr : neighbourOf(op, true);
    if (!isBeside(before) && (before || isRepeated))
      b.barrier(/*andBuffers=*/!isFilling);
    body();
    bool mayRunOn = isBeside(after);
    for (Operation *earlier = op; mayRunOn && isBeside(earlier);
         earlier = neighbourOf(earlier, false))
      mayRunOn = !conflict(earlier, after);
    if (!mayRunOn && (after || isRepeated))
      b.barrier(/*andBuffers=*/!isFilling);
  }

  void divide(ArrayRef<BlockArgument> axes, ArrayRef<sym::Expr> extents, Block &body) {
    sym::Expr points = sym::Expr::constant(root.getContext(), 1);
    for (sym::Expr extent : extents)
      points = points * sym::max(extent, 0);
    auto run = [&](Id point, ArrayRef<Id>) {
      return b.scoped([&] { return b.bindPoint(axes, extents, point), b.emitBlock(body); });
    };
    if (points.isConstant(invocations))
      run(b.invocation(), {});
    else
      b.loop(b.invocation(), b.count(points), invocations, {}, run);
  }

  ShaderEmitter &b;
  tir::ForOp root;
  /// What a workgroup runs once.
  Block *outermost = nullptr;
  DenseSet<Operation *> fills;
  int64_t invocations = 0;
  bool isInStep = true, isFilling = false;
};

} // namespace

void emitBoundLoops(ShaderEmitter &b, tir::ForOp root) { BoundShader(b, root).emit(); }

} // namespace rx::vulkan
