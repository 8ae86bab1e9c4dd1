// Reductions whose terms the invocations of a workgroup share.
#include "lib/Schedule/Gpu/Workgroups.h"
#include "lib/Schedule/Loops/Merge.h"

namespace rx::schedule {
namespace {

/// An invocation takes so many terms at a time, so that their loads wait together.
constexpr int64_t termsInRound = 4;
/// Without subgroups, a tree of barriers leaves so many parts for each invocation to merge.
constexpr int64_t partsAfterTree = 8;
/// A row's buffers of up to so many bytes are in shared memory, if that has room for them.
constexpr int64_t largestSharedRow = 8192;

/// A reduction of one axis that says how it merges, whatever `step` looks like.
Values reduceMerging(LoopBuilder &b, tir::ReduceOp like, sym::Expr extent, ValueRange start,
                     function_ref<Values(Value, ValueRange)> step) {
  auto result = b.create<tir::ReduceOp>(extent, start, /*merges=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(result.getBody());
  b.create<tir::YieldOp>(step(result.getAxes().front(), result.getCarried()));
  b.setInsertionPointToStart(result.getMergeBody());
  ValueRange states = result.getMergeBody()->getArguments();
  b.create<tir::YieldOp>(
      merge(b, like, states.take_front(start.size()), states.drop_front(start.size())));
  return result.getResults();
}

class SharedFold {
public:
  SharedFold(WorkgroupBuilder &b, tir::ReduceOp reduce)
      : b(b), reduce(reduce), steps(countPoints(b.getContext(), reduce.getAxes())) {}

  /// All the invocations fold the one point of `mapping`.
  void emitOne(IRMapping mapping) {
    allocateParts();
    Values start = enter(mapping);
    b.forEachInvocation(
        [&](Value own) { store(foldShare(mapping, start, own, b.invocations), own); });
    int64_t parts = b.invocations, subgroup = Gpu::of(b.block).subgroup;
    for (; parts > partsAfterTree && (!subgroup || b.invocations % subgroup); parts /= 2)
      b.forEachInvocation(parts / 2, [&](Value own) {
        Values lower = load(own);
        store(merge(b, reduce, lower, load(b.add(own, b.word(parts / 2)))), own);
      });
    Values state = mergeParts(start, parts, b.word(0), 1);
    b.forEachInvocation(1, [&](Value) { finish(mapping, state); });
  }

  /// Neighbouring invocations have neighbouring points, from `first` on.
  void emitSideBySide(Value first, int64_t lanes) {
    allocateParts();
    ArrayRef<BlockArgument> axes = b.block.getAxes();
    Value points = b.word(countPoints(b.getContext(), axes));
    b.forEachInvocation([&](Value own) {
      IRMapping mapping;
      b.mapPoint(mapping, axes, b.clamp(b.add(first, b.remainder(own, b.word(lanes))), points));
      Values start = enter(mapping);
      store(foldShare(mapping, start, b.div(own, b.word(lanes)), b.invocations / lanes), own);
    });
    b.forEachInvocation(lanes, [&](Value own) {
      b.when(b.below(b.add(first, own), points), [&] {
        IRMapping mapping;
        b.mapPoint(mapping, axes, b.add(first, own));
        Values start = enter(mapping);
        finish(mapping, mergeParts(start, b.invocations / lanes, own, lanes));
      });
    });
  }

  /// Runs what precedes the reduction, and gives the state that a part starts from.
  Values enter(IRMapping &mapping) {
    for (Operation &op : llvm::make_range(reduce->getBlock()->begin(), reduce->getIterator()))
      b.clone(op, mapping);
    return startOfPart(b, reduce, lookup(mapping, reduce.getInits()));
  }

  /// A step beyond the last repeats it and drops the result, which needs no branch.
  Values foldStep(IRMapping mapping, Value step, ValueRange state, bool mayOvershoot) {
    Value limit = b.word(steps);
    b.mapPoint(mapping, reduce.getAxes(), mayOvershoot ? b.clamp(step, limit) : step);
    mapping.map(reduce.getCarried(), state);
    Values next = b.cloneBody(*reduce.getBody(), mapping);
    for (auto [after, before] : llvm::zip(next, mayOvershoot ? state : ValueRange()))
      after = b.select(b.below(step, limit), after, before);
    return next;
  }

  /// Runs the rest of the block, after `enter`.
  void finish(IRMapping mapping, ValueRange state) {
    mapping.map(reduce.getResults(), merge(b, reduce, lookup(mapping, reduce.getInits()), state));
    for (Operation *op = reduce->getNextNode(); op->getNextNode(); op = op->getNextNode())
      b.clone(*op, mapping);
  }

private:
  Values foldShare(const IRMapping &mapping, ValueRange start, Value own, int64_t sharers) {
    int64_t terms = sym::ceilDiv(steps, sharers).getConstant().value_or(termsInRound);
    terms = reduce.getBody()->getOps<tir::ReduceOp>().empty()
                ? std::clamp<int64_t>(terms, 1, termsInRound)
                : 1;
    int64_t length = terms * sharers;
    auto takeRound = [&](ValueRange round, ValueRange carried) {
      Value first = b.add(b.mul(b.toWord(round.front()), b.word(length)), own);
      Values state(start);
      for (int64_t term = 0; term < terms; ++term)
        state = foldStep(mapping, b.add(first, b.word(term * sharers)), state,
                         !isMultipleOf(steps, length));
      return merge(b, reduce, carried, state);
    };
    return reduceLike(b, reduce, sym::ceilDiv(steps, length), start, takeRound).getResults();
  }

  Values mergeParts(ValueRange start, int64_t count, Value first, int64_t stride) {
    return reduceMerging(b, reduce, b.expr(count), start, [&](Value part, ValueRange state) {
      return merge(b, reduce, state, load(b.add(first, b.mul(b.toWord(part), b.word(stride)))));
    });
  }

  void allocateParts() {
    for (Type type : reduce.getResultTypes())
      parts.push_back(b.allocate(b.expr(b.invocations), type));
  }
  Values load(Value slot) {
    return Values(llvm::map_range(
        parts, [&](Value part) -> Value { return b.create<tir::LoadOp>(part, b.toIndex(slot)); }));
  }
  void store(ValueRange state, Value slot) {
    for (auto [value, part] : llvm::zip(state, parts))
      b.create<tir::StoreOp>(value, part, b.toIndex(slot));
  }

  WorkgroupBuilder &b;
  tir::ReduceOp reduce;
  const sym::Expr steps;
  Values parts;
};

sym::Expr countGroups(tir::BlockOp block, int64_t lanes) {
  return sym::ceilDiv(countPoints(block.getContext(), block.getAxes()),
                      std::max<int64_t>(lanes, 1));
}

void emitGroups(tir::BlockOp block, const Hint &hint, Indicator taken) {
  if (taken.isConstant(0))
    return;
  WorkgroupBuilder b(block, hint.invocations);
  b.forEachGroup(countGroups(block, hint.lanes) * taken, "reduction", [&](Value group) {
    SharedFold fold(b, findSharableReduction(block));
    if (hint.lanes)
      return fold.emitSideBySide(b.mul(group, b.word(hint.lanes)), hint.lanes);
    IRMapping point;
    b.mapPoint(point, block.getAxes(), group);
    fold.emitOne(point);
  });
}

/// Puts two blocks in front of this one: one folds the parts, and the other merges them.
std::array<tir::BlockOp, 2> splitInParts(tir::BlockOp block, int64_t length, Indicator taken) {
  tir::ReduceOp reduce = findSharableReduction(block);
  WorkgroupBuilder b(block, 0);
  SharedFold fold(b, reduce);
  sym::Expr count = sym::ceilDiv(countPoints(b.getContext(), reduce.getAxes()), length) * taken;
  sym::Dims domain{count};
  llvm::append_range(domain, llvm::map_range(block.getAxes(), extentOf));
  Values buffers(llvm::map_range(reduce.getResultTypes(),
                                 [&](Type type) { return b.allocate(domain, type); }));
  auto parts = b.create<tir::BlockOp>(domain), whole = b.create<tir::BlockOp>(block.getDomain());

  b.setInsertionPointToStart(parts.getBody());
  IRMapping mapping;
  mapping.map(block.getAxes(), parts.getAxes().drop_front());
  Values start = fold.enter(mapping);
  Value first = b.mul(b.toWord(parts.getAxes().front()), b.word(length));
  Values state =
      reduceMerging(b, reduce, b.expr(length), start, [&](Value step, ValueRange before) {
        return fold.foldStep(mapping, b.add(first, b.toWord(step)), before, /*mayOvershoot=*/true);
      });
  for (auto [value, buffer] : llvm::zip(state, buffers))
    b.create<tir::StoreOp>(value, buffer, parts.getAxes());

