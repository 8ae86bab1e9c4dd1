#pragma once

#include "lib/Analysis/MatrixProduct.h"
#include "lib/Schedule/Loops/LoopBuilder.h"

namespace rx::schedule {

/// Writes the loops of `product` for where `condition` holds, and `inVectors` for elsewhere, and
/// for a process that may not use the unit for matrices.
void multiplyMatrices(LoopBuilder &builder, const MatrixProduct &product, Value condition,
                      function_ref<void()> inVectors);

} // namespace rx::schedule
