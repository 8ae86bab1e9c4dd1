#include "lib/Pipelines/Driver.h"

#include "lib/Pipelines/ChangeVerifier.h"
#include "lib/Pipelines/Clone.h"
#include "lib/Pipelines/Interruption.h"
#include "lib/Pipelines/Output.h"
#include "lib/Pipelines/Registration.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Text/SourceLimits.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/ThreadPool.h"

namespace rx {
namespace {

/// A context locks its tables only if it has a pool, and a real pool hangs after `fork`.
class InlinePool : public llvm::ThreadPoolInterface {
  void asyncEnqueue(std::function<void()> task, llvm::ThreadPoolTaskGroup *) override { task(); }
  void wait() override {}
  void wait(llvm::ThreadPoolTaskGroup &) override {}
  unsigned getMaxConcurrency() const override { return 1; }
};

thread_local DiagnosticCapture *currentCapture = nullptr;

std::string formatDiagnostic(Diagnostic &diagnostic) {
  static constexpr const char *severities[] = {"note", "warning", "error", "remark"};
  std::string origin = relax::describeOrigin(diagnostic.getLocation());
  std::string text = origin.empty() ? "" : origin + ": ";
  text += severities[static_cast<int>(diagnostic.getSeverity())] + (": " + diagnostic.str());
  for (Diagnostic &note : diagnostic.getNotes())
    text += "\n" + formatDiagnostic(note);
  return text;
}

LogicalResult captureDiagnostic(Diagnostic &diagnostic) {
  if (!currentCapture)
    return failure();
  std::string &errors = currentCapture->errors;
  if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
    errors += (errors.empty() ? "" : "\n") + formatDiagnostic(diagnostic);
  else
    currentCapture->remarks.push_back(formatDiagnostic(diagnostic));
  return success();
}

constexpr char bytecodeVersion = 1;

/// MLIR's reader trusts its input, so bytecode is followed by our version and a checksum of both.
std::string bytecodeTrailer(StringRef bytecode, char version) {
  llvm::SHA256 checksum;
  checksum.update(bytecode);
  checksum.update(StringRef(&version, 1));
  return version + llvm::toStringRef(checksum.final()).str();
}

/// What the parser may safely be given of `source`; otherwise null, and `error` says why.
std::unique_ptr<llvm::MemoryBuffer> admit(StringRef source, StringRef name, std::string &error) {
  source.consume_front("\xEF\xBB\xBF");
  if (isBytecode(llvm::MemoryBufferRef(source, name))) {
    StringRef trailer = source.take_back(bytecodeTrailer("", bytecodeVersion).size());
    source = source.drop_back(trailer.size());
    if (trailer != bytecodeTrailer(source, trailer[0]))
      error = (name + ": error: this bytecode is damaged, or relax-mlir did not write it").str();
    else if (trailer[0] != bytecodeVersion)
      error = (name + ": error: this bytecode has version " + Twine(trailer.bytes_begin()[0] + 0) +
               ", which needs a newer relax-mlir")
                  .str();
  } else {
    error = findExceededLimit(source, name).value_or("");
  }
  return error.empty() ? llvm::MemoryBuffer::getMemBufferCopy(source, name) : nullptr;
}

/// The Python bindings add every upstream pass to the registry, and most are not made for our IR.
bool isSupportedPass(StringRef name) {
  return name.starts_with("relax-") || name.starts_with("tir-") ||
         llvm::is_contained({"canonicalize", "cse", "symbol-dce"}, name);
}

/// Of the names in a pipeline, the first that is neither a supported pass nor an op to nest on.
StringRef findUnknownPass(StringRef pipeline) {
  while (!(pipeline = pipeline.ltrim(", \t\r\n()")).empty()) {
    StringRef name = pipeline.substr(0, pipeline.find_first_of(",(){")).rtrim();
    pipeline = pipeline.drop_front(name.size()).ltrim();
    bool isRegistered = PassInfo::lookup(name) || PassPipelineInfo::lookup(name);
    if (!pipeline.starts_with("(") && !(isRegistered && isSupportedPass(name)))
      return name.empty() ? pipeline : name;
    for (int depth = 0; !pipeline.empty() && (depth > 0 || pipeline[0] == '{');
         pipeline = pipeline.drop_front())
      depth += (pipeline[0] == '{') - (pipeline[0] == '}');
  }
  return {};
}

int reportFailure(StringRef message) {
  llvm::errs() << message << "\n";
  return EXIT_FAILURE;
}

} // namespace

void prepareContext(MLIRContext &context) {
  static InlinePool pool;
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.loadAllAvailableDialects();
  context.setThreadPool(pool);
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler(captureDiagnostic);
  InterruptionScope::install(context);
}

DiagnosticCapture::DiagnosticCapture() : outer(std::exchange(currentCapture, this)) {}
DiagnosticCapture::~DiagnosticCapture() { currentCapture = outer; }

OwningOpRef<ModuleOp> parseModule(MLIRContext &context, StringRef text, StringRef name) {
  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> buffer = admit(text, name, error);
  if (!buffer) {
    auto [place, problem] = StringRef(error).rsplit(": error: ");
    emitError(UnknownLoc::get(&context)) << place << ": " << problem;
    return nullptr;
  }
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(buffer), SMLoc());
  return parseSourceFile<ModuleOp>(sources, ParserConfig(&context));
}

