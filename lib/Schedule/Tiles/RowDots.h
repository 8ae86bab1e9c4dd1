// A few rows times a large factor that lies along the sum, as a linear layer's weight does.
//
// Packing that factor would take as long as reading it. So the vectors run along the sum instead,
// for a few rows and columns at once, and their lanes are added up at the end.
#pragma once

#include "lib/Schedule/Tiles/TileEpilogue.h"

namespace rx::schedule {

/// More rows repay the packing.
constexpr int64_t mostDotRows = 12;

/// Whether `b` is too large for the cache, and the same for the whole batch.
bool streamsFactor(const TiledContraction &contraction);
bool suitsRowDots(const TiledContraction &contraction, Tile tile);
/// Leaves the sums of at most `mostDotRows` rows in `sums`, which has the tile's columns.
void takeRowDots(LoopBuilder &builder, const TiledContraction &contraction, Tile tile,
                 const TileEpilogue::Place &place, Value sums);

} // namespace rx::schedule
