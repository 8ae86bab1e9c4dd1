// The stages of compilation, as named pipelines.
#pragma once

#include "mlir/Pass/PassManager.h"

namespace rx {

/// Realizes devices, and inlines private functions.
void buildPreparationPipeline(mlir::OpPassManager &manager);

/// Folds arithmetic on shapes, and merges equal ops.
void buildSimplificationPipeline(mlir::OpPassManager &manager);

/// `relax-fuse`: fuses kernel calls, and shares equal kernels.
void buildFusePipeline(mlir::OpPassManager &manager);

/// `relax-bufferize`: from `call_tir` to allocations and direct calls, with buffers reused.
void buildBufferizePipeline(mlir::OpPassManager &manager);

void registerGraphPipelines();

} // namespace rx
