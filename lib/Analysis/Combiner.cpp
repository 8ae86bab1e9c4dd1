#include "lib/Analysis/Combiner.h"

namespace rx {

Operation *findCombiner(tir::ReduceOp reduce, size_t index) {
  using namespace arith;
  Value carried = reduce.getCarried()[index];
  Operation *op = reduce.getBody()->getTerminator()->getOperand(index).getDefiningOp();
  bool combines = isa_and_nonnull<AddFOp, MulFOp, MaximumFOp, MinimumFOp, AddIOp, MulIOp, MaxSIOp,
                                  MinSIOp, MaxUIOp, MinUIOp, AndIOp, OrIOp, XOrIOp>(op) &&
                  op->hasOneUse() && carried.hasOneUse() && *carried.user_begin() == op;
  return combines && carried.getType().isIntOrFloat() ? op : nullptr;
}

bool isMergeable(tir::ReduceOp reduce) {
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  if (reduce.getMergeBody())
    return llvm::all_of(reduce.getResultTypes(), isScalar);
  return llvm::all_of(llvm::seq<size_t>(reduce.getNumResults()),
                      [&](size_t index) { return findCombiner(reduce, index); });
}

} // namespace rx
