#include "lib/Schedule/Cpu/Explain.h"

#include "lib/Analysis/Combiner.h"
#include "lib/Dialect/TIR/Marks.h"
#include "lib/Rewrite/Notes.h"
#include "lib/Schedule/Tiles/BlockContraction.h"
#include "lib/Schedule/Tiles/Tiling.h"

namespace rx::schedule {
namespace {

template <typename... Ops>
bool holds(Operation *root) {
  return root
      ->walk([&](Operation *op) { return WalkResult(failure(op != root && isa<Ops...>(op))); })
      .wasInterrupted();
}

void explainTiles(const TiledContraction &c, const Hint &hint, const Cpu &cpu) {
  noteTaken(c.block, "register tiles");
  int64_t columns = Tile::of(hint).columns();
  if (c.readsPanels(columns))
    noteTaken(c.block, "packed weights");
  else if (!c.isBatched())
    noteMissed(c.block, "packed weights",
               "the factor along its columns is not known ahead, or would grow in packing, so each "
               "call packs it");
  if (Tiling(c, Tile::of(hint), 1).takesDots)
    noteTaken(c.block, "dot products for few rows");
  if (c.decodesPackedFields(columns))
    noteTaken(c.block, "decoding in tiles");

  if (c.block->hasAttr(matricesAttrName))
    noteTaken(c.block, "matrix unit");
  else if (cpu.has("amx-tile") && c.findDotLanes() && !c.findMatrixObstacle(cpu).empty())
    noteMissed(c.block, "matrix unit", c.findMatrixObstacle(cpu));

  const DotInstruction *instruction = c.findInstruction(cpu);
  if (instruction && (c.packedFactor(columns) || c.groupOf(Tile::of(hint)) > 1))
    noteTaken(c.block, instruction->mnemonic);
  else if (c.findDotLanes())
    noteMissed(c.block, "dot instruction",
               instruction ? "its weights are not packed"
                           : "the processor has none for its factors");
}

void explainBlockTiles(const BlockContraction &c, const Cpu &cpu) {
  noteTaken(c.block, "register tiles");
  noteTaken(c.block, "packed weights");
  if (const DotInstruction *instruction = c.findInstruction(cpu))
    noteTaken(c.block, instruction->mnemonic);
  else
    noteMissed(c.block, "dot instruction", "the processor has none for its factors");
}

StringRef findWhyNoTiles(const Contraction &contraction, const Cpu &cpu) {
  if (StringRef obstacle = TiledContraction::findObstacle(contraction); !obstacle.empty())
    return obstacle;
  TiledContraction c{contraction};
  return c.canTile(c.chooseTile(cpu)) ? "it has one row, and no factor that is packed ahead"
                                      : "a factor or the epilogue has no vector form";
}

StringRef findWhyNoVectors(tir::BlockOp block) {
  if (holds<tir::AssertOp>(block))
    return "it checks an index at each access; checked=False leaves that out";
  if (holds<tir::AllocOp, tir::CallOp, tir::BlockOp>(block))
    return "it holds a buffer, a call or another block";
  if (llvm::any_of(block.getOps<tir::ReduceOp>(), std::not_fn(isMergeable)))
    return "its reduction has coupled carries and no merge region, so it runs in order";
  return "its axes are too short, or its accesses would be gathers";
}

} // namespace

void explainChoice(tir::BlockOp block, const Cpu &cpu) {
  Hint hint = Hint::of(block);
  if (hint.steps)
    return noteTaken(block, "online softmax");
  if (hint.merge)
    noteTaken(block, "merged stages");
  if (hint.split)
    noteTaken(block, "split reduction");
  if (std::optional<BlockContraction> contraction = BlockContraction::match(block, Tile::of(hint)))
    return explainBlockTiles(*contraction, cpu);
  if (sumsInBlocks(block))
    noteMissed(block, "register tiles", "its blocks are not laid out for this processor's tiles");
  if (std::optional<Contraction> contraction = Contraction::match(block)) {
    if (hint.rows)
      return explainTiles({*contraction}, hint, cpu);
    noteMissed(block, "register tiles", findWhyNoTiles(*contraction, cpu));
  }
  bool hasVectors = false;
  block.walk([&](Operation *op) { hasVectors |= Hint::of(op).lanes != 0; });
  if (hasVectors)
    noteTaken(block, "vectors");
  else if (!block.getAxes().empty() || holds<tir::ReduceOp>(block))
    noteMissed(block, "vectors", findWhyNoVectors(block));
}

} // namespace rx::schedule
