#include "lib/Schedule/Tiles/Tiling.h"

#include "lib/Schedule/Loops/BlockedSum.h"
#include "lib/Schedule/Tiles/RowDots.h"
#include "lib/Target/MatrixUnit.h"

namespace rx::schedule {

/// The fewest rows that a chunk is cut down to for the sake of threads.
constexpr int64_t fewestChunkRows = 24;
/// A block of a panel takes at most this part of L2, or so many bytes to stay in L1.
constexpr int64_t blocksInCache = 4, smallBlockBytes = 16 << 10;
/// A chunk's rows may take this share of L2, or they leave it before the next panel needs them.
/// Narrow panels then go through each block of the reduction together, in an N block of so many
/// columns.
constexpr int64_t rowSixtyFourths = 27, columnsInNBlock = 64;
/// So many share a copy of the rows for the unit for matrices.
constexpr int64_t mostMatrixPanels = 4;
/// The columns of a factor in memory that are read in one go, and of so many steps side by side.
constexpr int64_t shortRun = 256, longRun = 1024, runsAtOnce = 16, runsInPlace = 8;
constexpr int64_t fewestKSplitBytes = 12 << 10, fewestStepsToSplit = 64;

Tiling::Tiling(const TiledContraction &contraction, Tile tile, int64_t threads, int64_t cacheBytes)
    : c(contraction), tile(tile), packed(c.packedFactor(tile.columns())),
      columns(extentOf(c.column)), cacheBytes(cacheBytes) {
  for (BlockArgument axis : c.rowAxes)
    rowExtents.push_back(extentOf(axis));
  for (BlockArgument axis : c.reduce.getAxes())
    stepExtents.push_back(extentOf(axis));
  for (BlockArgument axis : c.batchAxes)
    pieceExtents.push_back(extentOf(axis));
  rows = sym::product(columns.getContext(), rowExtents);
  for (sym::Expr extent : rowExtents)
    fewestRows *=
        std::clamp<int64_t>(extent.getConstant().value_or(1), 1, mostChunkRows / fewestRows);
  group = packed ? packed.getBuffer().getType().getShape().back().getValue() / tile.columns()
                 : c.groupOf(tile);
  stepExtents.back() = sym::floorDiv(stepExtents.back(), group);
  addsPairs =
      packed && group > 1 && tile.pairs && c.findDotLanes() == std::pair(Lane::U8, Lane::S8);
  if (packed)
    fitToPackedFactor(threads);
  if (c.block->hasAttr(matricesAttrName))
    fitToMatrices(threads);
  isDecoded = group == 1 && c.decodesPackedFields(tile.columns());
  if (isDecoded && stepExtents.size() == 1 && mayBeOneRow() &&
      stepExtents.front().getConstant().value_or(1) % decodedSteps == 0)
    kSplits = 1;
  readsInPlace = !packed && !isDecoded && group == 1 && sym::provesAtMost(rows, expr(tile.rows)) &&
                 c.b.isDense(LaneAnalysis(c.column, tile.lanes));
  takesDots =
      !usesMatrices && suitsRowDots(c, tile) && !sym::provesAtMost(expr(mostDotRows + 1), rows);
  readsRuns = !takesDots && !packed && !isDecoded && group == 1 && streamsFactor(c) &&
              c.b.isDense(LaneAnalysis(c.column, tile.lanes));
  if (readsRuns) {
    int64_t panels = llvm::divideCeil(columns.getValue(), tile.columns());
    int64_t most = (sym::provesAtMost(rows, expr(fewRows)) ? longRun : shortRun) / tile.columns();
    int64_t runs = llvm::alignTo(llvm::divideCeil(panels, std::max<int64_t>(most, 1)), threads);
    panelsInNBlock = llvm::divideCeil(panels, runs);
  }
  sym::Expr nBlocks = sym::ceilDiv(columns, panelsInNBlock * tile.columns());
  chunkRows = chooseChunkRows(rows, usesMatrices ? int64_t{RX_TILE_SIDE} : tile.rows,
                              nBlocks * sym::product(columns.getContext(), pieceExtents), threads,
                              mostRows());
  divideSteps();
  // The groups of a convolution lie side by side in its rows, so they share a chunk of those.
  chunksComeFirst = !c.batchAxes.empty() && !c.rowAxes.empty() &&
                    c.batchAxes.front().getArgNumber() > c.rowAxes.back().getArgNumber();
  pieceExtents.insert(chunksComeFirst ? pieceExtents.begin() : pieceExtents.end(),
                      divideUp(rows, chunkRows));
  pieceExtents.push_back(nBlocks);
}

Type Tiling::panelType() const {
  return packed || group > 1 ? c.storedFactor().getType() : c.elementType();
}

int64_t Tiling::sumRows() const {
  int64_t kept = usesMatrices ? llvm::alignTo(mostRows(), RX_TILE_SIDE)
                 : isBlocked  ? mostRows()
                              : 1;
  return llvm::alignTo(kept, tile.rows);
}

int64_t Tiling::cachedSteps() const {
  return cacheBytes * rowSixtyFourths / 64 / mostChunkRows * 8 /
         c.elementType().getIntOrFloatBitWidth();
}

void Tiling::fitToPackedFactor(int64_t threads) {
  int64_t steps = stepExtents.size() == 1 ? stepExtents.front().getConstant().value_or(0) : 0;
  if (mayBeOneRow() && steps % mostKSplits == 0 && steps >= fewestStepsToSplit)
    kSplits = steps * stepElements() * elementBytes() >= mostKSplits * fewestKSplitBytes
                  ? mostKSplits
                  : mostKSplits / 2;
  if (steps > cachedSteps() || addsPairs)
    panelsInNBlock = std::max<int64_t>(columnsInNBlock / tile.columns(), 1);
  // The panels share one scan of the rows.
  if (addsPairs && columns.getConstant() >= 4 * columnsInNBlock * threads)
    panelsInNBlock *= 2;
  if (tile.panels)
    panelsInNBlock = tile.panels;
}

void Tiling::fitToMatrices(int64_t threads) {
  usesMatrices = group > 1 && !addsPairs && tile.columns() % RX_TILE_SIDE == 0 &&
                 tile.lanes <= RX_TILE_SIDE && isMultipleOf(stepExtents.back(), RX_TILE_SIDE) &&
                 llvm::all_of(stepExtents, [](sym::Expr n) { return n.getConstant() > 0; });
  if (!usesMatrices)
    return;
  mostFewRows = fewestMatrixRows(c.findDotLanes()->first) - 1;
  int64_t panels = sym::ceilDiv(columns, tile.columns()).getConstant().value_or(INT64_MAX);
  if (!tile.panels)
    panelsInNBlock =
        std::clamp<int64_t>(panels / std::max<int64_t>(threads, 1), 1, mostMatrixPanels);
}

sym::Expr chooseChunkRows(sym::Expr rows, int64_t tileRows, sym::Expr otherPieces, int64_t threads,
                          int64_t most) {
  sym::Expr chunks = sym::ceilDiv(rows, most);
  if (threads > 1) {
    sym::Expr wanted =
        divideUp(sym::Expr::constant(rows.getContext(), 2 * threads), sym::max(otherPieces, 1));
    chunks = sym::max(chunks, sym::min(wanted, sym::floorDiv(rows, fewestChunkRows)));
  }
  return sym::max(sym::ceilDiv(divideUp(rows, sym::max(chunks, 1)), tileRows), 1) * tileRows;
}

/// How many steps of the first reduction axis make a block of at most so many bytes.
int64_t Tiling::stepsWithin(int64_t bytes) const {
  int64_t most = bytes / (stepElements() * elementBytes());
  if (isa<FloatType>(c.elementType()))
    most = std::min(most, mostStepsInBlock);
  for (sym::Expr extent : ArrayRef<sym::Expr>(stepExtents).drop_front())
    most /= std::max<int64_t>(extent.getConstant().value_or(8), 1);
  most = std::max<int64_t>(most, 1);
  // Blocks are equal if that is possible, and start at whole vectors, for packing.
  if (int64_t steps = stepExtents.front().getConstant().value_or(0); steps > 0)
    most = llvm::divideCeil(steps, llvm::divideCeil(steps, most));
  return llvm::alignTo(most, stepExtents.size() == 1 ? std::max(tile.lanes, unrolledSteps) : 1);
}

void Tiling::divideSteps() {
  int64_t stepBytes = stepElements() * elementBytes();
  largeBlock = stepsWithin(tile.steps                            ? tile.steps * stepBytes
                           : panelsInNBlock == 1 || usesMatrices ? cacheBytes / blocksInCache
                                                                 : cachedSteps() * stepBytes);
  // The unit takes equal blocks of whole tiles.
  if (int64_t unit = stepExtents.size() == 1 ? RX_TILE_SIDE : 1; usesMatrices) {
    largeBlock = llvm::alignTo(largeBlock, unit);
    while (stepExtents.front().getValue() % largeBlock)
      largeBlock -= unit;
  }
  bool mayHaveFewRows = !sym::provesAtMost(expr(mostFewRows + 1), rows);
  smallBlock = (packed || isDecoded) && mayHaveFewRows
                   ? std::min(stepsWithin(smallBlockBytes), largeBlock)
                   : largeBlock;
  if (readsRuns && mayHaveFewRows)
    smallBlock = std::min(readsInPlace ? runsInPlace : runsAtOnce, largeBlock);
  isBlocked = !sym::provesAtMost(stepExtents.front(), expr(smallBlock));
  mayBeVeryLong = isa<FloatType>(c.elementType()) &&
                  mayNeedBlocks(stepExtents.front(), stepsInSumBlock * smallBlock);
}

} // namespace rx::schedule
