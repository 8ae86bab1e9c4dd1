// Blocks whose points share nothing.
#include "lib/Schedule/Gpu/Lanes.h"
#include "lib/Schedule/Gpu/Workgroups.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

void spreadPoints(tir::BlockOp block, const Hint &hint) {
  if (hint.fuse && canFuseAxes(block, hint.fuse))
    fuseAxes(block, hint.fuse);
  LoopBuilder b(block);
  sym::Dims domain(llvm::map_range(block.getAxes(), extentOf));
  size_t rank = domain.size(), last = rank - 1;
  sym::Expr length = domain[last];
  domain[last] = sym::ceilDiv(length, hint.lanes);

  // What is read along another axis goes in squares, in which both sides use whole sectors.
  SmallVector<std::pair<size_t, int64_t>> cuts;
  if (hint.transpose > 1 && hint.transpose <= static_cast<int64_t>(rank))
    cuts = {{rank - hint.transpose, 16}, {last, 8}};
  sym::Dims extents(domain);
  for (auto [axis, side] : cuts) {
    extents[axis] = sym::ceilDiv(domain[axis], side);
    extents.push_back(b.expr(side));
  }
  auto spread = b.create<tir::BlockOp>(extents);
  inheritAttributes(spread, block->getDiscardableAttrDictionary());
  b.setInsertionPointToStart(spread.getBody());
  Values point(spread.getAxes().take_front(rank));
  Value exists = b.truth(true);
  for (auto [cut, within] : llvm::zip(cuts, spread.getAxes().drop_front(rank))) {
    auto [axis, side] = cut;
    point[axis] = b.add(b.mul(point[axis], side), within);
    if (!isMultipleOf(domain[axis], side))
      exists = b.both(exists, b.less(point[axis], b.index(domain[axis])));
  }

  auto run = [&](Value first, int64_t count) {
    IRMapping mapping;
    mapping.map(block.getAxes(), point);
    mapping.map(block.getAxes().back(), first);
    Lanes lanes(b, mapping, block.getAxes().back(), count);
    for (Operation &op : block.getBody()->without_terminator())
      lanes.copy(&op);
  };
  b.when(exists, [&] {
    Value first = b.mul(point[last], hint.lanes), rest = b.sub(b.index(length), first);
    b.when(
        isMultipleOf(length, hint.lanes) ? b.truth(true) : b.less(b.index(hint.lanes - 1), rest),
        [&] { run(first, hint.lanes); },
        [&] { b.forEach(rest, [&](Value lane) { run(b.add(first, lane), 1); }); });
  });
}

/// Its last op, if that stores each point of a new buffer, and nothing else in it has an effect.
static tir::StoreOp findFill(tir::BlockOp block) {
  auto store = dyn_cast_or_null<tir::StoreOp>(block.getBody()->getTerminator()->getPrevNode());
  bool fills = store && store.getBuffer().getDefiningOp<tir::AllocOp>() &&
               !isa<VectorType>(store.getValue().getType()) &&
               llvm::equal(store.getIndices(), block.getAxes()) &&
               store.getBuffer().getType().getShape() == ArrayRef<sym::Expr>(block.getDomain()) &&
               onlyReadsUpTo(store->getPrevNode());
  return fills ? store : nullptr;
}

tir::BlockOp findOnlyReader(tir::BlockOp producer) {
  tir::StoreOp fill = findFill(producer);
  if (!fill)
    return nullptr;
  Block *body = producer->getBlock();
  SetVector<Operation *> readers;
  for (Operation *user : fill.getBuffer().getUsers()) {
    if (user == fill)
      continue;
    if (!isa<tir::LoadOp>(user) || isa<VectorType>(user->getResult(0).getType()))
      return nullptr;
    readers.insert(body->findAncestorOpInBlock(*user));
  }
  auto reader = readers.size() == 1 ? dyn_cast_or_null<tir::BlockOp>(readers.front()) : nullptr;
  if (!reader || !producer->isBeforeInBlock(reader))
    return nullptr;
  DenseSet<Value> sources;
  producer.walk([&](tir::LoadOp load) { sources.insert(tir::rootBuffer(load.getBuffer())); });
  bool changes = false;
  for (Operation *op = producer->getNextNode(); op != reader->getNextNode(); op = op->getNextNode())
    op->walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        changes |= isa<tir::BufferType>(operand.getType()) && !isa<tir::LoadOp>(inner) &&
                   sources.contains(tir::rootBuffer(operand));
    });
  return changes ? nullptr : reader;
}

void inlineIntoReader(tir::BlockOp producer) {
  tir::StoreOp fill = findFill(producer);
  Operation *alloc = fill.getBuffer().getDefiningOp();
  Slice element = Slice::of(fill.getValue(), producer);
  for (Operation *user : llvm::to_vector(alloc->getUsers())) {
    if (user == fill)
      continue;
    OpBuilder builder(user);
    IRMapping mapping;
    mapping.map(producer.getAxes(), accessOf(user).second);
    user->getResult(0).replaceAllUsesWith(element.clone(builder, mapping));
    user->erase();
  }
  producer.erase();
  alloc->erase();
}

} // namespace rx::schedule
