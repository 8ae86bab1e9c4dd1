#include "lib/Schedule/Tiles/BlockContraction.h"

#include "dialect/TIR/IndexAnalysis.h"
#include "lib/Analysis/Combiner.h"
#include "lib/Dialect/TIR/Marks.h"

namespace rx::schedule {
namespace {

/// Each is unrolled.
constexpr int64_t mostRounds = 16;

/// The byte that `factor` widens to 32 bits; otherwise null.
Value byteOf(Value factor) {
  Operation *cast = factor.getDefiningOp();
  bool matches = isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp>(cast) &&
                 factor.getType().isInteger(32) && cast->getOperand(0).getType().isInteger(8);
  return matches ? cast->getOperand(0) : Value();
}

/// Whether the column and the step reach the code only as the interleaved index of its loads.
bool isInterleaved(const BlockContraction &c) {
  int64_t columns = c.tile.columns();
  tir::IndexAnalysis analysis;
  sym::Expr n = analysis.toExpr(c.column), panel = sym::floorDiv(n, columns),
            step = analysis.toExpr(c.reduce.getAxes().back());
  auto isUniform = [&](Value index) {
    sym::Expr expr = analysis.toExpr(index);
    return expr.isKnown() && !sym::contains(expr, n) && !sym::contains(expr, step);
  };
  return llvm::all_of(c.code.ops, [&](Operation *op) {
    if (auto load = dyn_cast<tir::LoadOp>(op)) {
      ValueRange at = load.getIndices();
      return at.size() >= 2 && analysis.toExpr(at.front()) == panel &&
             llvm::all_of(at.drop_front().drop_back(), isUniform) &&
             analysis.toExpr(at.back()) == (n - panel * columns) * stepsInRound + step &&
             load.getBuffer().getType().getShape().back().isConstant(columns * stepsInRound);
    }
    return !op->getNumRegions() && op->getNumResults() == 1 &&
           (op->getResult(0).getType().isIndex() ||
            llvm::all_of(op->getOperands(), [&](Value value) {
              return !value.getType().isIndex() || isUniform(value);
            }));
  });
}

/// Fills in `rowBuffers`. Fails unless the rows reach the slice only as the first indices of loads.
bool findRowBuffers(BlockContraction &c, const Slice &slice) {
  auto isRowAxis = [&](Value value) { return llvm::is_contained(c.rowAxes, value); };
  for (Operation *op : slice.ops) {
    auto load = dyn_cast<tir::LoadOp>(op);
    if (op->getNumRegions() || (!load && llvm::any_of(op->getOperands(), isRowAxis)))
      return false;
    if (!load)
      continue;
    ArrayRef<sym::Expr> shape = load.getBuffer().getType().getShape();
    size_t found = 0, rank = 0;
    bool isByRow = llvm::any_of(load.getIndices(), isRowAxis);
    for (; isByRow && found < c.rowAxes.size(); ++rank) {
      if (rank == shape.size())
        return false;
      if (load.getIndices()[rank] == c.rowAxes[found] &&
          sym::max(shape[rank], 0) == extentOf(c.rowAxes[found]))
        ++found;
      else if (!shape[rank].isConstant(1) || isRowAxis(load.getIndices()[rank]))
        return false;
    }
    std::pair<Value, size_t> entry{load.getBuffer(), rank};
    auto *known =
        llvm::find_if(c.rowBuffers, [&](auto other) { return other.first == entry.first; });
    if (llvm::any_of(load.getIndices().drop_front(rank), isRowAxis) ||
        (known != c.rowBuffers.end() && *known != entry))
      return false;
    if (known == c.rowBuffers.end())
      c.rowBuffers.push_back(entry);
  }
  return true;
}

/// Fills in `scales` and `update`, and returns the two together.
Slice splitUpdate(BlockContraction &c) {
  Value next = c.blocks.getBody()->getTerminator()->getOperand(0);
  SmallVector<Value> given{c.reduce.getResult(0)};
  Slice whole = Slice::of(next, c.block, given);
  DenseSet<Value> byRow{c.reduce.getResult(0), c.blocks.getCarried().front()};
  byRow.insert(c.rowAxes.begin(), c.rowAxes.end());
  for (Operation *op : whole.ops) {
    if (llvm::none_of(op->getOperands(), [&](Value operand) { return byRow.contains(operand); }))
      continue;
    byRow.insert(op->result_begin(), op->result_end());
    for (Value operand : op->getOperands()) {
      if (byRow.contains(operand) || !operand.getType().isF32() ||
          llvm::is_contained(given, operand))
        continue;
      if (Slice scale = Slice::of(operand, c.block); scale.dependsOn(c.column))
        given.push_back(operand), c.scales.push_back(std::move(scale));
    }
  }
  c.update = Slice::of(next, c.block, given);
  return whole;
}

bool hasVectorForm(BlockContraction &c) {
  Slice update = splitUpdate(c);
  auto load = c.activation.value.getDefiningOp<tir::LoadOp>();
  LaneAnalysis alongColumns(c.column, c.tile.lanes),
      alongSteps(c.reduce.getAxes().back(), stepsInRound);
  auto isPadded = [&](tir::LoadOp each) {
    return readsWithinPanels(each, c.column, c.tile.columns());
  };
  bool fits = load && isa<arith::ExtSIOp>(c.a.value.getDefiningOp()) && !c.a.dependsOn(c.column) &&
              alongSteps.isContiguous(load) && isInterleaved(c) &&
              llvm::all_of(update.getLoads(), isPadded) && alongColumns.isWide(c.reduce) &&
              llvm::all_of(c.block.getBody()->without_terminator(),
                           [&](Operation &op) { return alongColumns.canWiden(&op); }) &&
              findRowBuffers(c, c.activation) && findRowBuffers(c, update);
  llvm::erase_if(c.rowBuffers, [](auto entry) { return !entry.second; });
  return fits;
}

} // namespace

Tile BlockContraction::chooseTile(const Cpu &cpu) {
  int64_t lanes = cpu.getVectorBits() / 32;
  bool pairs = !findDotInstruction(cpu, Lane::U8, Lane::S8) &&
               findDotInstruction(cpu, Lane::U8, Lane::S8, 0, /*sumBits=*/16);
  // With 32 registers, the floats stay in them beside the integers.
  if (cpu.getVectorRegisters() < 32)
    return {4, 2, lanes, pairs};
  return lanes < 8 ? Tile{3, 4, lanes, pairs} : Tile{6, 2, lanes, pairs};
}

std::optional<BlockContraction> BlockContraction::match(tir::BlockOp block, Tile tile) {
  auto outer = block.getOps<tir::ReduceOp>();
  if (!tile.rows || !tile.columns() || !llvm::hasSingleElement(outer))
    return std::nullopt;
  tir::ReduceOp blocks = *outer.begin(), inner = findBlockSum(blocks);
  if (!inner || blocks.getAxes().size() != 1 || !onlyReadsUpTo(blocks) ||
      !isa_and_nonnull<arith::AddFOp>(findCombiner(blocks, 0)) ||
      !blocks.getResult(0).getType().isF32() || !matchPattern(inner.getInits().front(), m_Zero()))
    return std::nullopt;
  sym::Dims domain = inner.getDomain();
  if (domain.size() != 2 || !domain[1].isConstant(stepsInRound) ||
      !(domain[0].getConstant() > 0 && domain[0].getValue() <= mostRounds))
    return std::nullopt;

  Operation *product = findProduct(inner);
  for (unsigned side : {0, 1}) {
    Value a = product->getOperand(side), b = product->getOperand(1 - side);
    if (!byteOf(a) || !byteOf(b))
      return std::nullopt;
    BlockContraction c{{block, inner, Slice::of(a, block), Slice::of(b, block), {}, {}, {}},
                       tile,
                       blocks,
                       Slice::of(byteOf(a), block),
                       Slice::of(byteOf(b), block),
                       {},
                       {},
                       {}};
    for (BlockArgument axis : block.getAxes()) {
      if (c.b.dependsOn(axis))
        c.column = axis;
      else
        c.rowAxes.push_back(axis);
    }
    if (c.rowAxes.size() + 1 == block.getAxes().size() && extentOf(c.column).getConstant() > 0 &&
        hasVectorForm(c))
      return c;
  }
  return std::nullopt;
}

int64_t BlockContraction::countNarrowRounds() const {
  if (!tile.pairs || !hasUnsignedCodes())
    return 0;
  int64_t greatest = std::max<int64_t>(boundsOf(b.value).greatest, 1);
  return std::max<int64_t>(INT16_MAX / (2 * greatest * -INT8_MIN),
                           reduce->hasAttr(pairsFitAttrName));
}

const DotInstruction *BlockContraction::findInstruction(const Cpu &cpu) const {
  return findDotInstruction(cpu, hasUnsignedCodes() ? Lane::U8 : Lane::S8, Lane::S8,
                            32 * tile.lanes, countNarrowRounds() ? 16 : 32);
}

} // namespace rx::schedule
