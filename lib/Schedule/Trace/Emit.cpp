// From a tree of loops and stages back to ops. Vectors, tiles and unrolling are left as marks, for
// the primitives of the default schedules to carry out.
#include "lib/Dialect/TIR/Marks.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "lib/Schedule/Tiles/TiledContraction.h"
#include "lib/Schedule/Trace/Nest.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Verifier.h"

namespace rx::schedule {
namespace {

/// A reduction with other loops inside its own keeps its partial results in a buffer, and goes
/// through those loops three times.
enum class Phase : uint8_t { Initialize, Update, Finish };

class Emitter {
public:
  Emitter(Nest &nest, tir::PrimFuncOp kernel) : nest(nest), b(kernel.front().getTerminator()) {
    buffers.map(nest.kernel->getArguments(), kernel.getArguments());
    for (Value buffer : nest.localBuffers) {
      SmallVector<Node *> users = nest.writersOf(buffer);
      users.append(nest.readersOf(buffer));
      Node *home = users.empty() ? nest.root() : users.front()->parent;
      while (!llvm::all_of(users, [&](Node *user) { return home->contains(user); }))
        home = home->parent;
      if (home->isLoop())
        locals[buffer] = {home, writtenIn(home, buffer)};
    }
  }

  /// Returns a buffer that is used where it does not exist, if there is one.
  Value run() {
    for (Operation *op : nest.prologue) {
      if (op->getNumResults() && locals.contains(op->getResult(0)))
        continue;
      IRMapping mapping;
      Operation *clone = copy(*op, mapping);
      buffers.map(op->getResults(), clone->getResults());
    }
    emitChildren(nest.root());
    return strayBuffer;
  }

private:
  struct Local {
    Node *home;
    Region region;
  };
  struct Accumulator {
    /// The loops that index it.
    SmallVector<Node *> loops;
    Values partials;
  };

  Region writtenIn(Node *home, Value buffer) {
    Region region = nest.regionOf(buffer, nest.writersOf(buffer), home);
    sym::Substitution around;
    for (Node *loop = home; loop->isLoop(); loop = loop->parent)
      around[loop->index] = b.expr(0);
    Region demanded = nest.demanded.lookup(buffer);
    for (auto [range, wanted] : llvm::zip(region, demanded))
      if (range.start.isConstant(0) && wanted.start.isKnown() && namesLoop(wanted.start) &&
          !namesLoop(sym::substitute(wanted.start, around)))
        range = wanted;
    return region;
  }

  Value valueOf(Expr expr) { return materialize(b, expr, indices); }

  /// Maps what an op uses from outside its stage: buffers, and arithmetic on sizes and indices.
  void import(Value value, IRMapping &mapping) {
    if (mapping.contains(value))
      return;
    if (Value known = buffers.lookupOrNull(value))
      return mapping.map(value, known);
    if (!isa<tir::BufferType>(value.getType()))
      return (void)copy(*value.getDefiningOp(), mapping);
    strayBuffer = value;
    mapping.map(value, b.create<tir::AllocOp>(cast<tir::BufferType>(value.getType())));
  }

  Operation *copy(Operation &op, IRMapping &mapping) {
    op.walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        if (!op.isAncestor(operand.getParentBlock()->getParentOp()))
          import(operand, mapping);
    });
    return b.clone(op, mapping);
  }

  /// Copies some ops of a stage, with the indices of local buffers counted from their regions.
  void copy(Node *stage, Block::iterator first, Block::iterator last, IRMapping &mapping) {
    for (Operation &op : llvm::make_range(first, last)) {
      copy(op, mapping);
      op.walk([&](Operation *access) {
        if (isa<tir::StoreOp>(access))
          name(mapping.lookup(access), stage, accumulators.contains(stage) ? "_finish" : "");
        auto local = locals.find(accessOf(access).first);
        if (local == locals.end())
          return;
        Operation *clone = mapping.lookup(access);
        OpBuilder::InsertionGuard guard(b);
        b.setInsertionPoint(clone);
        for (auto [operand, index, range] :
             llvm::zip(mutableIndices(clone), nest.indicesOf(stage, access), local->second.region))
          if (isAvailable(range.start))
            operand.set(isAvailable(index) ? valueOf(index - range.start)
                                           : b.sub(operand.get(), valueOf(range.start)));
      });
    }
  }

