#pragma once

#include "dialect/Relax/Operators.h"

namespace rx {

/// The side of an output tile in Winograd's form of a convolution whose shapes are known; zero
/// where the direct form is better.
int64_t chooseWinogradTile(relax::ConvOp conv);

} // namespace rx
