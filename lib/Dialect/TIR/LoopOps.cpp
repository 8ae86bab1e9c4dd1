// tir.for, tir.block and tir.reduce.
#include "dialect/TIR/Syntax.h"

namespace rx::tir {
namespace {

Block &addBody(OpBuilder &builder, OperationState &state, size_t axes, ValueRange inits) {
  Block &body = state.addRegion()->emplaceBlock();
  for (size_t i = 0; i < axes; ++i)
    body.addArgument(builder.getIndexType(), state.location);
  for (Value init : inits)
    body.addArgument(init.getType(), state.location);
  state.addOperands(inits);
  state.addTypes(inits.getTypes());
  return body;
}

ParseResult parseIndex(OpAsmParser &parser, SmallVectorImpl<OpAsmParser::Argument> &arguments) {
  OpAsmParser::Argument &index = arguments.emplace_back();
  index.type = parser.getBuilder().getIndexType();
  return failure(parser.parseArgument(index) || parser.parseLess());
}

/// `[%i < n, %j < 4]`.
ParseResult parseAxes(OpAsmParser &parser, OperationState &state,
                      SmallVectorImpl<OpAsmParser::Argument> &arguments) {
  sym::Dims extents;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return failure(parseIndex(parser, arguments) ||
                       sym::parseExpr(parser, extents.emplace_back()));
      }))
    return failure();
  state.addAttribute("extents", sym::toArrayAttr(parser.getContext(), extents));
  return success();
}

void printAxes(OpAsmPrinter &printer, ValueRange axes, ArrayRef<sym::Expr> extents) {
  printer << " [";
  llvm::interleaveComma(llvm::zip(axes, extents), printer, [&](auto axis) {
    printer << std::get<0>(axis) << " < " << toString(std::get<1>(axis));
  });
  printer << ']';
}

ParseResult parseBody(OpAsmParser &parser, OperationState &state,
                      SmallVectorImpl<OpAsmParser::Argument> &arguments) {
  Region &region = *state.addRegion();
  if (parseCarried(parser, state, arguments) ||
      parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
      parser.parseRegion(region, arguments))
    return failure();
  ForOp::ensureTerminator(region, parser.getBuilder(), state.location);
  return success();
}

void printBody(OpAsmPrinter &printer, Operation *loop, ValueRange inits) {
  Region &region = loop->getRegion(0);
  printCarried(printer, region.getArguments().take_back(inits.size()), inits);
  printer.printOptionalAttrDictWithKeyword(loop->getAttrs(), {"extents", "parallel"});
  printer << ' ';
  printer.printRegion(region, /*printEntryBlockArgs=*/false, !inits.empty());
}

LogicalResult verifyBody(Operation *loop, size_t axes, ValueRange inits) {
  Block &body = loop->getRegion(0).front();
  SmallVector<Type> expected(axes, IndexType::get(loop->getContext()));
  llvm::append_range(expected, inits.getTypes());
  if (!llvm::equal(body.getArgumentTypes(), expected))
    return loop->emitOpError(
        "needs an index argument for each axis, then one for each carried value");
  if (!llvm::equal(loop->getResultTypes(), inits.getTypes()) ||
      !llvm::equal(body.getTerminator()->getOperandTypes(), inits.getTypes()))
    return loop->emitOpError("must yield and return the types that it carries");
  return success();
}

LogicalResult verifyExtents(Operation *loop, ArrayRef<sym::Expr> extents) {
  if (failed(sym::verifyDims([&] { return loop->emitOpError(); }, extents)))
    return failure();
  return sym::allKnown(extents) ? success() : loop->emitOpError("needs known extents");
}

bool isScalarArithmetic(Operation *op) {
  return isa_and_nonnull<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
         llvm::all_of(op->getResultTypes(), [](Type type) { return type.isIntOrIndexOrFloat(); });
}

/// CSE may move such a value out of a merge region before anything folds it.
bool isConstantArithmetic(Value value) {
  constexpr size_t mostOps = 256;
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (!op || next == mostOps || !isScalarArithmetic(op))
      return false;
    sources.insert(op->operand_begin(), op->operand_end());
  }
  return true;
}

LogicalResult verifyMerge(ReduceOp reduce) {
  Block *merge = reduce.getMergeBody();
  if (!merge)
    return success();
  SmallVector<Type> twice(reduce.getResultTypes());
  llvm::append_range(twice, reduce.getResultTypes());
  if (reduce.getMerge().size() > 1 || !llvm::equal(merge->getArgumentTypes(), twice) ||
      !llvm::equal(merge->getTerminator()->getOperandTypes(), reduce.getResultTypes()))
    return reduce.emitOpError("may have one merge region, which takes two states and yields one");
  for (Operation &op : *merge) {
    if (!isa<YieldOp>(op) && !isScalarArithmetic(&op))
      return op.emitOpError("cannot be in a merge region, which holds only scalar arithmetic");
    for (Value operand : op.getOperands())
      if (operand.getParentBlock() != merge && !isConstantArithmetic(operand))
        return op.emitOpError("is in a merge region, which uses only its arguments and constants");
  }
  return success();
}

} // namespace

void YieldOp::build(OpBuilder &, OperationState &) {}

