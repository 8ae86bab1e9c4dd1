#include "lib/Schedule/Tiles/Contraction.h"

#include "dialect/TIR/IndexAnalysis.h"
#include "lib/Target/Cpu.h"

namespace rx::schedule {

/// The multiplication in `carried + lhs * rhs`.
static Operation *findProduct(tir::ReduceOp reduce) {
  if (reduce.getNumResults() != 1 || reduce.getAxes().empty())
    return nullptr;
  Value carried = reduce.getCarried().front();
  Type type = carried.getType();
  Operation *sum = reduce.getBody()->getTerminator()->getOperand(0).getDefiningOp();
  if (!(type.isF32() || type.isF64() || type.isInteger(32) || type.isInteger(64)) ||
      !isa_and_nonnull<arith::AddFOp, arith::AddIOp>(sum) || !carried.hasOneUse() ||
      *carried.user_begin() != sum)
    return nullptr;
  Operation *product = sum->getOperand(sum->getOperand(0) == carried).getDefiningOp();
  return isa_and_nonnull<arith::MulFOp, arith::MulIOp>(product) ? product : nullptr;
}

static BlockArgument findColumnAxis(tir::BlockOp block) {
  BlockArgument fallback;
  sym::Dims extents = block.getDomain();
  for (BlockArgument axis : llvm::reverse(block.getAxes())) {
    if (extents[axis.getArgNumber()].isConstant(1))
      continue;
    LaneAnalysis analysis(axis, 4);
    if (llvm::any_of(block.getOps<tir::StoreOp>(),
                     [&](Operation *op) { return analysis.isContiguous(op); }))
      return axis;
    fallback = fallback ? fallback : axis;
  }
  return fallback;
}

std::optional<Contraction> Contraction::match(tir::BlockOp block) {
  if (!llvm::hasSingleElement(block.getOps<tir::ReduceOp>()))
    return std::nullopt;
  Contraction result;
  result.block = block;
  result.reduce = *block.getOps<tir::ReduceOp>().begin();
  Operation *product = findProduct(result.reduce);
  result.column = product ? findColumnAxis(block) : nullptr;
  // The factors are evaluated ahead of all else, so nothing before them may guard or change them.
  if (!result.column || !onlyReadsUpTo(result.reduce))
    return std::nullopt;

  result.a = Slice::of(product->getOperand(0), block);
  result.b = Slice::of(product->getOperand(1), block);
  if (result.a.inputs.contains(result.column))
    std::swap(result.a, result.b);
  if (result.a.inputs.contains(result.column) || !result.b.inputs.contains(result.column))
    return std::nullopt;
  for (BlockArgument axis : block.getAxes())
    if (axis != result.column)
      (result.b.inputs.contains(axis) ? result.batchAxes : result.rowAxes).push_back(axis);
  return result;
}

sym::Expr Contraction::extentOf(BlockArgument axis) const {
  ArrayAttr extents = axis.getOwner() == block.getBody() ? block.getExtents() : reduce.getExtents();
  return sym::max(cast<sym::Expr>(extents[axis.getArgNumber()]), 0);
}

Tile Contraction::chooseTile(const Cpu &cpu) const {
  int64_t lanes = cpu.getVectorBits() / elementType().getIntOrFloatBitWidth();
  int64_t registers = cpu.getVectorRegisters();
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

bool Contraction::canTile(Tile tile) const {
  LaneAnalysis analysis(column, tile.lanes);
  // Where vectors make `b` uniform, they make the sum so too, and there is nothing to tile.
  return analysis.isWide(reduce) &&
         llvm::all_of(block.getBody()->without_terminator(),
                      [&](Operation &op) { return analysis.canWiden(&op); });
}

Value Contraction::storedFactor() const {
  using namespace arith;
  Operation *cast = b.value.getDefiningOp();
  if (!isa_and_nonnull<ExtFOp, ExtSIOp, SIToFPOp>(cast) || !block->isAncestor(cast))
    return b.value;
  unsigned bits = cast->getOperand(0).getType().getIntOrFloatBitWidth();
  return bits >= 8 && bits < elementType().getIntOrFloatBitWidth() ? cast->getOperand(0) : b.value;
}

Value Contraction::widen(OpBuilder &builder, Value stored) const {
  if (storedFactor() == b.value)
    return stored;
  auto vector = dyn_cast<VectorType>(stored.getType());
  Operation *cast = builder.clone(*b.value.getDefiningOp());
  cast->setOperand(0, stored);
  cast->getResult(0).setType(vector ? vector.clone(elementType()) : elementType());
  return cast->getResult(0);
}

int64_t Contraction::stepsAtOnce() const {
  Type narrow = storedFactor().getType();
  Operation *cast = a.value.getDefiningOp();
  if (!cast || narrow == elementType())
    return 1;
  bool areInts = elementType().isInteger(32);
  bool areHalves = (narrow.isBF16() ? elementType().isF32() : narrow.isInteger(16) && areInts) &&
                   cast->getName() == b.value.getDefiningOp()->getName();
  if (!areHalves && !(narrow.isInteger(8) && areInts && isa<arith::ExtUIOp>(cast)))
    return 1;
  int64_t count = areHalves ? 2 : 4;
  BlockArgument step = reduce.getAxes().back();
  auto load = cast->getOperand(0).getDefiningOp<tir::LoadOp>();
  bool divides = extentOf(step).getConstant().value_or(1) % count == 0;
  return divides && load && load.getType() == narrow && LaneAnalysis(step, count).isContiguous(load)
             ? count
             : 1;
}

int64_t Contraction::stepsAtOnce(const Cpu &cpu) const {
  int64_t count = stepsAtOnce();
  bool hasInstruction =
      count == 4 ? cpu.hasByteProducts() : !elementType().isF32() || cpu.hasFastBFloat16();
  return hasInstruction ? count : 1;
}

tir::LoadOp Contraction::packedFactor(int64_t columns) const {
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
