#include "lib/Analysis/Contraction.h"

#include "lib/Analysis/Combiner.h"
#include "lib/Analysis/Decoding.h"

namespace rx {

Operation *findProduct(tir::ReduceOp reduce) {
  Operation *sum = reduce.getNumResults() == 1 ? findCombiner(reduce, 0) : nullptr;
  if (!isa_and_nonnull<arith::AddFOp, arith::AddIOp>(sum) || reduce.getAxes().empty())
    return nullptr;
  Operation *term = sum->getOperand(sum->getOperand(0) == reduce.getCarried()[0]).getDefiningOp();
  return isa_and_nonnull<arith::MulFOp, arith::MulIOp>(term) ? term : nullptr;
}

tir::ReduceOp findBlockSum(tir::ReduceOp outer) {
  auto inner = outer.getBody()->getOps<tir::ReduceOp>();
  bool matches = llvm::hasSingleElement(inner) && outer.getNumResults() == 1 &&
                 isa<FloatType>(outer.getResult(0).getType()) &&
                 isa_and_nonnull<arith::MulIOp>(findProduct(*inner.begin()));
  return matches ? *inner.begin() : nullptr;
}

bool sumsInBlocks(Operation *root) {
  return root
      ->walk([](tir::ReduceOp reduce) { return WalkResult(failure(bool(findBlockSum(reduce)))); })
      .wasInterrupted();
}

static BlockArgument findColumnAxis(tir::BlockOp block) {
  BlockArgument fallback;
  sym::Dims extents = block.getDomain();
  for (BlockArgument axis : llvm::reverse(block.getAxes())) {
    if (extents[axis.getArgNumber()].isConstant(1))
      continue;
    LaneAnalysis analysis(axis, 4);
    if (llvm::any_of(block.getOps<tir::StoreOp>(),
                     [&](Operation *op) { return analysis.isContiguous(op); }))
      return axis;
    fallback = fallback ? fallback : axis;
  }
  return fallback;
}

std::optional<Contraction> Contraction::match(tir::BlockOp block, tir::ReduceOp reduce) {
  Operation *product = findProduct(reduce);
  if (!product || findBlockSum(reduce))
    return std::nullopt;
  Slice a = Slice::of(product->getOperand(0), block), b = Slice::of(product->getOperand(1), block);
  auto movesOne = [&](Value axis) { return a.dependsOn(axis) != b.dependsOn(axis); };
  if (llvm::none_of(block.getAxes(), movesOne))
    return std::nullopt;

  BlockArgument column = findColumnAxis(block);
  if (!column || !movesOne(column))
    column = nullptr;
  else if (a.dependsOn(column))
    std::swap(a, b);
  // `b` is computed in vectors and `a` a scalar at a time, which outweighs scattered stores.
  if (column && decodesBits(a) && !decodesBits(b)) {
    for (BlockArgument axis : llvm::reverse(block.getAxes())) {
      if (movesOne(axis) && a.dependsOn(axis) && !extentOf(axis).isConstant(1)) {
        std::swap(a, b), column = axis;
        break;
      }
    }
  }

  Contraction result{block, reduce, std::move(a), std::move(b), column, {}, {}};
  for (BlockArgument axis : block.getAxes())
    if (axis != column)
      (result.b.dependsOn(axis) ? result.batchAxes : result.rowAxes).push_back(axis);
  return result;
}

std::optional<Contraction> Contraction::match(tir::BlockOp block) {
  auto reductions = block.getOps<tir::ReduceOp>();
  return llvm::hasSingleElement(reductions) ? match(block, *reductions.begin()) : std::nullopt;
}

bool Contraction::isBatched() const {
  return llvm::any_of(batchAxes, [&](Value axis) { return a.dependsOn(axis); });
}

} // namespace rx
