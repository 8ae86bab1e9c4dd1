#include "dialect/Relax/Relax.h"

#include "dialect/TIR/Syntax.h"

namespace rx::relax {

void FuncOp::build(OpBuilder &builder, OperationState &state, StringRef name,
                   ArrayRef<tir::Parameter> parameters, Type result) {
  OpBuilder::InsertionGuard guard(builder);
  tir::addSignature(builder, state, name, parameters, result);
}

ParseResult FuncOp::parse(OpAsmParser &parser, OperationState &state) {
  if (succeeded(parser.parseOptionalKeyword("impure")))
    state.addAttribute(getImpureAttrName(state.name), parser.getBuilder().getUnitAttr());
  tir::ParsedSignature signature;
  Type result;
  if (tir::parseSignature(parser, state, signature) || parser.parseArrow() ||
      parser.parseType(result) || parser.parseOptionalAttrDictWithKeyword(state.attributes))
    return failure();
  if (signature.undeclared.any())
    return parser.emitError(signature.arguments[signature.undeclared.find_first()].ssaName.location,
                            "a function's buffer parameter must say 'read', 'out' or 'inout'");
  auto types =
      llvm::map_to_vector(signature.arguments, [](auto &argument) { return argument.type; });
  state.addAttribute(getFunctionTypeAttrName(state.name),
                     TypeAttr::get(parser.getBuilder().getFunctionType(types, result)));
  return parser.parseRegion(*state.addRegion(), signature.arguments);
}

void FuncOp::print(OpAsmPrinter &printer) {
  if (getImpure())
    printer << " impure";
  tir::printSignature(printer, *this);
  printer << " -> " << getResultType();
  tir::printFunctionAttributes(printer, *this, {getImpureAttrName()});
  printer << ' ';
  printer.printRegion(getBody(), /*printEntryBlockArgs=*/false);
}

void FuncOp::getAsmBlockArgumentNames(Region &, OpAsmSetValueNameFn setName) {
  tir::nameParameters(*this, setName);
}

LogicalResult FuncOp::verify() {
  if (getNumResults() != 1 || !isValueType(getResultType()) ||
      isa<tir::BufferType>(getResultType()))
    return mlir::emitError(getLoc()) << "'" << getName() << "' must return one value that is not a "
                                     << "buffer; use a tuple for several, or to_tensor";
  if (failed(tir::verifyParameters(*this)))
    return failure();
  for (const tir::Parameter &parameter : tir::getParameters(*this))
    if (!isValueType(parameter.type))
      return mlir::emitError(parameter.location) << tir::describeParameter(*this, parameter)
                                                 << " cannot have the type " << parameter.type;
  return success();
}

/// Passes may rely on a function holding nothing that they have not heard of.
static LogicalResult verifyContents(Operation *op) {
  if (!op->hasTrait<InFunction>() &&
      !isa<ReturnOp, YieldOp, sym::ValueOp, sym::CheckOp, tir::AllocOp, tir::ViewOp, tir::CallOp>(
          op))
    return op->emitOpError("cannot be in a 'relax.func'");
  for (Type type : op->getResultTypes()) {
    if (!isValueType(type))
      return op->emitOpError("cannot have a result of type ") << type;
    if (isa<tir::BufferType>(type) && !isa<tir::AllocOp, tir::ViewOp, ToBufferOp>(op))
      return op->emitOpError("cannot give a buffer; use to_tensor");
  }
  return success();
}

LogicalResult FuncOp::verifyRegions() {
  if (getBody().walk([](Operation *op) { return WalkResult(verifyContents(op)); }).wasInterrupted())
    return failure();
  // No other terminator may be here.
  auto exit = cast<ReturnOp>(getBody().front().back());
  if (!refines(exit.getValue().getType(), getResultType()))
    return mlir::emitError(exit.getLoc())
           << "'" << getName() << "' is declared to return " << getResultType() << ", but returns "
           << exit.getValue().getType();
  return failure(failed(verifySymbolScopes(*this)) || failed(verifyEffects(*this)));
}

} // namespace rx::relax
