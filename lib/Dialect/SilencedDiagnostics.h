#pragma once

#include "mlir/IR/Diagnostics.h"

#include <thread>

namespace rx {

/// Drops this thread's diagnostics while it lives. Other threads may share the context.
class SilencedDiagnostics : mlir::ScopedDiagnosticHandler {
public:
  explicit SilencedDiagnostics(mlir::MLIRContext *context) : ScopedDiagnosticHandler(context) {
    setHandler([owner = std::this_thread::get_id()](mlir::Diagnostic &) {
      return mlir::success(std::this_thread::get_id() == owner);
    });
  }
};

} // namespace rx
