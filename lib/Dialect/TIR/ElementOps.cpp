// Loads, stores, views and the scalar ops of a kernel.
#include "dialect/TIR/TIR.h"

#include "mlir/IR/TypeUtilities.h"

namespace rx::tir {
namespace {

/// `%a[vector %i, %j] mask %m : buffer, vector<...>`, with the stored value if there is one.
ParseResult parseAccess(OpAsmParser &parser, OperationState &state,
                        std::optional<OpAsmParser::UnresolvedOperand> stored) {
  Builder &builder = parser.getBuilder();
  OpAsmParser::UnresolvedOperand buffer, mask;
  SmallVector<OpAsmParser::UnresolvedOperand> indices;
  llvm::BitVector isVector;
  if (parser.parseOperand(buffer) ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        isVector.push_back(succeeded(parser.parseOptionalKeyword("vector")));
        return parser.parseOperand(indices.emplace_back());
      }))
    return failure();
  bool masked = succeeded(parser.parseOptionalKeyword("mask"));
  BufferType bufferType;
  VectorType vectorType;
  if ((masked && parser.parseOperand(mask)) || parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(bufferType) ||
      (succeeded(parser.parseOptionalComma()) && parser.parseType(vectorType)))
    return failure();
  if (!vectorType && (masked || isVector.any()))
    return parser.emitError(parser.getNameLoc(), "a mask or a vector index needs a vector type");

  Type valueType = vectorType ? vectorType : computeType(bufferType.getElementType());
  if ((stored && parser.resolveOperand(*stored, valueType, state.operands)) ||
      parser.resolveOperand(buffer, bufferType, state.operands))
    return failure();
  for (auto [position, index] : llvm::enumerate(indices)) {
    Type type = builder.getIndexType();
    if (parser.resolveOperand(index, isVector[position] ? vectorType.clone(type) : type,
                              state.operands))
      return failure();
  }
  if (masked && parser.resolveOperand(mask, vectorType.clone(builder.getI1Type()), state.operands))
    return failure();
  SmallVector<int32_t> segments(stored ? 2 : 1, 1);
  segments.append({static_cast<int32_t>(indices.size()), masked});
  state.addAttribute(LoadOp::getOperandSegmentSizeAttr(), builder.getDenseI32ArrayAttr(segments));
  if (!stored)
    state.addTypes(valueType);
  return success();
}

template <typename Op>
void printAccess(OpAsmPrinter &printer, Op op, Type valueType) {
  printer << ' ' << op.getBuffer() << '[';
  llvm::interleaveComma(op.getIndices(), printer, [&](Value index) {
    printer << (isa<VectorType>(index.getType()) ? "vector " : "") << index;
  });
  printer << ']';
  if (op.getMask())
    printer << " mask " << op.getMask();
  printer.printOptionalAttrDict(op->getAttrs(), {Op::getOperandSegmentSizeAttr()});
  printer << " : " << Type(op.getBuffer().getType());
  if (isa<VectorType>(valueType))
    printer << ", " << valueType;
}

template <typename Op>
LogicalResult verifyAccessTypes(Op op, Type valueType) {
  BufferType buffer = op.getBuffer().getType();
  if (op.getIndices().size() != buffer.getShape().size())
    return op.emitOpError("has ") << op.getIndices().size() << " indices for a buffer of rank "
                                  << buffer.getShape().size();
  if (getElementTypeOrSelf(valueType) != computeType(buffer.getElementType()))
    return op.emitOpError("accesses ")
           << valueType << " in a buffer of " << buffer.getElementType();
  auto vector = dyn_cast<VectorType>(valueType);
  if (isa<ShapedType>(valueType) && (!vector || vector.getRank() != 1 || vector.isScalable()))
    return op.emitOpError("needs a scalar or a one-dimensional vector");
  for (Type type : op->getOperandTypes())
    if (auto lanes = dyn_cast<VectorType>(type))
      if (!vector || lanes.getShape() != vector.getShape())
        return op.emitOpError("needs as many lanes in its mask and indices as in its value");
  return success();
}

} // namespace