  b.setInsertionPointToStart(whole.getBody());
  mapping.map(block.getAxes(), whole.getAxes());
  start = fold.enter(mapping);
  state = reduceMerging(b, reduce, count, start, [&](Value part, ValueRange before) {
    Values place{part};
    llvm::append_range(place, whole.getAxes());
    return merge(b, reduce, before, Values(llvm::map_range(buffers, [&](Value buffer) -> Value {
                   return b.create<tir::LoadOp>(buffer, place);
                 })));
  });
  fold.finish(mapping, state);
  return {parts, whole};
}

/// Undoes the shrinking of a buffer to one row.
void widenToAllRows(tir::AllocOp alloc, tir::BlockOp rows) {
  auto shape = llvm::map_to_vector(rows.getAxes(), extentOf);
  llvm::append_range(shape, alloc.getType().getShape());
  alloc->moveBefore(rows);
  alloc.getResult().setType(cast<tir::BufferType>(alloc.getType().withDims(shape)));
  for (Operation *user : llvm::to_vector(alloc->getUsers())) {
    Values indices(rows.getAxes());
    llvm::append_range(indices, accessOf(user).second);
    mutableIndices(user).assign(indices);
  }
}

} // namespace

void reduceInWorkgroups(tir::BlockOp block, const Hint &hint) {
  constexpr int64_t fewestParts = 4;
  sym::Expr steps = countPoints(block.getContext(), findSharableReduction(block).getAxes());
  Indicator isSplit = sym::Expr::constant(block.getContext(), 0);
  if (hint.split)
    isSplit = sym::min(reaches(steps, fewestParts * hint.split),
                       negated(reaches(countGroups(block, hint.lanes), hint.tasks)));
  emitGroups(block, hint, negated(isSplit));
  if (isSplit.isConstant(0))
    return;
  auto [parts, whole] = splitInParts(block, hint.split, isSplit);
  emitGroups(parts, hint, sym::Expr::constant(block.getContext(), 1));
  emitGroups(whole, hint, isSplit);
  parts.erase();
  whole.erase();
}

