#include "lib/Schedule/Gpu/Workgroups.h"
#include "lib/Schedule/Loops/Merge.h"

namespace rx::schedule {

void reduceInWorkgroups(tir::BlockOp block, int64_t invocations) {
  tir::ReduceOp reduce = findSharableReduction(block);
  WorkgroupBuilder b(block);
  sym::Expr steps = countPoints(b.getContext(), reduce.getAxes());

  b.forEachGroup(countPoints(b.getContext(), block.getAxes()), "reduction", [&](Value group) {
    IRMapping point;
    b.mapPoint(point, block.getAxes(), group);
    Values partials(llvm::map_range(
        reduce.getResultTypes(), [&](Type type) { return b.allocate(b.expr(invocations), type); }));
    auto load = [&](Value slot) {
      return Values(llvm::map_range(partials, [&](Value partial) -> Value {
        return b.create<tir::LoadOp>(partial, b.toIndex(slot));
      }));
    };
    auto store = [&](ValueRange state, Value slot) {
      for (auto [value, partial] : llvm::zip(state, partials))
        b.create<tir::StoreOp>(value, partial, b.toIndex(slot));
    };

    b.forEachInvocation(invocations, [&](Value own) {
      IRMapping mapping = point;
      for (Operation &op : llvm::make_range(block.getBody()->begin(), reduce->getIterator()))
        b.clone(op, mapping);
      auto takeTerm = [&](ValueRange round, ValueRange carried) {
        Value step = b.add(b.mul(b.toWord(round.front()), b.word(invocations)), own);
        auto fold = [&] {
          b.mapPoint(mapping, reduce.getAxes(), step);
          mapping.map(reduce.getCarried(), carried);
          return b.cloneBody(*reduce.getBody(), mapping);
        };
        Value limit = b.word(steps);
        return b.choose(isMultipleOf(steps, invocations) ? b.truth(true) : b.below(step, limit),
                        carried.getTypes(), fold, [&] { return Values(carried); });
      };
      Values start = startOfPart(b, reduce, lookup(mapping, reduce.getInits()));
      store(reduceLike(b, reduce, sym::ceilDiv(steps, invocations), start, takeTerm).getResults(),
            own);
    });
    for (int64_t half = invocations / 2; half; half /= 2)
      b.forEachInvocation(half, [&](Value own) {
        Values lower = load(own);
        store(merge(b, reduce, lower, load(b.add(own, b.word(half)))), own);
      });
    b.forEachInvocation(1, [&](Value own) {
      b.emitEpilogue(point, reduce,
                     [&](ValueRange inits) { return merge(b, reduce, inits, load(own)); });
    });
  });
  block.erase();
}

} // namespace rx::schedule