Value rootBuffer(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewOp>())
    buffer = view.getSource();
  return buffer;
}

void forEachUse(Value buffer, function_ref<void(OpOperand &)> visit) {
  SmallVector<Value> pending{buffer};
  while (!pending.empty()) {
    for (OpOperand &use : pending.pop_back_val().getUses()) {
      visit(use);
      if (auto view = dyn_cast<ViewOp>(use.getOwner()))
        pending.push_back(view);
    }
  }
}

void LoadOp::build(OpBuilder &builder, OperationState &state, Value buffer, ValueRange indices) {
  build(builder, state, computeType(cast<BufferType>(buffer.getType()).getElementType()), buffer,
        indices, Value());
}

ParseResult LoadOp::parse(OpAsmParser &parser, OperationState &state) {
  return parseAccess(parser, state, std::nullopt);
}

void LoadOp::print(OpAsmPrinter &printer) { printAccess(printer, *this, getType()); }
LogicalResult LoadOp::verify() { return verifyAccessTypes(*this, getType()); }

ParseResult StoreOp::parse(OpAsmParser &parser, OperationState &state) {
  OpAsmParser::UnresolvedOperand value;
  return failure(parser.parseOperand(value) || parser.parseComma() ||
                 parseAccess(parser, state, value));
}

void StoreOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getValue() << ',';
  printAccess(printer, *this, getValue().getType());
}

LogicalResult StoreOp::verify() { return verifyAccessTypes(*this, getValue().getType()); }

LogicalResult ViewOp::verify() {
  // The verifiers of functions follow views back to their roots before dominance is checked.
  if (Operation *definer = getSource().getDefiningOp()) {
    Operation *user =
        definer->getBlock() ? definer->getBlock()->findAncestorOpInBlock(**this) : nullptr;
    if (!user || !definer->isBeforeInBlock(user))
      return emitOpError("comes before its source");
  }
  BufferType source = getSource().getType(), view = getType();
  if (source.getElementType() != view.getElementType())
    return emitOpError("cannot change the element type");
  if (sym::Prover().atMost(sym::product(getContext(), view.getShape()),
                           sym::product(getContext(), source.getShape())) == sym::Truth::No)
    return emitOpError("of shape ") << sym::toString(view.getShape()) << " does not fit in "
                                    << sym::toString(source.getShape());
  return success();
}

LogicalResult DimOp::verify() {
  if (!getExpr().isKnown())
    return emitOpError("needs a known expression, not ") << toString(getExpr());
  return success();
}

LogicalResult DimOp::canonicalize(DimOp op, PatternRewriter &rewriter) {
  std::optional<int64_t> constant = op.getExpr().getConstant();
  if (!constant)
    return failure();
  rewriter.replaceOpWithNewOp<arith::ConstantIndexOp>(op, *constant);
  return success();
}

LogicalResult SignlessOp::verify() {
  if (getType() != computeType(getSource().getType()))
    return emitOpError("cannot change the width");
  return success();
}

LogicalResult DotOp::verify() {
  VectorType sums = getType(), factors = getLhs().getType();
  bool isFloat = isa<FloatType>(sums.getElementType());
  if (isFloat != isa<FloatType>(factors.getElementType()) ||
      (isFloat && (getLhsUnsigned() || getRhsUnsigned())))
    return emitOpError("needs all floats or all integers");
  int64_t group = sums.getElementTypeBitWidth() / factors.getElementTypeBitWidth();
  if (group < 2)
    return emitOpError("needs factors that are narrower than the sums");
  if (sums.isScalable() || factors.isScalable() ||
      factors.getNumElements() != group * sums.getNumElements())
    return emitOpError("needs ") << group << " lanes of each factor for each sum";
  return success();
}

LogicalResult AssertOp::verify() {
  if (getText().size() != getValues().size() + 1)
    return emitOpError("needs one more piece of text than it has values");
  return success();
}

} // namespace rx::tir
