#include "lib/Schedule/Loops/LoopBuilder.h"
#include "lib/Schedule/Primitives/Primitives.h"

namespace rx::schedule {

constexpr int64_t longestShortAxis = 6;

bool canFuseAxes(tir::BlockOp block, size_t count) {
  sym::Dims domain = block.getDomain();
  if (count < 2 || count > domain.size())
    return false;
  ValueRange axes = block.getAxes().take_back(count);
  auto endsWithAxes = [&](Operation *user) {
    auto [buffer, indices] = accessOf(user);
    return buffer && indices.size() >= count && llvm::equal(indices.take_back(count), axes) &&
           !block->isAncestor(buffer.getParentBlock()->getParentOp()) &&
           buffer.getType().getShape().take_back(count) ==
               ArrayRef<sym::Expr>(domain).take_back(count) &&
           llvm::count_if(user->getOperands(), [&](Value value) {
             return llvm::is_contained(axes, value);
           }) == static_cast<ptrdiff_t>(count);
  };
  return llvm::all_of(axes,
                      [&](Value axis) { return llvm::all_of(axis.getUsers(), endsWithAxes); });
}

void fuseAxes(tir::BlockOp block, size_t count) {
  LoopBuilder b(block);
  auto fuse = [&](ArrayRef<sym::Expr> sizes) {
    sym::Dims fused(sizes.drop_back(count));
    fused.push_back(volume(b.getContext(), sizes.take_back(count)));
    return fused;
  };
  size_t first = block.getAxes().size() - count;
  llvm::SmallDenseMap<Value, Value> views;
  for (Operation *user : llvm::to_vector(block.getAxes()[first].getUsers())) {
    TypedValue<tir::BufferType> buffer = accessOf(user).first;
    Value &view = views[buffer];
    if (!view)
      view = b.create<tir::ViewOp>(
          cast<tir::BufferType>(buffer.getType().withDims(fuse(buffer.getType().getShape()))),
          buffer);
    user->replaceUsesOfWith(buffer, view);
    MutableOperandRange indices = mutableIndices(user);
    indices.erase(indices.size() - count + 1, count - 1);
  }
  block.getBody()->eraseArguments(first + 1, count - 1);
  block.setExtentsAttr(sym::toArrayAttr(b.getContext(), fuse(block.getDomain())));
}

int64_t findShortAxis(tir::BlockOp block) {
  sym::Dims domain = block.getDomain();
  int64_t extent = domain.size() > 1 ? domain.back().getConstant().value_or(0) : 0;
  return extent > 1 && extent <= longestShortAxis ? extent : 0;
}

void foldShortAxis(tir::BlockOp block) {
  LoopBuilder b(&block.getBody()->front());
  sym::Dims domain = block.getDomain();
  sym::Expr extent = domain.pop_back_val();
  Value both = block.getBody()->addArgument(b.getIndexType(), block.getLoc());
  Value divisor = b.index(extent);
  block.getBody()->getArgument(domain.size() - 1).replaceAllUsesWith(b.div(both, divisor));
  block.getBody()
      ->getArgument(domain.size())
      .replaceAllUsesWith(b.create<arith::RemUIOp>(both, divisor));
  block.getBody()->eraseArguments(domain.size() - 1, 2);
  domain.back() = sym::max(domain.back(), 0) * extent;
  block.setExtentsAttr(sym::toArrayAttr(b.getContext(), domain));
}

} // namespace rx::schedule
