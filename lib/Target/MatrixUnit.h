// Which products gain from the processor's unit for matrices, which is Intel's AMX.
#pragma once

#include "lib/Runtime/Matrices.h"
#include "lib/Target/DotInstructions.h"

namespace rx {

/// With fewer rows, vectors keep up with the memory that the weights come from.
inline int64_t fewestMatrixRows(Lane lane) { return lane == Lane::BF16 ? 4 : RX_TILE_SIDE; }

/// A size is missing if only the run tells.
struct ProductSizes {
  std::optional<int64_t> rows, columns;
  /// Of the whole sum, and of its last axis.
  std::optional<int64_t> terms, termsInRun;
};

/// Why a product with a first factor of this kind stays in vectors; empty if it need not.
inline llvm::StringRef findMatrixObstacle(const Cpu &cpu, Lane lane, const ProductSizes &sizes) {
  if (!(lane == Lane::BF16 ? cpu.has("amx-bf16") : lane <= Lane::U8 && cpu.has("amx-int8")))
    return "the processor has no matrix unit for its factors";
  int64_t inTile = RX_TILE_SIDE * stepsIn(lane);
  if (sizes.termsInRun.value_or(1) % inTile || sizes.terms.value_or(0) < 2 * inTile)
    return "its sum is shorter than 128 bytes, or not in runs of 64";
  bool isSmall = sizes.rows.value_or(INT64_MAX) < fewestMatrixRows(lane) ||
                 sizes.columns.value_or(INT64_MAX) < int64_t{2} * RX_TILE_SIDE;
  return isSmall ? "it has few rows or columns" : "";
}

} // namespace rx
