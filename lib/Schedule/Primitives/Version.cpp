// A second version of a block, for when a dynamic size turns out as 1.
//
//   block [i < n, j] ... %x[j, i]   ->   if n == 1: block [i < 1, j] ... view(%x : [m, 1])[j, i]
//                                        else:      block [i < n, j] ... %x[j, i]
#include "lib/Schedule/Primitives/Primitives.h"
#include "mlir/Transforms/RegionUtils.h"

namespace rx::schedule {

tir::BlockOp versionForSizeOne(tir::BlockOp block, sym::Expr size) {
  LoopBuilder b(block);
  sym::SymbolSet symbols;
  sym::collectSymbols(size, symbols);
  sym::Substitution ones;
  for (sym::Expr symbol : symbols)
    ones[symbol] = b.expr(1);
  if (ones.empty() || !sym::substitute(size, ones).isConstant(1))
    return nullptr;

  Value isOne = b.truth(true);
  for (sym::Expr symbol : symbols)
    isOne = b.both(b.create<arith::CmpIOp>(arith::CmpIPredicate::eq, b.index(symbol), b.index(1)),
                   isOne);
  SetVector<Value> used;
  getUsedValuesDefinedAbove(block->getRegions(), used);
  tir::BlockOp copy;
  auto specialize = [&] {
    IRMapping views;
    for (Value value : used)
      if (Type type = sym::substitute(value.getType(), ones);
          type != value.getType() && isa<tir::BufferType>(type))
        views.map(value, b.create<tir::ViewOp>(cast<tir::BufferType>(type), value));
    copy = cast<tir::BlockOp>(b.clone(*block, views));
    sym::substitute(copy, ones);
  };
  b.when(isOne, specialize, [&] { block->remove(), b.insert(block); });
  return copy;
}

} // namespace rx::schedule
