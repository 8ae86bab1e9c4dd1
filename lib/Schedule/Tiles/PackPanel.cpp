#include "lib/Schedule/Tiles/PackPanel.h"

#include "lib/Analysis/Decoding.h"
#include "lib/Schedule/Loops/Widener.h"
#include "lib/Schedule/Tiles/Tiling.h"
#include "mlir/IR/Dominance.h"

namespace rx::schedule {

PanelSource PanelSource::of(const TiledContraction &c, Tile tile) {
  int64_t group = c.groupOf(tile);
  return {group > 1 ? Slice::of(c.storedFactor(), c.block) : c.b,
          llvm::to_vector(c.reduce.getAxes()), c.column, tile.lanes, group};
}

void packPanel(LoopBuilder &b, const PanelSource &source, const IRMapping &outer,
               const Panel &panel, Value scratch, ValueRange prefix) {
  int64_t lanes = source.lanes, group = source.group;
  const Slice &factor = source.factor;
  ArrayRef<BlockArgument> steps = source.steps;
  LaneAnalysis alongColumns(source.column, lanes), alongSteps(steps.back(), lanes);
  Type stored = VectorType::get(
      lanes, tir::computeType(cast<tir::BufferType>(scratch.getType()).getElementType()));
  auto evaluate = [&](const LaneAnalysis &along, const IRMapping &axes, Value first, Value mask) {
    Value vector = Widener(b, along, axes, first, mask).widen(factor);
    return vector.getType() == stored ? vector : b.create<arith::ExtSIOp>(stored, vector);
  };
  auto axesAt = [&](Values point, int64_t withinGroup) {
    point.front() = b.add(panel.firstStep, point.front());
    point.back() = b.add(b.mul(point.back(), group), withinGroup);
    // An odd number of steps ends in a pair that repeats the last.
    if (sym::Expr extent = extentOf(steps.back()); withinGroup && !isMultipleOf(extent, group))
      point.back() = b.min(point.back(), b.index(extent - 1));
    IRMapping axes = outer;
    axes.map(steps, point);
    return axes;
  };
  auto store = [&](ValueRange vectors, ValueRange point, Value column) {
    Values indices(prefix);
    llvm::append_range(indices, point);
    indices.push_back(b.mul(column, group));
    Value vector = group > 1 ? b.interleave(vectors[0], vectors[1]) : vectors[0];
    b.create<tir::StoreOp>(vector, scratch, indices);
  };

  if (factor.isDense(alongColumns) || !factor.isDense(alongSteps)) {
    bool tail = !isMultipleOf(extentOf(source.column), lanes);
    // Steps of a decoding share their words and scales, and their shifts become constant.
    bool unrolls = group == 1 && steps.size() == 1 && decodesBits(factor) &&
                   isMultipleOf(extentOf(steps[0]), decodedSteps) && panel.startsAtRound;
    int64_t together = unrolls ? decodedSteps : 1;
    Values counts = panel.stepCounts;
    counts.back() = b.div(counts.back(), b.index(together));
    b.foldNest(counts, {}, [&](ValueRange round, ValueRange) {
      auto packVector = [&](Value column, Value mask, ValueRange) {
        for (int64_t index = 0; index < together; ++index) {
          Values point(round), vectors;
          point.back() = b.add(b.mul(point.back(), together), index);
          for (int64_t step = 0; step < group; ++step)
            vectors.push_back(evaluate(alongColumns, axesAt(point, step),
                                       b.add(panel.firstColumn, column), mask));
          store(vectors, point, column);
        }
        return Values();
      };
      return b.foldVectors(panel.columnCount, lanes, tail, {}, packVector);
    });
    return;
  }

  // The factor is consecutive along the reduction, so read it that way and transpose in registers.
  bool tail = !isMultipleOf(extentOf(steps.back()), lanes);
  Values extents{b.ceilDiv(panel.columnCount, b.index(lanes))};
  llvm::append_range(extents, panel.stepCounts);
  extents.back() = b.ceilDiv(extents.back(), b.index(lanes / group));
  b.foldNest(extents, {}, [&](ValueRange square, ValueRange) {
    Value column = b.mul(square.front(), lanes);
    Values point(square.drop_front());
    Value step = point.back() = b.mul(point.back(), lanes / group);
    Value mask =
        tail ? b.firstLanes(b.mul(b.sub(panel.stepCounts.back(), step), group), lanes) : Value();
    IRMapping axes = axesAt(point, 0);
    Values rows;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Value clamped = b.min(b.add(column, lane), b.add(panel.columnCount, -1));
      axes.map(source.column, b.add(panel.firstColumn, clamped));
      rows.push_back(evaluate(alongSteps, axes, axes.lookup(Value(steps.back())), mask));
    }
    rows = b.transpose(rows);
    for (int64_t lane = 0; lane < lanes; lane += group) {
      point.back() = b.add(step, lane / group);
      store(ArrayRef(rows).slice(lane, group), point, column);
    }
    return Values();
  });
}