  /// A stage that is no `tir.block` any more is found by its stores in a later schedule.
  void name(Operation *store, Node *stage, StringRef suffix) {
    if (!stage->name.empty())
      store->setLoc(
          NameLoc::get(b.getStringAttr(stage->name + suffix), relax::originOf(store->getLoc())));
  }

  bool isAvailable(Expr expr) {
    sym::SymbolSet symbols;
    sym::collectSymbols(expr, symbols);
    return expr.isKnown() && llvm::all_of(symbols, [&](Expr symbol) {
             return !namesLoop(symbol) || indices.contains(symbol);
           });
  }

  /// Maps the variables of a stage whose loops have started.
  void bind(Node *stage, IRMapping &mapping) {
    for (auto [variable, binding] : stage->bindings)
      if (!mapping.contains(variable) && isAvailable(binding))
        mapping.map(variable, valueOf(binding));
  }

  /// Where the stage runs, by the guards on its points or by those on its reduction.
  Value conditionOf(Node *stage, bool ofReduction) {
    sym::Prover prover;
    for (Node *loop : stage->loopsAround())
      if (indices.contains(loop->index))
        prover.assumeIndex(loop->index, loop->extent);
    for (Expr fact : facts)
      prover.assumeNonNegative(fact);
    Value condition;
    for (Expr guard : stage->guards) {
      if (stage->limitsReduction(guard) != ofReduction || prover.provesNonNegative(guard))
        continue;
      prover.assumeNonNegative(guard);
      Value holds = isNonNegative(guard);
      condition = condition ? b.createOrFold<arith::AndIOp>(condition, holds) : holds;
    }
    return condition ? condition : b.create<arith::ConstantIntOp>(1, 1);
  }

  /// As `index < limit`, with what no loop changes on the right.
  Value isNonNegative(Expr guard) {
    Expr limit = sym::replaceAtoms(
        guard, [&](Expr atom) { return atom.isSymbol() && namesLoop(atom) ? b.expr(0) : Expr(); });
    Value index = valueOf(limit - guard);
    return b.less(index, valueOf(limit + 1));
  }

  Values yieldedBy(Node *stage, IRMapping &mapping) {
    Block *body = stage->reduce.getBody();
    copy(stage, body->begin(), std::prev(body->end()), mapping);
    return valuesOf(body->getTerminator()->getOperands(), mapping);
  }

  Values valuesOf(ValueRange values, IRMapping &mapping) {
    return Values(llvm::map_range(
        values, [&](Value value) { return import(value, mapping), mapping.lookup(value); }));
  }

  /// Calls `rest` where the stage runs, after the ops that precede its reduction.
  void enterStage(Node *stage, function_ref<void(IRMapping &)> rest) {
    b.setLoc(relax::originOf(stage->block.getLoc()));
    b.when(conditionOf(stage, false), [&] {
      IRMapping mapping;
      bind(stage, mapping);
      Block *body = stage->block.getBody();
      copy(stage, body->begin(),
           stage->reduce ? stage->reduce->getIterator() : std::prev(body->end()), mapping);
      rest(mapping);
    });
  }

  void finishStage(Node *stage, ValueRange results, IRMapping &mapping) {
    mapping.map(stage->reduce.getResults(), results);
    copy(stage, std::next(stage->reduce->getIterator()), std::prev(stage->block.getBody()->end()),
         mapping);
  }

