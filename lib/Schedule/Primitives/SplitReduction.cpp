// One long reduction in parts, which threads can then share.
//
//   block [i]                       block [i, part < n / length]
//     reduce [k < n]          ->      parts[i, part] = reduce [k < length]
//                                   block [i]
//                                     merge(reduce [part] of parts, reduce [k < n % length])
#include "lib/Schedule/Loops/Merge.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

tir::ReduceOp findSplittableReduction(tir::BlockOp block) {
  auto reductions = block.getOps<tir::ReduceOp>();
  tir::ReduceOp reduce = llvm::hasSingleElement(reductions) ? *reductions.begin() : nullptr;
  bool fits = reduce && reduce.getNumResults() && !reduce.getAxes().empty() &&
              isMergeable(reduce) && onlyReadsUpTo(reduce) &&
              llvm::all_of(reduce.getResultTypes(), tir::isElementType);
  return fits ? reduce : nullptr;
}

/// Folds `count` indices of the first axis, from `first` on.
static Values foldPart(LoopBuilder &b, tir::ReduceOp reduce, IRMapping mapping, Value first,
                       sym::Expr count, ValueRange inits) {
  sym::Dims extents = reduce.getDomain();
  extents.front() = count;
  tir::ReduceOp part = reduceLike(b, reduce, extents, inits, [&](Values point, ValueRange carried) {
    point.front() = b.add(first, point.front());
    mapping.map(reduce.getAxes(), point);
    mapping.map(reduce.getCarried(), carried);
    return b.cloneBody(*reduce.getBody(), mapping);
  });
  for (NamedAttribute attribute : reduce->getDiscardableAttrs())
    part->setAttr(attribute.getName(), attribute.getValue());
  return part.getResults();
}

tir::BlockOp splitReduction(tir::BlockOp block, int64_t length) {
  tir::ReduceOp reduce = findSplittableReduction(block);
  LoopBuilder b(block);
  sym::Expr steps = extentOf(reduce.getAxes().front()), count = sym::floorDiv(steps, length);
  sym::Dims extents(llvm::map_range(block.getAxes(), extentOf));
  extents.push_back(count);
  Values buffers(llvm::map_range(reduce.getResultTypes(),
                                 [&](Type type) { return b.allocate(extents, type); }));

  auto parts = b.create<tir::BlockOp>(extents);
  b.setInsertionPointToStart(parts.getBody());
  IRMapping mapping;
  mapping.map(block.getAxes(), parts.getAxes());
  for (Operation &op : llvm::make_range(block.getBody()->begin(), reduce->getIterator()))
    b.clone(op, mapping);
  Values start = startOfPart(b, reduce, lookup(mapping, reduce.getInits()));
  Values state =
      foldPart(b, reduce, mapping, b.mul(parts.getAxes().back(), length), b.expr(length), start);
  for (auto [value, buffer] : llvm::zip(state, buffers))
    b.create<tir::StoreOp>(value, buffer, parts.getAxes());

  b.setInsertionPoint(reduce);
  state = reduce.getInits();
  if (!isMultipleOf(steps, length))
    state = foldPart(b, reduce, {}, b.index(count * length), steps - count * length, state);
  reduce.replaceAllUsesWith(
      reduceLike(b, reduce, count, state, [&](ValueRange part, ValueRange carried) {
        Values point(block.getAxes().begin(), block.getAxes().end());
        point.push_back(part.front());
        return merge(b, reduce, carried,
                     Values(llvm::map_range(buffers, [&](Value buffer) -> Value {
                       return b.create<tir::LoadOp>(buffer, point);
                     })));
      }));
  reduce.erase();
  return parts;
}

} // namespace rx::schedule
