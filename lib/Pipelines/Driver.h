// Reading modules and running pipelines on them, for relax-opt and Python alike.
#pragma once

#include "dialect/Relax/Relax.h"
#include "mlir/IR/OwningOpRef.h"

namespace rx {

/// Makes a new context, whose threading is off, ready for use from several threads at once and
/// after `fork`: it gets every dialect, and no threads of its own.
void prepareContext(MLIRContext &context);

/// While it lives, it receives what this thread reports to any prepared context.
class DiagnosticCapture {
public:
  DiagnosticCapture();
  DiagnosticCapture(const DiagnosticCapture &) = delete;
  ~DiagnosticCapture();

  /// `model.py:14:9: error: ...`, one line for each error and note.
  std::string errors;
  /// Remarks and warnings in that format, each with its notes.
  std::vector<std::string> remarks;

private:
  DiagnosticCapture *outer;
};

/// Checks the limits, parses and verifies. Null after an error.
OwningOpRef<ModuleOp> parseModule(MLIRContext &context, StringRef text, StringRef name);

/// An exact copy of a module in another context. Null after an error.
OwningOpRef<ModuleOp> copyInto(MLIRContext &context, Operation *module);

/// Runs a textual pipeline on a clone, verifying after each pass. Null after an error.
OwningOpRef<ModuleOp> runPipeline(ModuleOp input, StringRef pipeline);

/// The passes of a textual pipeline one by one, each with all its options.
FailureOr<std::vector<std::string>> expandPipeline(MLIRContext &context, StringRef pipeline);

/// With a version and a checksum, as `parseModule` and `relax-opt` read it.
std::string writeBytecode(ModuleOp module);

struct RegisteredPass {
  std::string name, summary;
  bool isPipeline;
};
/// Sorted by name. It must not be called in a process that runs `optMain`.
ArrayRef<RegisteredPass> registeredPasses();

/// The `relax-opt` tool.
int optMain(int argc, char **argv);

} // namespace rx