  Values step(Node *stage, ValueRange carried, IRMapping mapping) {
    return b.choose(
        conditionOf(stage, true), carried.getTypes(),
        [&] {
          bind(stage, mapping);
          mapping.map(stage->reduce.getCarried(), carried);
          return yieldedBy(stage, mapping);
        },
        [&] { return Values(carried); });
  }

  /// The loops from `node` down to one stage, if they can be a `tir.block` and a `tir.reduce`.
  Node *findBox(Node *node, SmallVectorImpl<Node *> &spatial, SmallVectorImpl<Node *> &reducing) {
    for (Node *first = node; node->isLoop(); node = node->children.front()) {
      bool isPlain = (node->kind == LoopKind::Plain && !node->binding()) ||
                     (node == first && node->kind == LoopKind::Tensorized);
      // The order of loops that no primitive has taken stays a hint on their block.
      bool keepsOrder = !node->reduces && !reducing.empty() &&
                        first->kind != LoopKind::Tensorized &&
                        reducing.front()->reduces->untouchedLoops.empty();
      if (!isPlain || node->children.size() != 1 || node->dependence == Dependence::Unknown ||
          namesLoop(node->extent) || keepsOrder)
        return nullptr;
      (node->reduces ? reducing : spatial).push_back(node);
    }
    return accumulators.contains(node) ? nullptr : node;
  }

  sym::Dims extentsOf(ArrayRef<Node *> loops) {
    return sym::Dims(llvm::map_range(loops, [](Node *loop) { return loop->extent; }));
  }

  void start(ArrayRef<Node *> loops, Operation *op) {
    Block &body = op->getRegion(0).front();
    for (auto [loop, axis] : llvm::zip(loops, body.getArguments()))
      indices[loop->index] = axis;
    b.setInsertionPointToStart(&body);
  }

  void stop(ArrayRef<Node *> loops, Operation *op) {
    for (Node *loop : loops)
      indices.erase(loop->index);
    b.setInsertionPointAfter(op);
  }

  static void annotate(Operation *op, Node *node) {
    for (NamedAttribute named : node->annotations)
      op->setAttr(named.getName(), named.getValue());
  }

  void emitBox(Node *node, Node *stage, ArrayRef<Node *> spatial, ArrayRef<Node *> reducing) {
    tir::BlockOp block;
    if (!spatial.empty() || (!stage->isPinned && !node->parent->isLoop())) {
      b.setLoc(relax::originOf(stage->block.getLoc()));
      block = b.create<tir::BlockOp>(extentsOf(spatial));
      block->setLoc(
          NameLoc::get(b.getStringAttr(stage->name.empty() ? "block" : stage->name), b.getLoc()));
      start(spatial, block);
    }
    Operation *holder = b.getBlock()->getParentOp();
    for (Node *part : node->descendants())
      annotate(holder, part);
    enterStage(stage, [&](IRMapping &mapping) {
      if (!stage->reduce)
        return;
      auto reduce =
          b.create<tir::ReduceOp>(extentsOf(reducing), valuesOf(stage->reduce.getInits(), mapping));
      start(reducing, reduce);
      b.create<tir::YieldOp>(step(stage, reduce.getCarried(), mapping));
      stop(reducing, reduce);
      finishStage(stage, reduce.getResults(), mapping);
    });
    if (block)
      stop(spatial, block);
  }

  void emitLoop(Node *loop, bool isAnnotated, function_ref<void()> body) {
    Operation *op;
    if (loop->kind == LoopKind::Vectorized) {
      op = b.create<tir::BlockOp>(ArrayRef<Expr>(loop->extent));
      op->setAttr(vectorizeAttrName, b.getUnitAttr());
    } else {
      op = b.create<tir::ForOp>(valueOf(loop->extent), ValueRange(),
                                loop->kind == LoopKind::Parallel);
      if (loop->kind == LoopKind::Unrolled)
        op->setAttr(unrollAttrName, b.getUnitAttr());
    }
    if (isAnnotated)
      annotate(op, loop);
    else if (loop->binding())
      op->setAttr(bindingAttrName, loop->binding());
    start(loop, op);
    body();
    stop(loop, op);
  }

