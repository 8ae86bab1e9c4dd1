#include "dialect/TIR/IndexAnalysis.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

void splitGroups(BlockArgument axis) {
  auto block = cast<tir::BlockOp>(axis.getOwner()->getParentOp());
  sym::Dims extents = block.getDomain();
  size_t position = axis.getArgNumber();
  SmallVector<arith::FloorDivSIOp> divisions;
  int64_t size = 0;
  for (Operation *user : axis.getUsers()) {
    auto division = dyn_cast<arith::FloorDivSIOp>(user);
    if (!division || division.getLhs() != axis || !division->getParentOfType<tir::ReduceOp>())
      continue;
    int64_t own = tir::IndexAnalysis().toExpr(division.getRhs()).getConstant().value_or(0);
    if (own > 1 && isMultipleOf(extents[position], own) && (!size || own == size))
      size = own, divisions.push_back(division);
  }
  if (!size)
    return;

  LoopBuilder b(&block.getBody()->front());
  extents[position] = sym::floorDiv(extents[position], size);
  extents.insert(extents.begin() + position + 1, b.expr(size));
  block.setExtentsAttr(sym::toArrayAttr(b.getContext(), extents));
  Value within = block.getBody()->insertArgument(position + 1, axis.getType(), axis.getLoc());
  auto first = b.create<arith::MulIOp>(axis, b.index(size));
  axis.replaceAllUsesExcept(b.add(first, within), first);
  for (arith::FloorDivSIOp division : divisions) {
    division.replaceAllUsesWith(Value(axis));
    division.erase();
  }
}

} // namespace rx::schedule
