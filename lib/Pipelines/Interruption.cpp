#include "lib/Pipelines/Interruption.h"

#include "mlir/IR/Action.h"
#include "mlir/Pass/Pass.h"

namespace rx {
namespace {

thread_local llvm::function_ref<bool()> current;

/// MLIR lets only a pass say that it failed.
struct AnyPass : mlir::Pass {
  static void fail(const mlir::Pass &pass) {
    (const_cast<mlir::Pass &>(pass).*&AnyPass::signalPassFailure)();
  }
};

} // namespace

InterruptionScope::InterruptionScope(llvm::function_ref<bool()> isInterrupted)
    : outer(std::exchange(current, isInterrupted)) {}

InterruptionScope::~InterruptionScope() { current = outer; }

void InterruptionScope::install(mlir::MLIRContext &context) {
  context.registerActionHandler(
      [](llvm::function_ref<void()> run, const mlir::tracing::Action &action) {
        // By tag, because the extension and the bindings have different ids for the action's type.
        if (current && action.getTag() == mlir::PassExecutionAction::tag && current())
          AnyPass::fail(static_cast<const mlir::PassExecutionAction &>(action).getPass());
        else
          run();
      });
}

} // namespace rx