void ForOp::build(OpBuilder &builder, OperationState &state, Value extent, ValueRange inits,
                  bool parallel) {
  state.addOperands(extent);
  if (parallel)
    state.addAttribute(getParallelAttrName(state.name), builder.getUnitAttr());
  Block &body = addBody(builder, state, 1, inits);
  if (inits.empty())
    ensureTerminator(*body.getParent(), builder, state.location);
}

ParseResult ForOp::parse(OpAsmParser &parser, OperationState &state) {
  if (succeeded(parser.parseOptionalKeyword("parallel")))
    state.addAttribute(getParallelAttrName(state.name), parser.getBuilder().getUnitAttr());
  SmallVector<OpAsmParser::Argument> arguments;
  OpAsmParser::UnresolvedOperand extent;
  return failure(parseIndex(parser, arguments) || parser.parseOperand(extent) ||
                 parser.resolveOperand(extent, arguments[0].type, state.operands) ||
                 parseBody(parser, state, arguments));
}

void ForOp::print(OpAsmPrinter &printer) {
  printer << (getParallel() ? " parallel " : " ") << getIndex() << " < " << getExtent();
  printBody(printer, *this, getInits());
}

LogicalResult ForOp::verifyRegions() {
  if (getParallel() && !getInits().empty())
    return emitOpError("cannot be parallel and carry values");
  return verifyBody(*this, 1, getInits());
}

void ForOp::getAsmBlockArgumentNames(Region &, OpAsmSetValueNameFn setName) {
  setName(getIndex(), "i");
  for (Value carried : getCarried())
    setName(carried, "acc");
}

void BlockOp::build(OpBuilder &builder, OperationState &state, ArrayRef<sym::Expr> extents) {
  state.addAttribute(getExtentsAttrName(state.name),
                     sym::toArrayAttr(builder.getContext(), extents));
  Block &body = addBody(builder, state, extents.size(), {});
  ensureTerminator(*body.getParent(), builder, state.location);
}

ParseResult BlockOp::parse(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::Argument> arguments;
  return failure(parseAxes(parser, state, arguments) || parseBody(parser, state, arguments));
}

void BlockOp::print(OpAsmPrinter &printer) {
  printAxes(printer, getAxes(), getDomain());
  printBody(printer, *this, {});
}

LogicalResult BlockOp::verifyRegions() {
  return failure(failed(verifyExtents(*this, getDomain())) ||
                 failed(verifyBody(*this, getExtents().size(), {})));
}

void BlockOp::getAsmBlockArgumentNames(Region &, OpAsmSetValueNameFn setName) {
  for (BlockArgument axis : getAxes())
    setName(axis, "i" + std::to_string(axis.getArgNumber()));
}

void ReduceOp::build(OpBuilder &builder, OperationState &state, ArrayRef<sym::Expr> extents,
                     ValueRange inits, bool merges) {
  state.addAttribute(getExtentsAttrName(state.name),
                     sym::toArrayAttr(builder.getContext(), extents));
  addBody(builder, state, extents.size(), inits);
  if (!merges)
    return;
  Block &merge = state.addRegion()->emplaceBlock();
  for (size_t index = 0; index < 2 * inits.size(); ++index)
    merge.addArgument(inits[index % inits.size()].getType(), state.location);
}

ParseResult ReduceOp::parse(OpAsmParser &parser, OperationState &state) {
  if (BlockOp::parse(parser, state))
    return failure();
  if (parser.parseOptionalKeyword("merge"))
    return success();
  SmallVector<OpAsmParser::Argument> arguments;
  Region &merge = *state.addRegion();
  if (parser.parseArgumentList(arguments, AsmParser::Delimiter::Paren, /*allowType=*/true) ||
      parser.parseRegion(merge, arguments))
    return failure();
  ensureTerminator(merge, parser.getBuilder(), state.location);
  return success();
}

void ReduceOp::print(OpAsmPrinter &printer) {
  printAxes(printer, getAxes(), getDomain());
  printBody(printer, *this, getInits());
  for (Region &merge : getMerge()) {
    printer << " merge (";
    llvm::interleaveComma(merge.getArguments(), printer,
                          [&](BlockArgument argument) { printer.printRegionArgument(argument); });
    printer << ") ";
    printer.printRegion(merge, /*printEntryBlockArgs=*/false);
  }
}

LogicalResult ReduceOp::verifyRegions() {
  if (failed(verifyExtents(*this, getDomain())) ||
      failed(verifyBody(*this, getExtents().size(), getInits())) || failed(verifyMerge(*this)))
    return failure();
  WalkResult result = getRegion().walk([](Operation *op) -> WalkResult {
    if (isa<StoreOp, CallOp>(op))
      return op->emitOpError("cannot be inside a 'tir.reduce'; use 'tir.for'");
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

void ReduceOp::getAsmBlockArgumentNames(Region &region, OpAsmSetValueNameFn setName) {
  if (&region != &getRegion()) {
    for (BlockArgument state : region.getArguments())
      setName(state, state.getArgNumber() < getNumResults() ? "lhs" : "rhs");
    return;
  }
  for (BlockArgument axis : getAxes())
    setName(axis, "k" + std::to_string(axis.getArgNumber()));
  for (Value carried : getCarried())
    setName(carried, "acc");
}

} // namespace rx::tir
