#include "lib/CodeGen/SPIRV/Matrices.h"

namespace rx::vulkan {

/// Whether it is a matrix in shared memory whose lines start at multiples of 16 bytes.
static bool isPanel(Value buffer, tir::AllocOp sums) {
  auto alloc = buffer.getDefiningOp<tir::AllocOp>();
  ArrayRef<sym::Expr> shape = cast<tir::BufferType>(buffer.getType()).getShape();
  return alloc && alloc != sums && alloc->getBlock() == sums->getBlock() && !alloc.getZeroed() &&
         shape.size() == 2 && shape[1].getConstant() &&
         shape[1].getValue() * tir::elementBytes(alloc.getType().getElementType()) % 16 == 0;
}

static bool storesOnlyAtItsAxes(tir::BlockOp block) {
  auto stores = block.getOps<tir::StoreOp>();
  Operation *last = block.getBody()->getTerminator()->getPrevNode();
  return llvm::hasSingleElement(stores) && last == *stores.begin() &&
         onlyReadsUpTo(last->getPrevNode()) && llvm::equal(accessOf(last).second, block.getAxes());
}

std::optional<MatrixTile::Use> MatrixTile::matchProduct(tir::BlockOp block) const {
  std::optional<Contraction> c = Contraction::match(block);
  tir::StoreOp store = *block.getOps<tir::StoreOp>().begin();
  auto start = c ? c->reduce.getInits()[0].getDefiningOp<tir::LoadOp>() : nullptr;
  if (!start || start.getBuffer() != sums || !llvm::equal(start.getIndices(), block.getAxes()) ||
      store.getBuffer() != sums || store.getValue() != c->reduce.getResult(0) ||
      ArrayRef<sym::Expr>(block.getDomain()) != sums.getType().getShape() ||
      c->reduce.getAxes().size() != 1 || c->reduce.getDomain()[0].getConstant().value_or(1) % side)
    return std::nullopt;
  Use use;
  Value step = c->reduce.getAxes()[0];
  for (auto [factor, point] : llvm::zip(std::array{c->a.value, c->b.value}, block.getAxes())) {
    auto widening = factor.getDefiningOp<arith::ExtFOp>();
    auto load = widening ? widening.getIn().getDefiningOp<tir::LoadOp>() : nullptr;
    if (!load || !load.getType().isF16() || !isPanel(load.getBuffer(), sums) ||
        !llvm::is_contained(load.getIndices(), step) ||
        !llvm::is_contained(load.getIndices(), point))
      return std::nullopt;
    use.factors.push_back({load, load.getIndices()[0] == step});
  }
  return use;
}

std::optional<MatrixTile::Use> MatrixTile::matchCopy(tir::BlockOp block) const {
  Use use;
  use.copy = *block.getOps<tir::StoreOp>().begin();
  auto load = use.copy.getValue().getDefiningOp<tir::LoadOp>();
  if (!load || load.getBuffer() != sums || !load.getType().isF32() ||
      !isPanel(use.copy.getBuffer(), sums))
    return std::nullopt;
  Value row = load.getIndices()[0];
  APInt first;
  if (auto sum = row.getDefiningOp<arith::AddIOp>();
      sum && matchPattern(sum.getRhs(), m_ConstantInt(&first)))
    row = sum.getLhs();
  int64_t height = grid[0] * side;
  use.band = first.getSExtValue() / height;
  bool isBand = row == block.getAxes()[0] && load.getIndices()[1] == block.getAxes()[1] &&
                use.band * height == first.getSExtValue() && use.band >= 0 &&
                use.band < counts[0] && block.getDomain()[0].isConstant(height) &&
                block.getDomain()[1] == sums.getType().getShape()[1];
  return isBand ? std::optional(use) : std::nullopt;
}

std::optional<MatrixTile> MatrixTile::match(tir::AllocOp sums, int64_t invocations) {
  schedule::Gpu gpu = schedule::Gpu::of(sums);
  auto across = sums->getAttrOfType<IntegerAttr>(schedule::matricesAttrName);
  ArrayRef<sym::Expr> shape = sums.getType().getShape();
  if (!across || !gpu.matrix || !sums.getZeroed() || shape.size() != 2 ||
      !sums.getType().getElementType().isF32())
    return std::nullopt;
  MatrixTile tile;
  tile.sums = sums, tile.side = gpu.matrix, tile.subgroup = gpu.subgroup;
  tile.grid[1] = std::clamp<int64_t>(across.getValue().getSExtValue(), 1, invocations);
  tile.grid[0] = invocations / gpu.subgroup / tile.grid[1];
  if (tile.grid[0] * tile.grid[1] * gpu.subgroup != invocations)
    return std::nullopt;
  for (size_t axis : {0, 1}) {
    constexpr int64_t mostMatrices = 16;
    tile.counts[axis] = shape[axis].getConstant().value_or(0) / tile.grid[axis] / tile.side;
    if (tile.counts[axis] < 1 || tile.counts[axis] > mostMatrices ||
        !shape[axis].isConstant(tile.counts[axis] * tile.grid[axis] * tile.side))
      return std::nullopt;
  }
  for (Operation *user : sums->getUsers()) {
    auto block = dyn_cast<tir::BlockOp>(user->getParentOp());
    if (!block || block.getAxes().size() != 2 || !storesOnlyAtItsAxes(block))
      return std::nullopt;
    // All the invocations must come to it together.
    for (Operation *op = block->getParentOp(); op != sums->getParentOp(); op = op->getParentOp())
      if (!isa<tir::ForOp>(op) || op->hasAttr(bindingAttrName))
        return std::nullopt;
    std::optional<Use> use = tile.matchProduct(block);
    if (!use && !(use = tile.matchCopy(block)))
      return std::nullopt;
    tile.uses[block] = *use;
  }
  return tile;
}

SmallVector<Operation *> MatrixTile::getPanelLoads() const {
  SmallVector<Operation *> loads;
  for (const Use &use : llvm::make_second_range(uses))
    for (const Operand &factor : use.factors)
      loads.push_back(factor.load);
  return loads;
}

void MatrixTile::emitAlloc(ShaderEmitter &b) {
  b.useMatrices(side, subgroup);
  for (int64_t index = 0; index < counts[0] * counts[1]; ++index)
    matrices.push_back(b.variable(b.zeroMatrix()));
}

Id MatrixTile::startOf(ShaderEmitter &b, bool isColumn, int64_t index) const {
  Id own = b.op(isColumn ? Code::OpUMod : Code::OpUDiv,
                {b.builtin(spirv::BuiltIn::SubgroupId), b.u32(grid[1])});
  return b.multiply(b.add(own, b.u32(index * grid[isColumn])), b.u32(side));
}

static int64_t lineLengthOf(Value buffer) {
  return cast<tir::BufferType>(buffer.getType()).getShape()[1].getValue();
}

void MatrixTile::emitProduct(ShaderEmitter &b, tir::BlockOp block, const Use &use) {
  int64_t steps = (*block.getOps<tir::ReduceOp>().begin()).getDomain()[0].getValue();
  for (int64_t step = 0; step < steps; step += side) {
    std::array<Ids, 2> factors;
    for (bool isRight : {false, true}) {
      Operand operand = use.factors[isRight];
      int64_t length = lineLengthOf(operand.load.getBuffer());
      for (int64_t index = 0; index < counts[isRight]; ++index) {
        Id point = startOf(b, isRight, index);
        Id offset = operand.hasStepsFirst ? b.add(b.u32(step * length), point)
                                          : b.add(b.multiply(point, b.u32(length)), b.u32(step));
        factors[isRight].push_back(b.loadMatrix(isRight, b.arrayOf(operand.load.getBuffer()),
                                                offset, length,
                                                /*byColumns=*/operand.hasStepsFirst != isRight));
      }
    }
    for (auto [index, sum] : llvm::enumerate(matrices))
      b.store(sum, b.multiplyMatrices(factors[0][index / counts[1]], factors[1][index % counts[1]],
                                      b.load(sum)));
  }
}

bool MatrixTile::emitBlock(ShaderEmitter &b, tir::BlockOp block) {
  if (!uses.contains(block))
    return false;
  Use use = uses.lookup(block);
  if (!use.copy)
    return emitProduct(b, block, use), true;
  int64_t length = lineLengthOf(use.copy.getBuffer());
  for (int64_t index = 0; index < counts[1]; ++index)
    b.storeMatrix(b.load(matrices[use.band * counts[1] + index]), b.arrayOf(use.copy.getBuffer()),
                  b.add(b.multiply(startOf(b, false, 0), b.u32(length)), startOf(b, true, index)),
                  length);
  return true;
}

} // namespace rx::vulkan
