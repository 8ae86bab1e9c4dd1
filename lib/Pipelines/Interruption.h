// Stopping a pipeline between two passes.
#pragma once

#include "mlir/IR/MLIRContext.h"

namespace rx {

/// While it lives, a pipeline that this thread runs fails, with no error, once `isInterrupted`.
class InterruptionScope {
public:
  explicit InterruptionScope(llvm::function_ref<bool()> isInterrupted);
  InterruptionScope(const InterruptionScope &) = delete;
  ~InterruptionScope();

  /// Makes a context's pipelines obey these scopes.
  static void install(mlir::MLIRContext &context);

private:
  llvm::function_ref<bool()> outer;
};

} // namespace rx
