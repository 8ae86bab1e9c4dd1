#include "lib/Schedule/Attention/KeyedFactor.h"

#include "lib/Schedule/Loops/Widener.h"

namespace rx::schedule {

/// A longer row is a stream that the hardware finds by itself.
constexpr int64_t mostLinesOfRow = 8, lineBytes = 64;

KeyedFactor::KeyedFactor(LoopBuilder &builder, const OnlineSoftmax &s, const Slice &factor,
                         BlockArgument across, int64_t lanes)
    : alongRow(across, lanes), b(builder), keyAxis(s.keyAxis()), common(factor), own(factor) {
  LaneAnalysis alongKeys(keyAxis, lanes);
  auto isCommon = [&](Operation *op) {
    return op->getNumResults() == 1 && alongKeys.strideOf(op->getResult(0)) &&
           !Slice::of(op->getResult(0), s.block).dependsOn(across);
  };
  llvm::erase_if(common.ops, std::not_fn(isCommon));
  llvm::erase_if(own.ops, [&](Operation *op) {
    return isCommon(op) && alongKeys.isUniform(op->getResult(0));
  });
  for (Operation *op : factor.ops)
    if (isa<tir::LoadOp>(op) && alongRow.isContiguous(op) && alongKeys.isWide(op))
      rows.push_back(Slice::of(op->getResult(0), s.block));
}

IRMapping KeyedFactor::enter(IRMapping axes, Value first) const {
  axes.map(keyAxis, first);
  common.clone(b, axes);
  return axes;
}

Value KeyedFactor::read(IRMapping entered, Value key, Value start, Value mask) const {
  entered.map(keyAxis, key);
  return Widener(b, alongRow, std::move(entered), start, mask).widen(own);
}

void KeyedFactor::prefetch(IRMapping axes, Value first, int64_t count) const {
  axes.map(alongRow.axis, b.index(0));
  int64_t length = extentOf(alongRow.axis).getConstant().value_or(0);
  for (const Slice &row : rows) {
    auto load = row.value.getDefiningOp<tir::LoadOp>();
    int64_t perLine = lineBytes / tir::elementBytes(load.getBuffer().getType().getDType());
    int64_t lines = llvm::divideCeil(length, perLine);
    if (!lines || lines > mostLinesOfRow)
      continue;
    // An address may come from a table, so only those of keys that exist are computed.
    auto offsetOf = [&](Value key) {
      axes.map(keyAxis, b.min(key, b.index(extentOf(keyAxis) - 1)));
      for (Operation *op : ArrayRef(row.ops).drop_back())
        b.clone(*op, axes);
      return b.offsetOf(load.getBuffer(), lookup(axes, load.getIndices()));
    };
    Value offset = offsetOf(first), stride = b.sub(offsetOf(b.add(first, 1)), offset);
    for (int64_t key = 0; key < count; ++key, offset = b.add(offset, stride))
      for (int64_t line = 0; line < lines; ++line)
        b.create<tir::PrefetchOp>(load.getBuffer(), b.add(offset, line * perLine), /*locality=*/3);
  }
}

} // namespace rx::schedule
