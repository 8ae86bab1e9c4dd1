#include "lib/Schedule/PackPanel.h"

#include "lib/Schedule/Widener.h"

namespace rx::schedule {

void packPanel(LoopBuilder &b, const Contraction &contraction, int64_t lanes,
               const IRMapping &outer, const Panel &panel, Value scratch) {
  const Slice &factor = contraction.b;
  auto steps = contraction.reduce.getAxes();
  LaneAnalysis alongColumns(contraction.column, lanes), alongSteps(steps.back(), lanes);
  auto axesAt = [&](ValueRange point) {
    IRMapping axes = outer;
    axes.map(steps, point);
    axes.map(steps.front(), b.add(panel.firstStep, point.front()));
    return axes;
  };
  auto store = [&](Value vector, ValueRange point, Value column) {
    Values indices(point);
    indices.push_back(column);
    b.create<tir::StoreOp>(vector, scratch, indices);
  };

  if (factor.isDense(alongColumns) || !factor.isDense(alongSteps)) {
    bool tail = !isMultipleOf(contraction.extentOf(contraction.column), lanes);
    b.foldNest(panel.stepCounts, {}, [&](ValueRange point, ValueRange) {
      IRMapping axes = axesAt(point);
      return b.foldVectors(
          panel.columnCount, lanes, tail, {}, [&](Value column, Value mask, ValueRange) {
            Widener widener(b, alongColumns, axes, b.add(panel.firstColumn, column), mask);
            return store(widener.widen(factor), point, column), Values();
          });
    });
    return;
  }

  // The factor is consecutive along the reduction, so read it that way and transpose in registers.
  bool tail = !isMultipleOf(contraction.extentOf(steps.back()), lanes);
  Values extents{b.ceilDiv(panel.columnCount, b.index(lanes))};
  llvm::append_range(extents, panel.stepCounts);
  extents.back() = b.ceilDiv(extents.back(), b.index(lanes));
  b.foldNest(extents, {}, [&](ValueRange square, ValueRange) {
    Value column = b.mul(square.front(), lanes);
    Values point(square.drop_front());
    Value step = point.back() = b.mul(point.back(), lanes);
    Value mask = tail ? b.firstLanes(b.sub(panel.stepCounts.back(), step), lanes) : Value();
    IRMapping axes = axesAt(point);
    Values rows;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Value clamped = b.min(b.add(column, lane), b.add(panel.columnCount, -1));
      axes.map(contraction.column, b.add(panel.firstColumn, clamped));
      rows.push_back(
          Widener(b, alongSteps, axes, axes.lookup(Value(steps.back())), mask).widen(factor));
    }
    for (auto [lane, vector] : llvm::enumerate(b.transpose(rows))) {
      point.back() = b.add(step, lane);
      store(vector, point, column);
    }
    return Values();
  });
}

} // namespace rx::schedule
