// Constants, shapes, tuples, views and casts.
#include "dialect/Relax/Relax.h"

#include "lib/Dialect/SilencedDiagnostics.h"

namespace rx::relax {

using sym::Expr;

ParseResult parseValueOp(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  Type result;
  if (parser.parseOperandList(operands) || parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonTypeList(types))
    return failure();
  if (succeeded(parser.parseOptionalArrow())) {
    if (parser.parseType(result))
      return failure();
  } else if (types.size() == 1) {
    result = types[0];
    types.assign(operands.size(), result);
  } else {
    return parser.emitError(parser.getCurrentLocation(), "expected '->' and the result type");
  }
  state.addTypes(result);
  return parser.resolveOperands(operands, types, parser.getNameLoc(), state.operands);
}

void printValueOp(OpAsmPrinter &printer, Operation *op) {
  Type result = op->getResult(0).getType();
  if (op->getNumOperands() > 0)
    printer << ' ' << op->getOperands();
  printer.printOptionalAttrDict(op->getAttrs());
  printer << " : ";
  if (llvm::any_of(op->getOperandTypes(), [&](Type type) { return type != result; }))
    printer << op->getOperandTypes() << " -> ";
  printer << result;
}

void MatchCastOp::build(OpBuilder &builder, OperationState &state, Value source, Type target,
                        ArrayRef<Expr> binds) {
  state.addOperands(source);
  state.addTypes(target);
  for (Expr symbol : binds)
    state.addTypes(sym::DimType::get(symbol));
}

sym::Dims MatchCastOp::getBoundSymbols() {
  return sym::Dims(llvm::map_range(getBound().getTypes(),
                                   [](Type type) { return cast<sym::DimType>(type).getExpr(); }));
}

FailureOr<sym::Substitution> MatchCastOp::match(sym::Requirements &requirements) {
  sym::Dims own = getBoundSymbols();
  sym::SymbolSet named;
  sym::collectSymbols(getValue().getType(), named);
  sym::Substitution outer;
  for (Expr symbol : named)
    if (!llvm::is_contained(own, symbol))
      outer[symbol] = symbol;
  tir::TypeMatcher matcher(requirements, outer);
  if (failed(matcher.add(getValue().getType(), getSource().getType(), "the value in match_cast")) ||
      failed(matcher.finish()))
    return failure();
  sym::Substitution values;
  for (Expr symbol : own)
    if (!(values[symbol] = matcher.solve().lookup(symbol)))
      return mlir::emitError(getLoc()) << "match_cast: the type " << getValue().getType()
                                       << " does not determine a symbol " << toString(symbol);
  return values;
}

LogicalResult MatchCastOp::deriveTypes(Derivation &derivation) {
  if (isa<tir::BufferType>(getSource().getType()) || isa<tir::BufferType>(getValue().getType()))
    return derivation.error() << "cannot take or give a buffer";
  if (failed(match(derivation)) ||
      failed(derivation.add(withDevicesOf(
          withDevicesOf(getValue().getType(), getSource().getType()), getValue().getType()))))
    return failure();
  llvm::append_range(derivation.types, getBound().getTypes());
  return success();
}

void MatchCastOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  SilencedDiagnostics quiet(getContext());
  sym::Requirements requirements(getLoc());
  if (failed(match(requirements)) || !requirements.allProved())
    effects.emplace_back(MemoryEffects::Write::get(), sym::StatusResource::get());
}

LogicalResult ConstantOp::deriveTypes(Derivation &derivation) {
  auto elements = dyn_cast<DenseIntOrFPElementsAttr>(getValue());
  if (!elements)
    return derivation.error() << "the value must be dense";
  sym::Dims dims;
  for (int64_t size : elements.getType().getShape())
    dims.push_back(Expr::constant(getContext(), size));
  return derivation.addTensor(dims, elements.getElementType());
}

static bool isStatic(TensorType type) {
  return type.hasRank() &&
         llvm::all_of(type.getShape(), [](Expr dim) { return dim.getConstant().has_value(); });
}

LogicalResult WeightOp::verify() {
  return isStatic(getType()) ? success() : emitOpError("needs a constant shape");
}

LogicalResult ScalarOp::deriveTypes(Derivation &derivation) {
  if (!isa<IntegerAttr, FloatAttr>(getValue()) || !tir::isElementType(getValue().getType()))
    return derivation.error() << "the value must be a number of an element type";
  return derivation.add(getValue().getType());
}

LogicalResult ShapeOp::verify() {
  if (failed(sym::verifyDims([&] { return emitOpError(); }, getType().getValues())))
    return failure();
  return isFullyKnown(getType()) ? success() : emitOpError("needs known values");
}

LogicalResult ShapeOfOp::deriveTypes(Derivation &derivation) {
  TensorType x = getX().getType();
  return derivation.add(ShapeType::get(getContext(), x.hasRank(), x.getShape()));
}

