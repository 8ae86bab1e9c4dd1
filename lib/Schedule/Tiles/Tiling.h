// The sizes of the parts in which a contraction is computed.
#pragma once

#include "lib/Schedule/Tiles/TiledContraction.h"

namespace rx::schedule {

/// With few rows, weights come from memory nearly as fast as they are used. Blocks that fit in L1
/// then keep the prefetches close ahead, and their flow even.
constexpr int64_t fewRows = 48;
/// A single row is bound by memory, which a core reads faster from several places at once.
constexpr int64_t mostKSplits = 4;
/// A whole tile takes so many steps in one iteration of its loop. A core that is shared with
/// another thread cannot otherwise issue the loop's own instructions and keep its multipliers busy.
constexpr int64_t unrolledSteps = 4;
/// So many steps of a decoded factor are unrolled, which makes the shifts of 4-bit fields constant.
constexpr int64_t decodedSteps = 8;
/// Floats are summed in order for at most so many steps of the first axis, and of the others. That
/// rounds about as a BLAS does.
constexpr int64_t mostStepsInBlock = 512, mostInnerSteps = 2048;

inline sym::Expr divideUp(sym::Expr a, sym::Expr b) { return sym::floorDiv(a + b - 1, b); }

/// The most rows in a chunk.
constexpr int64_t mostChunkRows = 144;

/// Whole tiles: few enough to stay in L2, and fewer if the `otherPieces` leave threads idle.
sym::Expr chooseChunkRows(sym::Expr rows, int64_t tileRows, sym::Expr otherPieces, int64_t threads,
                          int64_t most = mostChunkRows);

/// Rows are divided into chunks, columns into N blocks of panels, and the steps of the first
/// reduction axis into blocks.
class Tiling {
public:
  Tiling(const TiledContraction &contraction, Tile tile, int64_t threads,
         int64_t cacheBytes = usualCacheBytes);

  /// Of an element of the panel.
  Type panelType() const;
  int64_t elementBytes() const { return panelType().getIntOrFloatBitWidth() / 8; }
  int64_t stepElements() const { return tile.columns() * group; }
  /// How many rows of sums a panel keeps from one block to the next.
  int64_t sumRows() const;
  int64_t mostTiles() const { return llvm::divideCeilSigned(mostRows(), tile.rows); }

  const TiledContraction &c;
  const Tile tile;
  /// Null unless `b` is packed already.
  mutable tir::LoadOp packed;
  /// Whether `b` is computed from packed fields. A single row then decodes it in registers.
  bool isDecoded = false;
  /// Whether products of bytes are added in 16 bits.
  bool addsPairs = false;
  /// Whether `b` is not worth packing: it lies along the columns, and one tile has all the rows.
  bool readsInPlace = false;
  /// Whether a few rows take dot products with `b` where it lies.
  bool takesDots = false;
  /// Whether `b` comes from memory along the columns. Few rows then read it in long runs.
  bool readsRuns = false;
  /// Whether the unit for matrices takes whole chunks, unless the rows are few.
  bool usesMatrices = false;
  /// So many rows take small blocks.
  int64_t mostFewRows = fewRows;
  sym::Expr rows, columns, chunkRows;
  /// Unless there are none. Code for fewer would only take time to compile.
  int64_t fewestRows = 1;
  sym::Dims rowExtents, stepExtents;
  /// The batch axes, then chunks and N blocks. Each point is independent of the others.
  sym::Dims pieceExtents;
  /// Whether the chunks stand before the batch axes instead.
  bool chunksComeFirst = false;
  int64_t panelsInNBlock = 1;
  /// The steps of a block, with few rows and with more.
  int64_t smallBlock = 0, largeBlock = 0;
  bool isBlocked = false;
  /// Whether there may be so many blocks of floats that their own sum needs blocks.
  bool mayBeVeryLong = false;
  /// How many steps are taken at once, and in how many parts a single row is summed.
  int64_t group = 1, kSplits = 0;

private:
  void fitToPackedFactor(int64_t threads);
  void fitToMatrices(int64_t threads);
  void divideSteps();
  int64_t stepsWithin(int64_t bytes) const;
  int64_t cachedSteps() const;
  bool mayBeOneRow() const { return fewestRows < 2 && !sym::provesAtMost(expr(2), rows); }
  int64_t mostRows() const { return tile.chunk ? tile.chunk : mostChunkRows; }
  sym::Expr expr(int64_t value) const { return sym::Expr::constant(columns.getContext(), value); }

  const int64_t cacheBytes;
};

} // namespace rx::schedule
