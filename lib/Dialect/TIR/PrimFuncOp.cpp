// Kernels and direct calls of them.
#include "dialect/TIR/AccessAnalysis.h"
#include "dialect/TIR/Syntax.h"

namespace rx::tir {

void PrimFuncOp::build(OpBuilder &builder, OperationState &state, StringRef name,
                       ArrayRef<Parameter> parameters) {
  OpBuilder::InsertionGuard guard(builder);
  addSignature(builder, state, name, parameters, {});
  builder.create<ReturnOp>(state.location);
}

void addSignature(OpBuilder &builder, OperationState &state, StringRef name,
                  ArrayRef<Parameter> parameters, TypeRange results) {
  Block *entry = builder.createBlock(state.addRegion());
  SmallVector<Access> modes;
  SmallVector<Attribute> names;
  for (const Parameter &parameter : parameters) {
    entry->addArgument(parameter.type, parameter.location);
    modes.push_back(parameter.access);
    names.push_back(parameter.name);
  }
  state.addAttribute(SymbolTable::getSymbolAttrName(), builder.getStringAttr(name));
  state.addAttribute(SymbolTable::getVisibilityAttrName(), builder.getStringAttr("private"));
  state.addAttribute("function_type",
                     TypeAttr::get(builder.getFunctionType(entry->getArgumentTypes(), results)));
  state.addAttribute("access", getAccessArray(builder.getContext(), modes));
  state.addAttribute("arg_names", builder.getArrayAttr(names));
}

/// Infers the modes that the text left out, on a temporary op that borrows the parsed body.
static ParseResult inferParsedAccess(OperationState &state, const llvm::BitVector &undeclared) {
  Region &body = *state.regions[0];
  WalkResult dangling = body.walk([&](Operation *op) {
    bool defined = llvm::all_of(op->getOperands(), [&](Value operand) {
      return operand.getParentBlock() && body.isAncestor(operand.getParentRegion());
    });
    return defined ? WalkResult::advance() : WalkResult::interrupt();
  });
  // The parser reports the undefined value itself.
  if (dangling.wasInterrupted())
    return success();

  OwningOpRef<PrimFuncOp> kernel = cast<PrimFuncOp>(Operation::create(state));
  LogicalResult result = inferAccess(*kernel, undeclared);
  state.attributes.set("access", kernel->getAccess());
  body.takeBody(kernel->getBody());
  return result;
}

ParseResult PrimFuncOp::parse(OpAsmParser &parser, OperationState &state) {
  ParsedSignature signature;
  if (parseSignature(parser, state, signature) ||
      parser.parseOptionalAttrDictWithKeyword(state.attributes))
    return failure();
  auto types =
      llvm::map_to_vector(signature.arguments, [](auto &argument) { return argument.type; });
  state.addAttribute("function_type",
                     TypeAttr::get(parser.getBuilder().getFunctionType(types, {})));
  if (state.attributes.findDuplicate())
    return parser.emitError(parser.getNameLoc(), "an attribute repeats a part of the signature");

  OptionalParseResult body = parser.parseOptionalRegion(*state.addRegion(), signature.arguments);
  if (body.has_value() && failed(*body))
    return failure();
  if (signature.undeclared.none())
    return success();
  if (!body.has_value())
    return parser.emitError(signature.arguments[signature.undeclared.find_first()].ssaName.location,
                            "a kernel without a body must say 'read', 'out' or 'inout' here");
  return inferParsedAccess(state, signature.undeclared);
}

void PrimFuncOp::print(OpAsmPrinter &printer) {
  printSignature(printer, *this);
  printFunctionAttributes(printer, *this);
  if (!isExternal()) {
    printer << ' ';
    printer.printRegion(getBody(), /*printEntryBlockArgs=*/false);
  }
}

void PrimFuncOp::getAsmBlockArgumentNames(Region &, OpAsmSetValueNameFn setName) {
  nameParameters(*this, setName);
}

LogicalResult PrimFuncOp::verify() {
  if (getFunctionType().getNumResults() != 0)
    return emitOpError("returns nothing; use an 'out' parameter");
  if (failed(verifyParameters(*this)))
    return failure();
  for (const Parameter &parameter : getParameters(*this)) {
    auto symbolic = dyn_cast<sym::SymbolicType>(parameter.type);
    bool isKnown =
        isa<BufferType, sym::DimType>(parameter.type) && sym::allKnown(symbolic.getDims());
    if (!isKnown && !isElementType(parameter.type))
      return mlir::emitError(parameter.location)
             << describeParameter(*this, parameter) << " must be a buffer or a scalar, not "
             << parameter.type;
  }
  return success();
}

LogicalResult PrimFuncOp::verifyRegions() {
  if (isExternal())
    return success();
  if (!isa<ReturnOp>(getBody().front().back()))
    return emitOpError("must end with 'tir.return'");
  sym::SymbolSet symbols;
  sym::collectSymbols(TypeRange(getArgumentTypes()), symbols);
  size_t bound = symbols.size();
  WalkResult result = getBody().walk([&](Operation *op) -> WalkResult {
    sym::collectSymbols(op, symbols);
    if (symbols.size() > bound)
      return mlir::emitError(op->getLoc())
             << "the symbol " << toString(symbols[bound]) << " is not bound by the parameters of '"
             << getName() << "'";
    if (!isa<AllocOp, ViewOp>(op) && llvm::any_of(op->getResultTypes(), llvm::IsaPred<BufferType>))
      return op->emitOpError("cannot produce a buffer; only 'tir.alloc' and 'tir.view' do");
    // Every effect on a buffer has to be one that the access analysis understands.
    if (!isa<LoadOp, StoreOp, ViewOp, CallOp, PrefetchOp>(op) &&
        llvm::any_of(op->getOperandTypes(), llvm::IsaPred<BufferType>))
      return op->emitOpError("cannot take a buffer");
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted() || failed(verifyAccess(*this)) ||
                 failed(verifyBounds(*this)));
}

LogicalResult verifyInKernel(Operation *op) {
  if (!op->getParentOfType<PrimFuncOp>())
    return op->emitOpError("must be inside a 'tir.prim_func'");
  return success();
}

LogicalResult CallOp::verify() {
  if (getAccess().size() != getArgs().size())
    return emitOpError("needs one access mode for each argument");
  return success();
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<PrimFuncOp>(*this, getCalleeAttr());
  if (!kernel)
    return mlir::emitError(getLoc()) << "'" << getCallee() << "' is not a kernel of this module";
  sym::Requirements requirements(getLoc());
  return failure(failed(matchArguments(kernel, getArgs().getTypes(), requirements)) ||
                 failed(verifyCallAccess(*this, getAccess(), kernel)));
}

void CallOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  getCallEffects(*this, getAccess(), effects);
  effects.emplace_back(MemoryEffects::Write::get(), sym::StatusResource::get());
}

} // namespace rx::tir