  void emitPhase(Node *stage, Phase phase) {
    const Accumulator &accumulator = accumulators.at(stage);
    enterStage(stage, [&](IRMapping &mapping) {
      Values point(
          llvm::map_range(accumulator.loops, [&](Node *loop) { return indices.at(loop->index); }));
      // Lanes that all use one element need an axis to gather along.
      if (point.empty())
        point.push_back(b.index(0));
      Values values;
      if (phase == Phase::Initialize)
        values = valuesOf(stage->reduce.getInits(), mapping);
      else
        for (Value partial : accumulator.partials)
          values.push_back(b.create<tir::LoadOp>(partial, point));
      if (phase == Phase::Finish)
        return finishStage(stage, values, mapping);
      if (phase == Phase::Update)
        values = step(stage, values, mapping);
      for (auto [value, partial] : llvm::zip(values, accumulator.partials))
        name(b.create<tir::StoreOp>(value, partial, point), stage,
             phase == Phase::Update ? "" : "_init");
    });
  }

  void sweep(Node *stage, ArrayRef<Node *> loops, Phase phase) {
    if (loops.empty())
      return emitPhase(stage, phase);
    emitLoop(loops.front(), false, [&] { sweep(stage, loops.drop_front(), phase); });
  }

  /// `loop` is the stage's outermost reduction loop.
  void emitAccumulation(Node *loop) {
    Node *stage = loop->reduces;
    Accumulator accumulator{stage->loopsAround(loop), {}};
    llvm::erase_if(accumulator.loops, [](Node *inner) { return inner->reduces; });
    sym::Dims shape;
    for (Node *inner : accumulator.loops)
      shape.push_back(sym::max(inner->extent, 0));
    if (shape.empty())
      shape.push_back(b.expr(1));

    auto emitAll = [&] {
      accumulator.partials.clear();
      for (Type type : stage->reduce.getResultTypes())
        accumulator.partials.push_back(b.create<tir::AllocOp>(tir::BufferType::get(shape, type)));
      for (Value partial : accumulator.partials)
        partial.getDefiningOp()->setLoc(NameLoc::get(b.getStringAttr("partial"), b.getLoc()));
      accumulators[stage] = accumulator;
      sweep(stage, accumulator.loops, Phase::Initialize);
      emitLoop(loop, true, [&] { emitChildren(loop); });
      sweep(stage, accumulator.loops, Phase::Finish);
      accumulators.erase(stage);
    };

    // Most tiles are whole, and get code of their own without the guards.
    sym::Dims whole;
    for (Expr guard : stage->guards) {
      Expr least = tir::extremeValue(guard, axesOf(accumulator.loops), /*greatest=*/false);
      if (least != guard && namesLoop(least) && isAvailable(least) && !isProved(least, loop))
        whole.push_back(least);
    }
    // Threads that share a buffer must not part ways, and a GPU gains little by it.
    bool isBound = llvm::any_of(stage->loopsAround(), [](Node *outer) { return outer->binding(); });
    if (whole.empty() || isBound)
      return emitAll();
    Value isWhole = isNonNegative(whole.front());
    for (Expr fact : llvm::drop_begin(whole))
      isWhole = b.createOrFold<arith::AndIOp>(isWhole, isNonNegative(fact));
    b.when(
        isWhole,
        [&] {
          facts.append(whole);
          emitAll();
          facts.pop_back_n(whole.size());
        },
        emitAll);
  }

  static bool isProved(Expr guard, Node *node) {
    sym::Prover prover;
    for (Node *loop : node->loopsAround())
      prover.assumeIndex(loop->index, loop->extent);
    return prover.provesNonNegative(guard);
  }

