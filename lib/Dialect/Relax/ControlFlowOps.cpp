// relax.dataflow, relax.composite, relax.if and relax.loop.
#include "dialect/Relax/Relax.h"

#include "dialect/TIR/Syntax.h"

namespace rx::relax {

/// The types that `region` yields, as seen from outside it.
static FailureOr<SmallVector<Type>> yieldedTypes(Derivation &derivation, Region &region) {
  Block &block = region.front();
  if (block.empty() || !isa<YieldOp>(block.back()))
    return derivation.error() << "a region must end with 'relax.yield'";
  if (block.getNumArguments() > 0 && !isa<LoopOp>(derivation.op))
    return derivation.error() << "its regions take no arguments";
  SmallVector<Type> types(block.back().getOperandTypes());
  sym::SymbolSet local = symbolsBoundIn(region);
  for (Type type : types) {
    if (isa<tir::BufferType>(type))
      return derivation.error() << "a buffer cannot be yielded; use to_tensor";
    if (auto dim = dyn_cast<sym::DimType>(type); dim && isa<DataflowOp>(derivation.op))
      local.remove(dim.getExpr());
  }
  for (Type &type : types)
    type = eraseSymbols(type, local);
  return types;
}

static LogicalResult expectCondition(Derivation &derivation, Type type) {
  if (!isCondition(type))
    return derivation.error() << "the condition must be one bool, not " << type;
  return success();
}

static LogicalResult deriveYielded(Derivation &derivation, Region &region) {
  FailureOr<SmallVector<Type>> types = yieldedTypes(derivation, region);
  if (succeeded(types))
    llvm::append_range(derivation.types, *types);
  return types;
}

LogicalResult DataflowOp::deriveTypes(Derivation &derivation) {
  return deriveYielded(derivation, getBody());
}

LogicalResult CompositeOp::deriveTypes(Derivation &derivation) {
  return deriveYielded(derivation, getBody());
}

LogicalResult IfOp::deriveTypes(Derivation &derivation) {
  if (failed(expectCondition(derivation, getCondition().getType())))
    return failure();
  FailureOr<SmallVector<Type>> first = yieldedTypes(derivation, getThenRegion());
  if (failed(first))
    return failure();
  FailureOr<SmallVector<Type>> second = yieldedTypes(derivation, getElseRegion());
  if (failed(second))
    return failure();
  if (first->size() != second->size())
    return derivation.error() << "the branches yield " << first->size() << " and " << second->size()
                              << " values";
  for (auto [a, b] : llvm::zip(*first, *second))
    if (!derivation.types.emplace_back(join(a, b)))
      return derivation.error() << "the branches yield " << a << " and " << b
                                << ", which have no common type";
  return success();
}

LogicalResult LoopOp::deriveTypes(Derivation &derivation) {
  FailureOr<SmallVector<Type>> yielded = yieldedTypes(derivation, getBody());
  if (failed(yielded))
    return failure();
  TypeRange carried = getBody().getArgumentTypes();
  if (getInits().size() != carried.size() || yielded->size() != carried.size() + 1)
    return derivation.error() << "it carries " << carried.size() << " values, so it needs as many "
                              << "initial ones, and must yield a condition and as many next ones";
  if (failed(expectCondition(derivation, getCondition().getType())) ||
      failed(expectCondition(derivation, yielded->front())))
    return failure();
  for (auto [index, type] : llvm::enumerate(carried))
    for (Type given : {getInits()[index].getType(), (*yielded)[index + 1]})
      if (!refines(given, type))
        return derivation.error() << "carried value " << index << " is declared as " << type
                                  << ", but is given " << given;
  llvm::append_range(derivation.types, carried);
  return success();
}

ParseResult LoopOp::parse(OpAsmParser &parser, OperationState &state) {
  OpAsmParser::UnresolvedOperand condition;
  Type type;
  SmallVector<OpAsmParser::Argument> arguments;
  if (parser.parseKeyword("while") || parser.parseOperand(condition) ||
      parser.parseColonType(type) || parser.resolveOperand(condition, type, state.operands) ||
      tir::parseCarried(parser, state, arguments))
    return failure();
  SmallVector<Type> results;
  if (parser.parseOptionalArrowTypeList(results))
    return failure();
  if (!results.empty())
    state.types.assign(results.begin(), results.end());
  for (OpAsmParser::Argument &argument : arguments) {
    StringRef name = argument.ssaName.name.drop_front();
    if (!argument.sourceLoc && !llvm::isDigit(name[0]))
      argument.sourceLoc = NameLoc::get(parser.getBuilder().getStringAttr(name),
                                        parser.getEncodedSourceLoc(argument.ssaName.location));
  }
  return failure(parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
                 parser.parseRegion(*state.addRegion(), arguments));
}

void LoopOp::print(OpAsmPrinter &printer) {
  printer << " while " << getCondition() << " : " << getCondition().getType();
  tir::printCarried(printer, getBody().getArguments(), getInits());
  if (!llvm::equal(getResultTypes(), getBody().getArgumentTypes()))
    printer.printArrowTypeList(getResultTypes());
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs());
  printer << ' ';
  printer.printRegion(getBody(), /*printEntryBlockArgs=*/false);
}

void LoopOp::getAsmBlockArgumentNames(Region &region, OpAsmSetValueNameFn setName) {
  for (BlockArgument argument : region.getArguments()) {
    StringAttr name = valueNameOf(argument.getLoc());
    setName(argument, name ? tir::toValueName(name) : "carried");
  }
}

} // namespace rx::relax
