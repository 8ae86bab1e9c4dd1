#include "lib/Schedule/Attention/KeyedFactor.h"

#include "lib/Schedule/Loops/Widener.h"

namespace rx::schedule {

/// The rest of a longer row is a stream that the hardware finds by itself.
constexpr int64_t mostLinesOfRow = 8;

KeyedFactor::KeyedFactor(LoopBuilder &builder, const OnlineSoftmax &s, const Slice &factor,
                         BlockArgument across, int64_t lanes, int64_t run)
    : alongRow(across, lanes), b(builder), keyAxis(s.keyAxis()), common(factor), own(factor) {
  LaneAnalysis alongKeys(keyAxis, run);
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
      loadsOfRows.push_back(Slice::of(op->getResult(0), s.block));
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

SmallVector<KeyedFactor::Rows> KeyedFactor::locate(IRMapping axes, Value first,
                                                   int64_t readers) const {
  axes.map(alongRow.axis, b.index(0));
  SmallVector<Rows> located;
  for (const Slice &slice : loadsOfRows) {
    auto load = slice.value.getDefiningOp<tir::LoadOp>();
    // With less arithmetic for each byte, the loads run far enough ahead by themselves.
    if (tir::elementBytes(load.getBuffer().getType().getElementType()) > 2 * readers)
      continue;
    // An address may come from a table, so only those of keys that exist are computed.
    auto offsetOf = [&](Value key) {
      axes.map(keyAxis, b.min(key, b.index(extentOf(keyAxis) - 1)));
      for (Operation *op : ArrayRef(slice.ops).drop_back())
        b.clone(*op, axes);
      return b.offsetOf(load.getBuffer(), lookup(axes, load.getIndices()));
    };
    Value offset = offsetOf(first);
    located.push_back({load.getBuffer(), offset, b.sub(offsetOf(b.add(first, 1)), offset)});
  }
  return located;
}

void KeyedFactor::prefetch(ArrayRef<Rows> located, Value index, int64_t pieces) const {
  int64_t length = llvm::divideCeil(extentOf(alongRow.axis).getConstant().value_or(0), pieces);
  Value row = b.div(index, b.index(pieces));
  Value within = b.mul(b.sub(index, b.mul(row, pieces)), length);
  for (const Rows &rows : located) {
    Type element = cast<tir::BufferType>(rows.buffer.getType()).getElementType();
    int64_t perLine = cacheLineBytes / tir::elementBytes(element);
    Value offset = b.add(b.add(rows.offset, b.mul(row, rows.stride)), within);
    for (int64_t done = 0; done < std::min(length, mostLinesOfRow * perLine); done += perLine)
      b.create<tir::PrefetchOp>(rows.buffer, b.add(offset, done), /*locality=*/3);
  }
}

} // namespace rx::schedule
