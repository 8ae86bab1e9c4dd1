// The stages of compilation, as named pipelines.
#pragma once

#include "mlir/Pass/PassManager.h"

namespace rx {

/// `relax-legalize`: from any module to calls of kernels, with devices realized and every size
/// named. With `checked`, every index that is not proved in range is tested at run time.
void buildLegalizePipeline(mlir::OpPassManager &manager, bool checked,
                           mlir::function_ref<void()> addOptimizations = nullptr);

/// `relax-fuse`: fuses kernel calls, and shares equal kernels.
void buildFusePipeline(mlir::OpPassManager &manager);

/// `relax-bufferize`: from `call_tir` to allocations and direct calls, with buffers reused.
void buildBufferizePipeline(mlir::OpPassManager &manager);

void registerGraphPipelines();

} // namespace rx
