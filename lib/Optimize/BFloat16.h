#pragma once

#include "lib/Optimize/GraphBuilder.h"
#include "lib/Target/MatrixUnit.h"

namespace rx {

/// Whether a `matmul` or a `conv` of known shapes would go to the unit for matrices in `bfloat16`.
inline bool suitsMatrixUnit(Operation *product, const Cpu &cpu) {
  ArrayRef<sym::Expr> x = relax::dimsOf(product->getOperand(0)),
                      w = relax::dimsOf(product->getOperand(1));
  auto count = [&](ArrayRef<sym::Expr> sizes) {
    return sym::product(product->getContext(), sizes).getConstant();
  };
  if (x.size() < 2 || w.size() < 2)
    return false;
  ProductSizes sizes{count(w.size() == 2 ? x.drop_back() : x.drop_back().take_back()),
                     count(w.back()), count(x.back()), count(x.back())};
  if (auto conv = dyn_cast<relax::ConvOp>(product))
    sizes = {std::nullopt, count(sym::floorDiv(w[0], conv.getGroupsAttr().getInt())),
             count(w.drop_front()), count(w[1])};
  return findMatrixObstacle(cpu, Lane::BF16, sizes).empty();
}

} // namespace rx
