#include "lib/Schedule/Tiles/TiledContraction.h"

#include "dialect/TIR/IndexAnalysis.h"
#include "lib/Analysis/Interval.h"
#include "lib/Target/MatrixUnit.h"

namespace rx::schedule {

Tile Tile::of(const tir::Hint &hint) {
  constexpr int64_t mostRowsInChunk = 1024;
  return {hint.rows,       hint.vectors, hint.lanes,
          hint.pairs != 0, hint.steps,   std::min(hint.chunk, mostRowsInChunk),
          hint.jam};
}

void Tile::requestIn(tir::Hint &hint) const {
  hint.rows = rows, hint.vectors = vectors, hint.lanes = lanes, hint.pairs = pairs;
}

StringRef TiledContraction::findObstacle(const Contraction &c) {
  if (c.elementType().getIntOrFloatBitWidth() < 32)
    return "its sums have fewer than 32 bits";
  if (!c.column)
    return "neighbouring results share neither factor";
  // The factors are evaluated ahead of all else, so nothing before them may guard or change them.
  if (!onlyReadsUpTo(c.reduce))
    return "it checks an index or writes before its sum is complete";
  return "";
}

std::optional<TiledContraction> TiledContraction::match(tir::BlockOp block) {
  std::optional<Contraction> found = Contraction::match(block);
  if (!found || !findObstacle(*found).empty())
    return std::nullopt;
  return TiledContraction{std::move(*found)};
}

Tile TiledContraction::chooseTile(const Cpu &cpu) const {
  int64_t lanes = cpu.getVectorBits() / elementType().getIntOrFloatBitWidth();
  int64_t registers = cpu.getVectorRegisters();
  // Two steps of `b` and their 16-bit sums take eight registers. Wider panels would have a large
  // weight in more of their steps.
  if (const DotInstruction *dot = findInstruction(cpu); dot && dot->sumBits == 16)
    return {std::min<int64_t>((registers - 8) / 2, 8), 2, lanes,
            /*pairs=*/true};
  // One register for each vector of `b` and one for `a`. More than eight rows run out of pointers.
  auto tileOf = [&](int64_t vectors) {
    return Tile{std::min<int64_t>((registers - vectors - 1) / vectors, 8), vectors, lanes};
  };
  Tile usual = tileOf(registers / 8), other = tileOf(3);
  std::optional<int64_t> columns = extentOf(column).getConstant();
  if (!columns)
    return usual;
  int64_t vectors = std::max<int64_t>(llvm::divideCeil(*columns, lanes), 1);
  if (vectors <= usual.vectors)
    return tileOf(vectors);
  // A narrow last panel waits for its multiply-adds, which matters where the panels are few.
  return vectors % usual.vectors && vectors % other.vectors == 0 && vectors < 8 * usual.vectors
             ? other
             : usual;
}

bool TiledContraction::canTile(Tile tile) const {
  LaneAnalysis analysis(column, tile.lanes);
  // Where vectors make `b` uniform, they make the sum so too, and there is nothing to tile.
  return analysis.isWide(reduce) &&
         llvm::all_of(block.getBody()->without_terminator(),
                      [&](Operation &op) { return analysis.canWiden(&op); });
}

Value TiledContraction::storedFactor() const {
  using namespace arith;
  Operation *cast = b.value.getDefiningOp();
  if (!isa_and_nonnull<ExtFOp, ExtSIOp, ExtUIOp, SIToFPOp, UIToFPOp>(cast) ||
      !block->isAncestor(cast))
    return b.value;
  unsigned bits = cast->getOperand(0).getType().getIntOrFloatBitWidth();
  return bits >= 8 && bits < elementType().getIntOrFloatBitWidth() ? cast->getOperand(0) : b.value;
}

Value TiledContraction::widen(OpBuilder &builder, Value stored) const {
  if (storedFactor() == b.value)
    return stored;
  auto vector = dyn_cast<VectorType>(stored.getType());
  Operation *cast = builder.clone(*b.value.getDefiningOp());
  cast->setOperand(0, stored);
  cast->getResult(0).setType(vector ? vector.clone(elementType()) : elementType());
  return cast->getResult(0);
}

/// The kind of the value that `factor` widens to 32 bits.
static std::optional<Lane> laneOf(Value factor) {
  Operation *cast = factor.getDefiningOp();
  if (!isa_and_nonnull<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(cast) ||
      factor.getType().getIntOrFloatBitWidth() != 32)
    return std::nullopt;
  Type narrow = cast->getOperand(0).getType();
  bool isUnsigned = isa<arith::ExtUIOp>(cast);
  if (narrow.isInteger(8))
    return isUnsigned ? Lane::U8 : Lane::S8;
  if (narrow.isInteger(16))
    return isUnsigned ? Lane::U16 : Lane::S16;
  return narrow.isBF16() ? std::optional(Lane::BF16) : std::nullopt;
}

std::optional<std::pair<Lane, Lane>> TiledContraction::findDotLanes() const {
  std::optional<Lane> lhs = laneOf(a.value), rhs = laneOf(b.value);
  if (!lhs || !rhs || storedFactor() == b.value)
    return std::nullopt;
  int64_t count = stepsIn(*lhs);
  BlockArgument step = reduce.getAxes().back();
  auto load = a.value.getDefiningOp()->getOperand(0).getDefiningOp<tir::LoadOp>();
  if (extentOf(step).getConstant().value_or(1) % count || !load ||
      load.getType() != storedFactor().getType() || !LaneAnalysis(step, count).isContiguous(load))
    return std::nullopt;
  return std::pair(*lhs, *rhs);
}

const DotInstruction *TiledContraction::findInstruction(const Cpu &cpu) const {
  std::optional<std::pair<Lane, Lane>> lanes = findDotLanes();
  if (!lanes ||
      (lanes->first == Lane::BF16 && !cpu.hasFastBFloat16() && !findMatrixObstacle(cpu).empty()))
    return nullptr;
  const DotInstruction *whole = findDotInstruction(cpu, lanes->first, lanes->second);
  return whole || lanes->first != Lane::U8
             ? whole
             : findDotInstruction(cpu, lanes->first, lanes->second, 0, /*sumBits=*/16);
}

StringRef TiledContraction::findMatrixObstacle(const Cpu &cpu) const {
  auto count = [&](ArrayRef<BlockArgument> axes) {
    return sym::product(block.getContext(), llvm::map_to_vector(axes, extentOf)).getConstant();
  };
  return rx::findMatrixObstacle(
      cpu, findDotLanes()->first,
      {count(rowAxes), count(column), count(reduce.getAxes()), count(reduce.getAxes().back())});
}

/// Whether a load stays in its buffer whatever data it is indexed by.
static bool isSmallTable(tir::LoadOp load) {
  return llvm::all_of(llvm::zip(load.getIndices(), load.getBuffer().getType().getShape()),
                      [](auto axis) { return isBoundedBy(std::get<0>(axis), std::get<1>(axis)); });
}

bool readsWithinPanels(tir::LoadOp load, BlockArgument column, int64_t columns) {
  tir::IndexAnalysis analysis;
  sym::Expr n = analysis.toExpr(column), panel = sym::floorDiv(n, columns);
  sym::Dims indices = analysis.toExprs(load.getIndices());
  if (!sym::allKnown(indices))
    return !load.getIndices().empty() && isSmallTable(load);
  auto moves = [&](sym::Expr index) { return index != panel && sym::contains(index, n); };
  return llvm::none_of(indices, moves) ||
         (indices.back() == n - panel * columns && llvm::count_if(indices, moves) == 1 &&
          load.getBuffer().getType().getShape().back().isConstant(columns));
}

bool TiledContraction::decodesPackedFields(int64_t columns) const {
  SmallVector<tir::LoadOp> loads = b.getLoads();
  return !loads.empty() && !packedFactor(columns) && llvm::all_of(loads, [&](tir::LoadOp load) {
    return readsWithinPanels(load, column, columns);
  });
}

bool TiledContraction::readsPanels(int64_t columns) const {
  return packedFactor(columns) || decodesPackedFields(columns);
}

tir::LoadOp TiledContraction::packedFactor(int64_t columns) const {
  auto load = storedFactor().getDefiningOp<tir::LoadOp>();
  size_t depth = reduce.getAxes().size();
  if (!load || load.getIndices().size() < depth + 2)
    return nullptr;
  sym::Expr width = load.getBuffer().getType().getShape().back();
  int64_t group = width.isConstant(columns) ? 1 : stepsAtOnce();
  if (!width.isConstant(group * columns))
    return nullptr;
  tir::IndexAnalysis analysis;
  sym::Expr n = analysis.toExpr(column), panel = sym::floorDiv(n, columns);
  sym::Dims indices = analysis.toExprs(load.getIndices()), expected{panel};
  llvm::append_range(expected, analysis.toExprs(reduce.getAxes()));
  expected.push_back(n - panel * columns);
  if (group > 1) {
    sym::Expr step = expected[depth];
    expected[depth] = sym::floorDiv(step, group);
    expected.back() = (expected.back() - expected[depth]) * group + step;
  }
  auto isBatch = [&](Value index) { return llvm::is_contained(batchAxes, index); };
  bool matches =
      ArrayRef<sym::Expr>(indices).take_back(depth + 2) == ArrayRef<sym::Expr>(expected) &&
      llvm::all_of(load.getIndices().drop_back(depth + 2), isBatch);
  return matches ? load : nullptr;
}

} // namespace rx::schedule