  void emitChildren(Node *parent) {
    for (auto &[buffer, local] : locals) {
      if (local.home != parent)
        continue;
      sym::Dims shape(llvm::map_range(local.region, [](Range range) { return range.extent; }));
      auto alloc = b.create<tir::AllocOp>(
          cast<tir::BufferType>(cast<tir::BufferType>(buffer.getType()).withDims(shape)));
      alloc->setLoc(buffer.getLoc());
      if (isShared(buffer))
        alloc->setAttr(sharedAttrName, b.getUnitAttr());
      buffers.map(buffer, alloc);
    }
    for (Node *node : parent->children) {
      SmallVector<Node *> spatial, reducing;
      if (Node *stage = findBox(node, spatial, reducing))
        emitBox(node, stage, spatial, reducing);
      else if (node->isStage())
        annotate(b.getBlock()->getParentOp(), node), emitPhase(node, Phase::Update);
      else if (node->reduces && !accumulators.contains(node->reduces))
        emitAccumulation(node);
      else
        emitLoop(node, true, [&] { emitChildren(node); });
    }
    for (auto &[buffer, local] : locals)
      if (local.home == parent)
        buffers.erase(buffer);
  }

  Nest &nest;
  LoopBuilder b;
  /// The parameters, and the buffers that exist here.
  IRMapping buffers;
  DenseMap<Expr, Value> indices;
  llvm::MapVector<Value, Local> locals;
  DenseMap<Node *, Accumulator> accumulators;
  /// What the branches around the insertion point show not to be negative.
  sym::Dims facts;
  Value strayBuffer;
};

void eraseUnused(tir::PrimFuncOp kernel) {
  kernel.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumResults() && isOpTriviallyDead(op))
      op->erase();
  });
}

/// Why the marks on a block cannot be carried out; empty if they can.
StringRef findProblem(tir::BlockOp block) {
  if (block->hasAttr(vectorizeAttrName) && !canVectorize(LaneAnalysis(block.getAxes().back(), 4)))
    return "a vectorized loop would hold what has no vector form: a buffer of its own, a call, a "
           "check, another block or a loop whose extent varies between lanes";
  if (block->hasAttr(tensorizeAttrName)) {
    std::optional<TiledContraction> contraction = TiledContraction::match(block);
    if (!contraction || !contraction->canTile({1, 1, 4}))
      return "a tensorized loop must hold a whole sum of products, in which only one factor "
             "depends "
             "on the last axis, and no guard of an uneven split";
  }
  return "";
}

} // namespace

OwningOpRef<tir::PrimFuncOp> Nest::emit(Location location) {
  OwningOpRef<tir::PrimFuncOp> result =
      OpBuilder(kernel->getContext())
          .create<tir::PrimFuncOp>(kernel->getLoc(), kernel->getName(),
                                   tir::getParameters(*kernel));
  (*result)->setAttrs((*kernel)->getAttrDictionary());
  for (NamedAttribute named : root()->annotations)
    (*result)->setAttr(named.getName(), named.getValue());
  if (isScheduled)
    (*result)->setAttr(scheduledAttrName, UnitAttr::get(kernel->getContext()));

  Value stray = Emitter(*this, *result).run();
  eraseUnused(*result);
  std::string problem;
  result->walk([&](tir::BlockOp block) {
    if (problem.empty())
      problem = findProblem(block);
  });
  if (stray && !localBuffers.empty())
    result->walk([&](tir::AllocOp alloc) {
      if (!relax::valueNameOf(alloc.getLoc()) && alloc.getType() == stray.getType())
        problem = "'" + nameOf(stray) +
                  "' would be computed inside a reduction, but is read "
                  "before or after it";
    });
  if (!problem.empty())
    return emitError(location, problem), nullptr;
  return succeeded(mlir::verify(*result)) ? std::move(result) : nullptr;
}

} // namespace rx::schedule
