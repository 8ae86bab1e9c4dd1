#include "lib/Schedule/Trace/Passes.h"
#include "lib/Text/SourceLimits.h"
#include "mlir/Dialect/Transform/IR/TransformOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/MemoryBuffer.h"

namespace rx::schedule {

#define GEN_PASS_DEF_REPLAYTRACE
#include "lib/Schedule/Trace/Passes.h.inc"

namespace {

struct ReplayTrace : impl::ReplayTraceBase<ReplayTrace> {
  using Base::Base;

  void runOnOperation() override {
    if (!trace.empty() && failed(replay()))
      signalPassFailure();
  }

  LogicalResult replay() {
    Location nowhere = UnknownLoc::get(&getContext());
    auto file = llvm::MemoryBuffer::getFile(trace);
    if (!file)
      return emitError(nowhere) << "cannot read '" << trace << "': " << file.getError().message();
    StringRef text = (*file)->getBuffer();
    text.consume_front("\xEF\xBB\xBF");
    if (text.starts_with("ML\xEFR"))
      return emitError(nowhere) << "a trace must be text, not bytecode";
    if (std::optional<std::string> problem = findExceededLimit(text, trace))
      return emitError(nowhere, *problem);
    auto script = parseSourceString<ModuleOp>(text, ParserConfig(&getContext()), trace);
    if (!script)
      return failure();
    auto entry = script->lookupSymbol<transform::NamedSequenceOp>(
        transform::TransformDialect::kTransformEntryPointSymbolName);
    if (!entry || entry.isExternal() || entry.getNumArguments() != 1)
      return emitError(script->getLoc(), "a trace needs a named sequence '__transform_main' of "
                                         "one argument");
    return transform::applyTransforms(getOperation(), entry, {}, transform::TransformOptions(),
                                      /*enforceToplevelTransformOp=*/false);
  }
};

} // namespace
} // namespace rx::schedule
