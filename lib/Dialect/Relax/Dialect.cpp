// The dialect's registration, and the generated code of all ops but the operators.
#include "dialect/Relax/Relax.h"

#include "dialect/TIR/Syntax.h"
#include "lib/Dialect/Relax/ResultNames.h"
#include "mlir/Bytecode/BytecodeImplementation.h"

using namespace rx;
using namespace rx::relax;
using tir::parseArguments;
using tir::printArguments;

static ParseResult parseBinds(OpAsmParser &parser, SmallVectorImpl<Type> &types) {
  sym::Dims symbols;
  if (succeeded(parser.parseOptionalKeyword("binds")) && sym::parseDims(parser, symbols))
    return failure();
  for (sym::Expr symbol : symbols)
    types.push_back(sym::DimType::get(symbol));
  return success();
}

static void printBinds(OpAsmPrinter &printer, MatchCastOp op, TypeRange types) {
  if (!types.empty())
    printer << " binds " << sym::toString(op.getBoundSymbols());
}

#include "dialect/Relax/Dialect.cpp.inc"
#include "dialect/Relax/OpInterfaces.cpp.inc"
#define GET_OP_CLASSES
#include "dialect/Relax/Ops.cpp.inc"

namespace {

/// Bytecode records the version of the three dialects, so that later ones can upgrade it.
struct VersionedBytecode : BytecodeDialectInterface {
  static constexpr uint64_t currentVersion = 1;
  explicit VersionedBytecode(Dialect *dialect) : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const override {
    writer.writeVarInt(currentVersion);
  }

  std::unique_ptr<DialectVersion> readVersion(DialectBytecodeReader &reader) const override {
    uint64_t version = 0;
    if (failed(reader.readVarInt(version)))
      return nullptr;
    if (version > currentVersion) {
      reader.emitError() << "the module has version " << version << " of the relax dialect; this "
                         << "release reads up to version " << currentVersion;
      return nullptr;
    }
    return std::make_unique<DialectVersion>();
  }
};

} // namespace

void RelaxDialect::initialize() {
  registerTypesAndAttributes();
  registerOperators();
  addNamedOperations<
#define GET_OP_LIST
#include "dialect/Relax/Ops.cpp.inc"
      >(*this);
  addInterfaces<VersionedBytecode>();
}

LogicalResult RelaxDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  if (attribute.getName() == atLoadAttrName) {
    auto function = dyn_cast<FuncOp>(op);
    if (!function || !function.isPrivate() || function.getImpure() || function.getNumArguments())
      return op->emitOpError("must be a private, pure function without parameters to be '")
             << atLoadAttrName << "'";
  } else if (attribute.getName() == devicesAttrName) {
    auto devices = dyn_cast<ArrayAttr>(attribute.getValue());
    if (!isa<ModuleOp>(op) || !devices || !llvm::all_of(devices, llvm::IsaPred<VDeviceAttr>))
      return emitError(op->getLoc())
             << "'" << devicesAttrName << "' must be a module's list of devices";
  }
  return success();
}

LogicalResult relax::verifyInFunction(Operation *op) {
  if (!isa_and_nonnull<FuncOp, DataflowOp, CompositeOp, IfOp, LoopOp>(op->getParentOp()))
    return op->emitOpError("must be inside a 'relax.func'");
  return success();
}