void runRowsInWorkgroups(tir::BlockOp rows, int64_t invocations) {
  // Each reduction's parts take a little as well.
  int64_t room = Gpu::of(rows).sharedBytes / 2;
  for (auto alloc : llvm::make_early_inc_range(rows.getOps<tir::AllocOp>())) {
    sym::Expr size = volume(rows.getContext(), alloc.getType().getShape()) * 8;
    int64_t bytes = size.getConstant().value_or(INT32_MAX) /
                    (alloc.getType().getElementType().getIntOrFloatBitWidth() > 32 ? 1 : 2);
    if (bytes > std::min(room, largestSharedRow))
      widenToAllRows(alloc, rows);
    else
      room -= bytes;
  }
  WorkgroupBuilder b(rows, invocations);
  b.forEachGroup(countPoints(b.getContext(), rows.getAxes()), "rows", [&](Value group) {
    IRMapping mapping;
    b.mapPoint(mapping, rows.getAxes(), group);
    for (Operation &op : rows.getBody()->without_terminator()) {
      auto stage = dyn_cast<tir::BlockOp>(op);
      tir::ReduceOp reduce = stage ? findSharableReduction(stage) : nullptr;
      if (!reduce || !countPoints(b.getContext(), stage.getAxes()).isConstant(1)) {
        b.clone(op, mapping);
        continue;
      }
      b.mapPoint(mapping, stage.getAxes(), b.word(0));
      SharedFold(b, reduce).emitOne(mapping);
    }
  });
}

} // namespace rx::schedule
