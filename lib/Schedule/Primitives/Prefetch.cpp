// Fetching the next row where the hardware would not foresee it in time.
#include "lib/Schedule/Primitives/Primitives.h"
#include "llvm/ADT/MapVector.h"

namespace rx::schedule {

constexpr int64_t shortRow = 255;

void prefetchNextRow(tir::BlockOp rows) {
  Operation *busy = nullptr;
  sym::Expr length;
  rows.walk([&](math::ExpOp exp) {
    Operation *loop = exp->getParentOp();
    sym::Dims extents =
        TypeSwitch<Operation *, sym::Dims>(loop)
            .Case<tir::BlockOp, tir::ReduceOp>([](auto op) { return op.getDomain(); })
            .Default(sym::Dims());
    if (!busy && loop != rows && extents.size() == 1)
      busy = loop, length = extents.front();
  });
  if (!busy)
    return;
  Block &body = busy->getRegion(0).front();
  LoopBuilder b(body.getTerminator());
  llvm::MapVector<Value, Values> starts;
  rows.walk([&](Operation *op) {
    auto [buffer, indices] = accessOf(op);
    if (buffer && isa<BlockArgument>(buffer) && !indices.empty() &&
        buffer.getType().getShape().back() == length &&
        !sym::provesAtMost(length, b.expr(shortRow)) &&
        llvm::equal(indices.drop_back(), rows.getAxes()))
      starts[buffer] = indices.drop_back();
  });
  for (auto &[buffer, indices] : starts) {
    indices.push_back(b.add(body.getArgument(0), b.index(length)));
    b.create<tir::PrefetchOp>(buffer, b.offsetOf(buffer, indices), /*locality=*/3);
  }
}

void prefetchPickedRows(tir::BlockOp block) {
  // A longer row would leave the cache, and one that is read sparsely is not worth fetching.
  constexpr int64_t longRow = 1 << 14, sparsest = 4;
  ValueRange axes = block.getAxes();
  for (auto load : block.getOps<tir::LoadOp>()) {
    Values at(load.getIndices());
    if (axes.size() < 2 || at.size() != axes.size() ||
        !llvm::equal(ValueRange(at).drop_back(), axes.drop_back()) ||
        Slice::of(at.back(), block).getLoads().empty())
      continue;
    int64_t length = load.getBuffer().getType().getShape().back().getConstant().value_or(0);
    int64_t picks = block.getDomain().back().getConstant().value_or(length);
    if (length <= shortRow || length > longRow || picks * sparsest < length)
      continue;
    LoopBuilder b(load);
    at.back() = b.add(b.mul(axes.back(), llvm::divideCeilSigned(length, picks)), length);
    b.create<tir::PrefetchOp>(load.getBuffer(), b.offsetOf(load.getBuffer(), at), /*locality=*/3);
  }
}

} // namespace rx::schedule
