#include "lib/Schedule/Trace/TransformOps.h"

#include "lib/Schedule/Trace/Session.h"
#include "mlir/Dialect/Transform/IR/TransformDialect.h"
#include "mlir/Dialect/Transform/IR/TransformTypes.h"
#include "mlir/Dialect/Transform/Interfaces/TransformInterfaces.h"

namespace rx::schedule::ops {
namespace {

struct SessionState : transform::TransformState::Extension {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SessionState)
  SessionState(transform::TransformState &state, ModuleOp module)
      : Extension(state), session(module) {}
  Session session;
};

DiagnosedSilenceableFailure applyPrimitive(Operation *op, transform::TransformResults &results,
                                           transform::TransformState &state) {
  auto module = dyn_cast<ModuleOp>(state.getTopLevel());
  if (!module)
    return emitDefiniteFailure(op) << "a schedule applies to a module";
  auto *current = state.getExtension<SessionState>();
  Session &session = (current ? *current : state.addExtension<SessionState>(module)).session;

  Handles operands;
  for (Value operand : op->getOperands())
    if (isa<transform::TransformParamTypeInterface>(operand.getType()))
      for (Attribute parameter : state.getParams(operand)) {
        auto number = dyn_cast<IntegerAttr>(parameter);
        operands.push_back(number ? number.getValue().trySExtValue().value_or(-1) : -1);
      }
  StringRef primitive = op->getName().getStringRef().drop_front(transformOpPrefix.size());
  FailureOr<Handles> handles =
      session.apply(primitive, operands, op->getAttrDictionary(), op->getLoc());
  if (failed(handles))
    return DiagnosedSilenceableFailure::definiteFailure();
  if (handles->size() != op->getNumResults())
    return emitDefiniteFailure(op) << primitive << ": it gives " << handles->size()
                                   << " loops or blocks, not " << op->getNumResults();
  for (auto [result, handle] : llvm::zip(op->getResults(), *handles))
    results.setParams(result, {Builder(op).getI64IntegerAttr(handle)});
  session.writeTo(module);
  return DiagnosedSilenceableFailure::success();
}

void getPrimitiveEffects(Operation *op, SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  transform::onlyReadsHandle(op->getOpOperands(), effects);
  transform::producesHandle(op->getOpResults(), effects);
  transform::modifiesPayload(effects);
}

/// `%a, %b = transform.tir.split(%loop) {...}`. Only `get_block` takes the module, and the names on
/// the left count the results, so no type is written.
ParseResult parsePrimitive(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  Type handle = transform::AnyParamType::get(parser.getContext());
  bool takesModule = state.name.getStringRef().ends_with(".get_block");
  state.types.assign(parser.getNumResults(), handle);
  return failure(
      parser.parseOperandList(operands, OpAsmParser::Delimiter::Paren) ||
      parser.resolveOperands(operands,
                             takesModule ? transform::AnyOpType::get(parser.getContext()) : handle,
                             state.operands) ||
      parser.parseOptionalAttrDict(state.attributes));
}

void printPrimitive(OpAsmPrinter &printer, Operation *op) {
  printer << '(' << op->getOperands() << ')';
  printer.printOptionalAttrDict(op->getAttrs());
}

} // namespace
} // namespace rx::schedule::ops

#define GET_OP_CLASSES
#include "lib/Schedule/Trace/TransformOps.h.inc"
#define GET_OP_CLASSES
#include "lib/Schedule/Trace/TransformOps.cpp.inc"

namespace rx::schedule {
namespace {

struct PrimitivesExtension : transform::TransformDialectExtension<PrimitivesExtension> {
  PrimitivesExtension() {
    registerTransformOps<
#define GET_OP_LIST
#include "lib/Schedule/Trace/TransformOps.cpp.inc"
        >();
  }
};

} // namespace

void registerTransformOps(DialectRegistry &registry) {
  registry.insert<transform::TransformDialect>();
  registry.addExtensions<PrimitivesExtension>();
}

} // namespace rx::schedule
