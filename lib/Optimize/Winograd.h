#pragma once

#include "lib/Optimize/GraphRewriter.h"

namespace rx {

/// The side of an output tile in Winograd's form of a convolution whose shapes are known; zero
/// where the direct form is better.
int64_t chooseWinogradTile(relax::ConvOp conv);

/// Whether the following is exact for a convolution of this shape, and saves time.
bool canTileBytes(relax::ConvOp conv);
/// The sums of `conv` for an image of `ui8` that has its margins, and a weight of `i8`.
Value convolveBytesInTiles(GraphBuilder &builder, FunctionAdder &adder, relax::ConvOp conv,
                           Value padded, Value weight);

} // namespace rx
