#pragma once

#include "mlir/IR/DialectRegistry.h"

namespace rx::schedule {

/// What precedes a primitive's name in that of its op.
inline const std::string transformOpPrefix = "transform.tir.";

/// Adds the transform dialect, with an op for each primitive.
void registerTransformOps(mlir::DialectRegistry &registry);

} // namespace rx::schedule