static LogicalResult addPipeline(PassManager &manager, StringRef pipeline) {
  registerPasses();
  pipeline = pipeline.trim();
  if (pipeline.ends_with(")") && pipeline.consume_front("builtin.module("))
    pipeline = pipeline.drop_back();

  std::string problem = findExceededLimit(pipeline, "pipeline").value_or("");
  if (StringRef name = findUnknownPass(pipeline); !name.empty())
    problem = ("there is no pass named '" + name + "'").str();
  llvm::raw_string_ostream problemStream(problem);
  if (problem.empty() && succeeded(parsePassPipeline(pipeline, manager, problemStream)))
    return success();
  return emitError(UnknownLoc::get(manager.getContext()))
         << "invalid pipeline: " << StringRef(problem).trim();
}

OwningOpRef<ModuleOp> copyInto(MLIRContext &context, Operation *module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, OpPrintingFlags().enableDebugInfo().assumeVerified());
  return parseModule(context, text, "module");
}

OwningOpRef<ModuleOp> runPipeline(ModuleOp input, StringRef pipeline) {
  FailureOr<std::vector<std::string>> passes = expandPipeline(*input.getContext(), pipeline);
  if (failed(passes))
    return nullptr;
  OwningOpRef<ModuleOp> clone = cloneModule(input);
  ChangeVerifier verifier;
  for (const std::string &pass : *passes) {
    auto manager = PassManager::on<ModuleOp>(input.getContext(), PassManager::Nesting::Implicit);
    manager.enableVerifier(false);
    if (failed(addPipeline(manager, pass)) || failed(manager.run(*clone)) ||
        failed(verifier.verify(*clone)))
      return nullptr;
  }
  return clone;
}

FailureOr<std::vector<std::string>> expandPipeline(MLIRContext &context, StringRef pipeline) {
  auto manager = PassManager::on<ModuleOp>(&context, PassManager::Nesting::Implicit);
  if (failed(addPipeline(manager, pipeline)))
    return failure();
  std::vector<std::string> passes;
  for (Pass &pass : manager.getPasses()) {
    llvm::raw_string_ostream stream(passes.emplace_back());
    pass.printAsTextualPipeline(stream);
  }
  return passes;
}

std::string writeBytecode(ModuleOp module) {
  std::string bytecode;
  llvm::raw_string_ostream stream(bytecode);
  // It fails only when asked for an older version of MLIR's format.
  (void)writeBytecodeToFile(module, stream);
  return bytecode + bytecodeTrailer(bytecode, bytecodeVersion);
}

ArrayRef<RegisteredPass> registeredPasses() {
  static const std::vector<RegisteredPass> passes = [] {
    registerPasses();
    // MLIR lists its registry only to the command-line parser, as one flag for each entry.
    static PassNameCLParser flags("", "");
    std::vector<RegisteredPass> found;
    for (StringRef name : llvm::cl::getRegisteredOptions().keys()) {
      if (!isSupportedPass(name))
        continue;
      if (const PassInfo *pass = PassInfo::lookup(name))
        found.push_back({name.str(), pass->getPassDescription().str(), false});
      else if (const PassPipelineInfo *pipeline = PassPipelineInfo::lookup(name))
        found.push_back({name.str(), pipeline->getPassDescription().str(), true});
    }
    llvm::sort(found, [](auto &a, auto &b) { return a.name < b.name; });
    return found;
  }();
  return passes;
}

int optMain(int argc, char **argv) {
  DialectRegistry registry;
  registerDialects(registry);
  registerPasses();
  static llvm::cl::opt<bool, true> printsRefusals(
      "relax-print-refusals", llvm::cl::desc("Remark on why each pattern leaves an op as it is"),
      llvm::cl::location(InOrderRewriter::printsRefusals));
  auto [inputName, outputName] =
      registerAndParseCLIOptions(argc, argv, "Relax and TIR optimizer\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects())
    return asMainReturnCode(MlirOptMain(argc, argv, inputName, outputName, registry));

  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> input = openInputFile(inputName, &error);
  if (input)
    input = admit(input->getBuffer(), input->getBufferIdentifier(), error);
  if (!input)
    return reportFailure(error);

  // The output is opened last, so that a failure leaves an existing file as it was.
  std::string result;
  llvm::raw_string_ostream resultStream(result);
  LogicalResult status = MlirOptMain(resultStream, std::move(input), registry, config);
  if (failed(status) && outputName != "-")
    return EXIT_FAILURE;
  if (succeeded(status) && config.shouldEmitBytecode())
    result += bytecodeTrailer(result, bytecodeVersion);
  if (std::error_code failure = writeOutput(outputName, result))
    return reportFailure("cannot write '" + outputName + "': " + failure.message());
  return asMainReturnCode(status);
}

} // namespace rx
