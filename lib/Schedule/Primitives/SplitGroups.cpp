#include "dialect/TIR/IndexAnalysis.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

void splitGroups(tir::BlockOp block) {
  if (block.getAxes().empty() || !llvm::hasSingleElement(block.getOps<tir::ReduceOp>()))
    return;
  BlockArgument axis = block.getAxes().back();
  sym::Dims extents = block.getDomain();
  for (Operation *user : axis.getUsers()) {
    auto division = dyn_cast<arith::FloorDivSIOp>(user);
    if (!division || division.getLhs() != axis || !division->getParentOfType<tir::ReduceOp>())
      continue;
    std::optional<int64_t> size = tir::IndexAnalysis().toExpr(division.getRhs()).getConstant();
    if (!(size > 1) || !isMultipleOf(extents.back(), *size))
      continue;
    LoopBuilder b(&block.getBody()->front());
    extents.back() = sym::floorDiv(extents.back(), *size);
    extents.push_back(b.expr(*size));
    block.setExtentsAttr(sym::toArrayAttr(b.getContext(), extents));
    Value within = block.getBody()->addArgument(axis.getType(), axis.getLoc());
    auto first = b.create<arith::MulIOp>(axis, b.index(*size));
    axis.replaceAllUsesExcept(b.add(first, within), first);
    division.replaceAllUsesWith(Value(axis));
    division.erase();
    return;
  }
}

} // namespace rx::schedule
