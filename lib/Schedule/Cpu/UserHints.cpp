#include "lib/Schedule/Cpu/UserHints.h"

#include "dialect/TIR/IndexAnalysis.h"
#include "lib/Schedule/Primitives/Primitives.h"
#include "lib/Schedule/Tiles/TiledContraction.h"
#include "lib/Target/Cpu.h"

namespace rx::schedule {
namespace {

constexpr StringLiteral parallelKey = "meta_schedule.parallel",
                        vectorizeKey = "meta_schedule.vectorize",
                        explicitKey = "meta_schedule.unroll_explicit",
                        implicitKey = "meta_schedule.unroll_implicit",
                        tensorizeKey = "meta_schedule.auto_tensorize";
constexpr StringLiteral keys[] = {parallelKey, vectorizeKey, explicitKey, implicitKey,
                                  tensorizeKey};
constexpr int64_t mostLanes = 64;

/// The innermost counts.
Attribute findHint(Operation *op, StringRef key) {
  for (; op; op = op->getParentOp())
    if (Attribute value = op->getAttr(key); value || isa<tir::PrimFuncOp>(op))
      return value;
  return nullptr;
}

InFlightDiagnostic drop(Operation *op, StringRef key) {
  return emitRemark(op->getLoc()) << "the hint '" << key << "' is dropped: ";
}

std::optional<int64_t> findCount(Operation *op, StringRef key) {
  Attribute value = findHint(op, key);
  if (auto number = dyn_cast_or_null<IntegerAttr>(value); number && !isa<BoolAttr>(value))
    return std::clamp<int64_t>(number.getValue().trySExtValue().value_or(0), 0, 1 << 20);
  if (value)
    drop(op, key) << "its value must be an integer";
  return std::nullopt;
}

bool useTiles(tir::BlockOp block, const Cpu &cpu, Hint &hint, DenseI64ArrayAttr sizes = {}) {
  std::optional<TiledContraction> contraction = TiledContraction::match(block);
  if (!contraction)
    return false;
  Tile tile = contraction->chooseTile(cpu);
  if (sizes)
    tile.rows = sizes[0], tile.vectors = sizes[1];
  if (!contraction->canTile(tile))
    return false;
  tile.pairs |= hint.pairs != 0;
  tile.requestIn(hint);
  return true;
}

void useScalars(tir::BlockOp block, Hint &hint) {
  hint.rows = hint.vectors = hint.lanes = hint.axis = hint.transpose = hint.interchange = 0;
  block.walk([](tir::ReduceOp reduce) { reduce->removeAttr(hintAttrName); });
}

void followVectorHint(tir::BlockOp block, int64_t most, Hint &hint) {
  int64_t lanes = llvm::bit_floor<uint64_t>(std::min(most, mostLanes));
  if (lanes < 2)
    return useScalars(block, hint);
  if (hint.rows) {
    hint.lanes = std::min(hint.lanes, lanes);
    return;
  }
  size_t rank = block.getAxes().size(), axis = std::max<int64_t>(hint.axis, 1);
  bool inReduction = false;
  block.walk([&](tir::ReduceOp reduce) {
    if (Hint own = Hint::of(reduce); own.lanes)
      own.lanes = lanes, own.attachTo(reduce), inReduction = true;
  });
  if (inReduction)
    return;
  if (rank && canVectorize(LaneAnalysis(block.getAxes()[rank - axis], lanes)))
    hint.lanes = lanes, hint.axis = axis;
  else
    drop(block, vectorizeKey) << "the block has no axis, or holds what has no vector form";
}

} // namespace

bool hasUserHint(tir::BlockOp block) {
  return llvm::any_of(keys, [&](StringRef key) { return findHint(block, key); });
}

void exposeHintedLoops(tir::PrimFuncOp kernel) {
  kernel.walk([&](tir::ForOp loop) {
    bool holdsLoop = false, holdsBlock = false;
    loop.getBody()->walk([&](Operation *op) {
      holdsLoop |= isa<tir::ForOp, tir::BlockOp>(op), holdsBlock |= isa<tir::BlockOp>(op);
    });
    // What stands further out speaks of the outermost loop for threads, and the innermost for
    // vectors.
    bool isOutermost = !loop->getParentOfType<tir::ForOp>();
    StringRef key;
    if (loop->hasAttr(vectorizeKey) || (!holdsLoop && findHint(loop, vectorizeKey)))
      key = vectorizeKey;
    if (loop->hasAttr(parallelKey) || (isOutermost && findHint(loop, parallelKey)))
      key = parallelKey;
    if (key.empty() || loop->getParentOfType<tir::BlockOp>() || loop.getParallel() ||
        loop->hasAttr(unrollAttrName) || findCount(loop, key) < 2)
      return;
    tir::IndexAnalysis analysis;
    sym::Expr extent = analysis.toExpr(loop.getExtent());
    bool varies = llvm::any_of(analysis.axesAround(loop), [&](const tir::LoopAxis &axis) {
      return sym::contains(extent, axis.index);
    });
    if (!isIndependent(loop) || !extent.isKnown() || varies)
      return (void)(drop(loop, key) << "the iterations of this loop may depend on each other, or "
                                       "their number varies");
    auto block = OpBuilder(loop).create<tir::BlockOp>(loop.getLoc(), extent);
    for (NamedAttribute named : loop->getAttrs())
      block->setAttr(named.getName(), named.getValue());
    block.getRegion().takeBody(loop.getRegion());
    loop.erase();
  });
}

void followUserHints(tir::BlockOp block, const Cpu &cpu, Hint &hint) {
  // An online softmax has one form.
  if (hint.steps)
    return;
  if (Attribute value = findHint(block, tensorizeKey)) {
    auto name = dyn_cast<StringAttr>(value);
    auto number = dyn_cast<IntegerAttr>(value);
    if ((name && name.empty()) || (number && number.getValue().isZero())) {
      if (hint.rows)
        hint.rows = hint.vectors = 0, hint.axis = 1;
    } else if (!useTiles(block, cpu, hint) && block->hasAttr(tensorizeKey)) {
      drop(block, tensorizeKey) << "the block is not a sum of products that fits register tiles";
    }
  }
  bool holdsBlock =
      block.getBody()->walk([](tir::BlockOp) { return WalkResult::interrupt(); }).wasInterrupted();
  if (std::optional<int64_t> lanes = findCount(block, vectorizeKey); lanes && !holdsBlock)
    followVectorHint(block, *lanes, hint);
  if (std::optional<int64_t> tasks = findCount(block, parallelKey))
    *tasks > 1 ? hint.tasks = *tasks : hint.threads = 0;
  for (StringRef key : {explicitKey, implicitKey})
    hint.unroll =
        std::max(hint.unroll, std::min(findCount(block, key).value_or(0), mostUnrolledCopies));
}

void scheduleMarkedBlocks(tir::PrimFuncOp kernel, const Cpu &cpu, int64_t threads) {
  kernel.walk([&](tir::BlockOp block) {
    Hint hint;
    if (Attribute tile = block->getAttr(tensorizeAttrName)) {
      auto sizes = dyn_cast<DenseI64ArrayAttr>(tile);
      hint.threads = threads;
      if (!useTiles(block, cpu, hint, sizes && isTile(sizes) ? sizes : nullptr))
        drop(block, tensorizeAttrName) << "the block is not a sum of products";
    } else if (block->hasAttr(vectorizeAttrName) && !block.getAxes().empty()) {
      // Several registers make one vector, so that a short loop is a single step.
      int64_t native = cpu.getVectorBits() / 32;
      int64_t extent = block.getDomain().back().getConstant().value_or(native);
      hint.lanes = std::clamp<int64_t>(
          llvm::PowerOf2Ceil(std::clamp<int64_t>(extent, 2, mostLanes)), 2, native);
      while (hint.lanes < 4 * native && extent > 0 && extent % (2 * hint.lanes) == 0)
        hint.lanes *= 2;
      hint.axis = 1, hint.unroll = 8;
    }
    if (!block->hasAttr(hintAttrName))
      hint.attachTo(block);
  });
}

} // namespace rx::schedule