void readPackedFactor(const TiledContraction &c, Value buffer, int64_t columns, int64_t group) {
  LoopBuilder b(&c.reduce.getBody()->front());
  Value panel = b.create<arith::FloorDivSIOp>(c.column, b.index(columns));
  Values indices(c.batchAxes.begin(), c.batchAxes.end());
  indices.push_back(panel);
  llvm::append_range(indices, c.reduce.getAxes());
  indices.push_back(b.sub(c.column, b.mul(panel, columns)));
  if (group > 1) {
    Value &step = indices[indices.size() - 2];
    Value together = b.create<arith::FloorDivSIOp>(step, b.index(group));
    indices.back() = b.add(b.mul(b.sub(indices.back(), together), group), step);
    step = together;
  }
  replaceFactor(c, c.widen(b, b.create<tir::LoadOp>(buffer, indices)));
}

void replaceFactor(const Contraction &c, Value factor) {
  Value(c.b.value).replaceUsesWithIf(
      factor, [&](OpOperand &use) { return c.reduce->isProperAncestor(use.getOwner()); });
  for (Operation *op : llvm::reverse(c.b.ops))
    if (isOpTriviallyDead(op))
      op->erase();
}

void packAhead(LoopBuilder &b, const TiledContraction &c, Tile tile) {
  Operation *place = &*b.getInsertionPoint();
  bool isAvailable = llvm::all_of(c.b.inputs, [&](Value input) {
    return input == c.column || llvm::is_contained(c.reduce.getAxes(), input) ||
           DominanceInfo().properlyDominates(input, place);
  });
  int64_t group = c.groupOf(tile);
  if (!isAvailable || (group == 1 && c.storedFactor() != c.b.value) ||
      c.packedFactor(tile.columns()))
    return;
  sym::Expr columns = extentOf(c.column), panels = sym::ceilDiv(columns, tile.columns());
  sym::Dims shape{panels};
  Panel panel{{}, {}, b.index(0), {}};
  for (BlockArgument axis : c.reduce.getAxes()) {
    shape.push_back(sym::floorDiv(extentOf(axis), axis == c.reduce.getAxes().back() ? group : 1));
    panel.stepCounts.push_back(b.index(shape.back()));
  }
  shape.back() = sym::ceilDiv(shape.back(), tile.lanes) * tile.lanes;
  shape.push_back(b.expr(tile.columns() * group));
  Value buffer = b.allocate(shape, c.storedFactor().getType());
  b.forEach(b.index(panels), [&](Value index) {
    panel.firstColumn = b.mul(index, tile.columns());
    panel.columnCount = b.min(b.sub(b.index(columns), panel.firstColumn), b.index(tile.columns()));
    packPanel(b, PanelSource::of(c, tile), {}, panel, buffer, index);
  });
  readPackedFactor(c, buffer, tile.columns(), group);
}

} // namespace rx::schedule