LogicalResult TensorToShapeOp::deriveTypes(Derivation &derivation) {
  TensorType x = getX().getType();
  if (!x.getElementType().isSignlessInteger(64) || !isStatic(x) || x.getRank() != 1 ||
      x.getShape()[0].getValue() > static_cast<int64_t>(sym::maxRank))
    return derivation.error() << "needs an int64 vector of constant length, up to " << sym::maxRank
                              << ", not " << x;
  sym::Dims values(x.getShape()[0].getValue(), Expr::unknown(getContext()));
  return derivation.add(ShapeType::get(getContext(), values));
}

LogicalResult ReshapeOp::deriveTypes(Derivation &derivation) {
  TensorType x = getX().getType();
  ShapeType shape = getShape().getType();
  if (!shape.hasRank())
    return derivation.addTensor(std::nullopt, x.getElementType());
  Expr count = x.hasRank() ? sym::product(getContext(), x.getShape()) : Expr::unknown(getContext());
  Expr zero = Expr::constant(getContext(), 0), one = Expr::constant(getContext(), 1);
  auto describe = [&](sym::Message &message) {
    message << "cannot give a tensor of shape " << x.getShape() << " the shape "
            << shape.getValues();
  };

  sym::Dims dims(shape.getValues());
  auto *rest = llvm::find_if(dims, [](Expr dim) { return dim.isConstant(-1); });
  for (Expr &dim : dims)
    if (&dim != rest && !llvm::is_contained(x.getShape(), dim) &&
        failed(derivation.expect(zero, sym::Relation::AtMost, dim, describe)))
      return failure();
  if (rest != dims.end()) {
    *rest = one;
    Expr others = sym::product(getContext(), dims);
    if (others == zero)
      return derivation.error() << "-1 is ambiguous beside a size of 0";
    *rest = sym::exactDiv(count, others);
  }
  if (failed(derivation.expect(count, sym::Relation::Equal, sym::product(getContext(), dims),
                               describe, getX())))
    return failure();
  return derivation.addTensor(dims, x.getElementType());
}

/// Tuples that share items could otherwise double in size with every op.
constexpr size_t maxTupleParts = 65536, maxTupleDepth = 32;

static bool isWithinLimits(Type type, size_t depth, size_t &parts) {
  auto tuple = dyn_cast<TupleType>(type);
  return ++parts <= maxTupleParts && depth <= maxTupleDepth &&
         (!tuple ||
          llvm::all_of(tuple, [&](Type item) { return isWithinLimits(item, depth + 1, parts); }));
}

LogicalResult TupleOp::deriveTypes(Derivation &derivation) {
  auto type = TupleType::get(getContext(), getItems().getTypes());
  if (llvm::any_of(type, llvm::IsaPred<tir::BufferType>))
    return derivation.error() << "cannot hold a buffer; use to_tensor";
  size_t parts = 0;
  if (!isWithinLimits(type, 0, parts))
    return derivation.error() << "is too large: the limits are " << maxTupleParts << " parts and "
                              << maxTupleDepth << " levels";
  return derivation.add(type);
}

LogicalResult TupleItemOp::deriveTypes(Derivation &derivation) {
  TupleType tuple = getTuple().getType();
  if (getIndex() >= tuple.size())
    return derivation.error() << "index " << getIndexAttr().getInt()
                              << " is out of range for a tuple of " << tuple.size() << " items";
  return derivation.add(tuple.getType(getIndex()));
}

OpFoldResult TupleItemOp::fold(FoldAdaptor) {
  auto tuple = getTuple().getDefiningOp<TupleOp>();
  if (!tuple || tuple.getItems()[getIndex()].getType() != getType())
    return {};
  return tuple.getItems()[getIndex()];
}

LogicalResult ToTensorOp::deriveTypes(Derivation &derivation) {
  tir::BufferType buffer = getBuffer().getType();
  return derivation.addTensor(buffer.getShape(), buffer.getElementType());
}

LogicalResult ToBufferOp::deriveTypes(Derivation &derivation) {
  TensorType x = getX().getType();
  if (!isFullyKnown(x))
    return derivation.error() << "the shape must be known; name the sizes of " << x
                              << " with match_cast";
  return derivation.add(tir::BufferType::get(x.getShape(), x.getElementType(), x.getDevice()));
}

static LogicalResult deriveOnDevice(Derivation &derivation, VDeviceAttr device) {
  Operation *op = derivation.op;
  auto written = dyn_cast<TensorType>(op->getResult(0).getType());
  if (written && written.getDevice() && written.getDevice() != device)
    return derivation.error() << "the result is on " << device.getShortName() << ", not on "
                              << written.getDevice().getShortName();
  return derivation.add(tensorType(op->getOperand(0)).withPlacement(device));
}

LogicalResult HintOnDeviceOp::deriveTypes(Derivation &derivation) {
  return deriveOnDevice(derivation, getDevice());
}

LogicalResult ToVDeviceOp::deriveTypes(Derivation &derivation) {
  return deriveOnDevice(derivation, getDevice());
}

} // namespace rx::relax
