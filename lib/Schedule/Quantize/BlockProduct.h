// The product of rows of floats with a matrix of scaled codes, as sums of integers.
//
// Each block of a row is rounded to `unit * bytes`. Its product with a block of the matrix is then
//
//   scale * (unit * sum(bytes * codes) + zero * unit * sum(bytes)) + offset * unit * sum(bytes)
//
// of which only the first sum depends on both the row and the column.
#pragma once

#include "lib/Analysis/Contraction.h"
#include "lib/Schedule/Quantize/BlockMatrix.h"

namespace rx::schedule {

/// Replaces the reduction of a contraction in the matrix's own draft, whose `b` the matrix is, and
/// calls the kernel that rounds its `a`. With `limitsPairs`, two neighbouring bytes also sum to a
/// byte, so that their products with any unsigned bytes sum to 16 bits.
void multiplyInBlocks(const Contraction &contraction, const BlockMatrix &matrix, bool limitsPairs,
                      const CallSite &site);

} // namespace rx::schedule
