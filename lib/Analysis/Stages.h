// Kernels that are a sequence of stages, each of which fills buffers element by element. Legalised
// operators and TE kernels have this form, and it is what fusion works on.
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx {

/// From the cheapest to repeat to the most expensive. A kernel has the kind of its most expensive
/// stage.
enum class StageKind : uint8_t {
  /// Copies elements, or fills with a constant.
  Movement,
  Elementwise,
  Reduction,
  /// Sums products whose factors are each used more than once, as a matrix product does.
  Contraction,
  /// The same, with an axis that both factors and the result have.
  BatchedContraction,
};

StageKind classifyStage(tir::BlockOp stage);

/// The kind of a kernel made of stages; missing for any other. Each written buffer must be stored
/// once, at the stage's own axes in any order, and be read only by later stages.
std::optional<StageKind> classifyKernel(tir::PrimFuncOp kernel);

} // namespace rx
