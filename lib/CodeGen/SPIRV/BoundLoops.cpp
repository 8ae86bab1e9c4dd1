// The loops mean what they would on a CPU. All the invocations of a workgroup go through the code
// outside the threadIdx loops in step, and share its buffers. Whatever writes there is a phase,
// whose work they divide, after a barrier if it conflicts with what came since the last one. Inside
// the threadIdx loops each is on its own, but for the fills of a shared buffer, which are phases
// again.
#include "lib/CodeGen/SPIRV/BoundLoops.h"

#include "dialect/TIR/IndexAnalysis.h"
#include "lib/CodeGen/SPIRV/Matrices.h"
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

struct Accesses {
  SetVector<Value> read, written;

  void add(const Accesses &other) { read.set_union(other.read), written.set_union(other.written); }
  /// The buffers on which `later` must wait for these.
  SmallVector<Value> conflictsWith(const Accesses &later) const {
    SmallVector<Value> buffers;
    for (Value buffer : llvm::concat<const Value>(later.read, later.written))
      if (written.contains(buffer) || (read.contains(buffer) && later.written.contains(buffer)))
        buffers.push_back(buffer);
    return buffers;
  }
};

bool isGlobal(Value buffer) { return !buffer.getDefiningOp() || isOnHost(buffer.getDefiningOp()); }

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
  BoundShader(ShaderEmitter &b, tir::ForOp root) : b(b), root(root), gpu(schedule::Gpu::of(root)) {}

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
    findMatrices();
    root.walk([&](tir::AllocOp alloc) {
      if (isShared(alloc))
        b.emitAlloc(alloc, invocations);
    });
    b.intercept = [this](Operation *op) { return intercept(op); };
    outermost = groups.loops.empty() ? root->getBlock() : &groups.body();
    if (groups.loops.empty())
      b.emitOp(root);
    else
      b.emitBlock(groups.body());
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
      for (Operation *inner = &op; inner != nest.loops.back(); inner = inner->getParentOp())
        aroundFills.insert(inner->getBlock());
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

  /// Vulkan's memory model comes with them, for which the rest of the shader must be simple enough.
  void findMatrices() {
    SetVector<Value> loaded = buffersOf<tir::LoadOp>(root);
    if (holds(root, llvm::IsaPred<tir::AssertOp>) ||
        llvm::any_of(buffersOf<tir::StoreOp>(root),
                     [&](Value buffer) { return loaded.contains(buffer); }))
      return;
    root.walk([&](tir::AllocOp alloc) {
      if (!matrices && !outermostThreadLoopAround(alloc) &&
          (matrices = MatrixTile::match(alloc, invocations))) {
        matrixBuffer = alloc;
        for (Operation *load : matrices->getPanelLoads())
          b.matrixLoads.insert(load);
        b.useMatrices(gpu.matrix, gpu.subgroup);
      }
    });
  }

  /// Whether each invocation uses only its own line of a buffer of the workgroup.
  bool isDivided(tir::AllocOp alloc) const {
    ArrayRef<sym::Expr> shape = alloc.getType().getShape();
    return shape.size() > 1 && shape[0].isConstant(invocations) && !alloc.getZeroed() &&
           llvm::all_of(alloc->getUsers(), [&](Operation *user) {
             tir::ForOp loop = outermostThreadLoopAround(user);
             return loop && accessOf(user).first && accessOf(user).second[0] == loop.getIndex() &&
                    Chain(loop, bindsThreads).loops.size() == 1 &&
                    Chain(loop, bindsThreads).points.isConstant(invocations);
           });
  }

  /// Those that another invocation could see. Inside a phase, that is only the filled ones.
  Accesses accessesOf(Operation *op) {
    Accesses all{buffersOf<tir::LoadOp>(op), buffersOf<tir::StoreOp>(op)};
    for (SetVector<Value> *buffers : {&all.read, &all.written})
      buffers->remove_if([&](Value buffer) {
        return inRegisters.contains(buffer) || (isInPhase && !isShared(buffer));
      });
    return all;
  }

  void await(const Accesses &next) {
    SmallVector<Value> conflicts = unordered.conflictsWith(next);
    if (!conflicts.empty()) {
      // A barrier on shared memory alone leaves the buffers unordered.
      bool andBuffers = llvm::any_of(conflicts, isGlobal);
      b.barrier(andBuffers);
      for (SetVector<Value> *buffers : {&unordered.read, &unordered.written})
        buffers->remove_if([&](Value buffer) { return andBuffers || !isGlobal(buffer); });
    }
    unordered.add(next);
  }

  /// Emits a loop or a branch that has barriers inside, and may run any number of times.
  void emitAroundBarriers(Operation *op) {
    Accesses inside = accessesOf(op), before = unordered;
    if (!isa<scf::IfOp>(op))
      unordered.add(inside);
    if (isa<scf::IfOp>(op) && cast<scf::IfOp>(op).elseBlock())
      entriesOfElse[&cast<scf::IfOp>(op).elseBlock()->front()] = before;
    emitPlainly(op);
    unordered.add(before);
    if (isa<scf::IfOp>(op))
      unordered.add(inside);
  }

  void emitPlainly(Operation *op) {
    llvm::SaveAndRestore own(passedOn, op);
    b.emitOp(op);
  }

  bool intercept(Operation *op) {
    if (entriesOfElse.contains(op))
      unordered.add(entriesOfElse.lookup(op));
    return op != passedOn && (isInStep ? emitInStep(op) : emitAlone(op));
  }

  bool emitInStep(Operation *op) {
    if (auto alloc = dyn_cast<tir::AllocOp>(op))
      return emitCommon(alloc), true;
    if (bindsGroups(bindingOf(op)))
      return b.refuse(op, "blockIdx loops that are not the outermost, one inside the other"), true;
    if (isArithmetic(*op))
      return false;
    if (isPhase(op))
      return emitPhase(op), true;
    if (holdsBoundLoop(op) || holds(op, llvm::IsaPred<tir::StoreOp>))
      return emitAroundBarriers(op), true;
    await(accessesOf(op));
    llvm::SaveAndRestore alone(isInStep, false);
    auto reduce = dyn_cast<tir::ReduceOp>(op);
    if (reduce && canFoldInSubgroups(reduce))
      foldInSubgroups(reduce);
    else
      emitPlainly(op);
    return true;
  }

  void emitPhase(Operation *op) {
    // Its own fills wait for themselves.
    Accesses own = accessesOf(op);
    if (!isInPhase)
      for (SetVector<Value> *buffers : {&own.read, &own.written})
        buffers->remove_if(isShared);
    auto block = dyn_cast<tir::BlockOp>(op);
    await(own);
    llvm::SaveAndRestore alone(isInStep, false), inPhase(isInPhase, true);
    if (bindsThreads(bindingOf(op))) {
      Chain nest(cast<tir::ForOp>(op), bindsThreads);
      divide(nest.axes, nest.extents, nest.body());
    } else if (!block) {
      b.when(b.below(b.invocation(), b.u32(1)),
             [&] { b.scoped([&] { return emitPlainly(op), Ids(); }); });
    } else if (!matrices || !matrices->emitBlock(b, block)) {
      divide(block.getAxes(), block.getDomain(), *block.getBody());
    }
    unordered.add(own);
  }

  bool emitAlone(Operation *op) {
    if (auto alloc = dyn_cast<tir::AllocOp>(op); alloc && isShared(alloc) && !isFilling)
      return inheritMemory(alloc), true;
    if (fills.contains(op) && !isFilling) {
      llvm::SaveAndRestore filling(isFilling, true), inStep(isInStep, true);
      return emitInStep(op);
    }
    if (bindingOf(op))
      return b.refuse(op,
                      "a bound loop within a threadIdx loop, unless it is all of that or fills a "
                      "shared buffer"),
             true;
    if (isFilling || !aroundFills.contains(op->getBlock()) || isArithmetic(*op))
      return false;
    if (llvm::any_of(fills, [&](Operation *fill) { return op->isAncestor(fill); }))
      return emitAroundBarriers(op), true;
    return await(accessesOf(op)), false;
  }

  /// In a loop, a buffer has the memory that the last iteration used.
  void inheritMemory(tir::AllocOp alloc) {
    if (alloc->getBlock() != outermost)
      unordered.written.insert(alloc);
  }

  void emitCommon(tir::AllocOp alloc) {
    if (alloc == matrixBuffer) {
      inRegisters.insert(alloc);
      matrices->emitAlloc(b);
    } else if (isDivided(alloc)) {
      inRegisters.insert(alloc);
      b.emitAlloc(alloc, 0, /*droppedAxes=*/1);
    } else {
      inheritMemory(alloc);
      Accesses zeroing;
      zeroing.written.insert(alloc);
      if (alloc.getZeroed())
        await(zeroing);
      b.emitAlloc(alloc, invocations);
    }
  }

  bool canFoldInSubgroups(tir::ReduceOp reduce) const {
    return gpu.subgroup && invocations % gpu.subgroup == 0 && reduce.getMergeBody() &&
           reduce.getAxes().size() == 1 && llvm::all_of(reduce.getResultTypes(), [](Type type) {
             return type.isIntOrFloat() && type.getIntOrFloatBitWidth() >= 32;
           });
  }

  /// Each subgroup folds all of it, so that every invocation has the result without a barrier.
  void foldInSubgroups(tir::ReduceOp reduce) {
    using spirv::BuiltIn;
    auto run = [&](Block &body, ArrayRef<Id> states) {
      for (auto [argument, id] : llvm::zip(body.getArguments().take_back(states.size()), states))
        b.bind(argument, id);
      return b.emitBlock(body);
    };
    Ids state(llvm::map_range(reduce.getInits(), [&](Value init) { return b.valueOf(init); }));
    Id size = b.builtin(BuiltIn::SubgroupSize);
    state = b.loop(b.builtin(BuiltIn::SubgroupLocalInvocationId), b.count(reduce.getDomain()[0]),
                   size, state, [&](Id step, ArrayRef<Id> before) {
                     return b.scoped([&] {
                       return b.bindSmall(reduce.getAxes()[0], step),
                              run(*reduce.getBody(), before);
                     });
                   });
    auto exchange = [&](Id bit, ArrayRef<Id> own) {
      Ids both(own);
      for (Id value : own)
        both.push_back(b.shuffleXor(value, b.op(Code::OpShiftLeftLogical, {b.u32(1), bit})));
      return b.scoped([&] { return run(*reduce.getMergeBody(), both); });
    };
    state = b.loop(b.u32(0), b.glsl(Glsl::FindILsb, size), b.u32(1), state, exchange, true);
    for (auto [result, id] : llvm::zip(reduce.getResults(), state))
      b.bind(result, id);
  }

  void divide(ArrayRef<BlockArgument> axes, ArrayRef<sym::Expr> extents, Block &body) {
    constexpr int64_t mostUnrolledRounds = 4;
    sym::Expr points = schedule::volume(root.getContext(), extents);
    auto run = [&](Id point, ArrayRef<Id>) {
      return b.scoped([&] { return b.bindPoint(axes, extents, point), b.emitBlock(body); });
    };
    int64_t rounds = sym::ceilDiv(points, invocations).getConstant().value_or(INT32_MAX);
    auto runRound = [&](Id round, ArrayRef<Id>) {
      Id point = b.add(b.multiply(round, b.u32(invocations)), b.invocation());
      if (points.isConstant(rounds * invocations))
        return run(point, {});
      return b.when(b.below(point, b.count(points)), [&] { run(point, {}); }), Ids();
    };
    if (rounds == 1)
      runRound(b.u32(0), {});
    else if (rounds <= mostUnrolledRounds)
      b.loop(b.u32(0), b.u32(rounds), b.u32(1), {}, runRound, /*unroll=*/true);
    else
      b.loop(b.invocation(), b.count(points), b.u32(invocations), {}, run);
  }

  ShaderEmitter &b;
  tir::ForOp root;
  const schedule::Gpu gpu;
  /// What a workgroup runs once.
  Block *outermost = nullptr;
  DenseSet<Operation *> fills;
  /// The blocks in threadIdx loops that hold a fill at any depth, and so may have barriers.
  DenseSet<Block *> aroundFills;
  DenseSet<Value> inRegisters;
  std::optional<MatrixTile> matrices;
  tir::AllocOp matrixBuffer;
  /// What may have been done since the last barrier.
  Accesses unordered;
  DenseMap<Operation *, Accesses> entriesOfElse;
  Operation *passedOn = nullptr;
  int64_t invocations = 0;
  bool isInStep = true, isInPhase = false, isFilling = false;
};

} // namespace

void emitBoundLoops(ShaderEmitter &b, tir::ForOp root) { BoundShader(b, root).emit(); }

} // namespace rx::vulkan
