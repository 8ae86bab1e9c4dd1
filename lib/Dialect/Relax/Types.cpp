// The dialect's types and its device attribute.
#include "dialect/Relax/Relax.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#define GET_ATTRDEF_CLASSES
#include "dialect/Relax/Attrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialect/Relax/Types.cpp.inc"

namespace rx::relax {

constexpr StringLiteral defaultScope = "global";

void RelaxDialect::registerTypesAndAttributes() {
  addAttributes<VDeviceAttr>();
  addTypes<AnyTensorType, FuncType, ObjectType, ShapeType, TensorType>();
}

Attribute VDeviceAttr::parse(AsmParser &parser, Type) {
  Builder &builder = parser.getBuilder();
  std::string kind, scope = defaultScope.str();
  uint32_t index = 0;
  NamedAttrList options;
  if (parser.parseLess() || parser.parseKeywordOrString(&kind) ||
      (succeeded(parser.parseOptionalColon()) && parser.parseInteger(index)))
    return {};
  while (succeeded(parser.parseOptionalComma()))
    if (failed(parser.parseOptionalString(&scope)) && parser.parseOptionalAttrDict(options))
      return {};
  if (parser.parseGreater())
    return {};
  return get(builder.getContext(), builder.getStringAttr(kind), index, builder.getStringAttr(scope),
             options.getDictionary(builder.getContext()));
}

void VDeviceAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printer.printKeywordOrString(getKind());
  printer << ':' << getIndex();
  if (getScope() != defaultScope)
    printer << ", " << getScope();
  if (!getOptions().empty())
    printer << ", " << getOptions();
  printer << '>';
}

std::string VDeviceAttr::getShortName() const {
  std::string name = getKind().str() + ":" + std::to_string(getIndex());
  return getScope() == defaultScope ? name : name + ":" + getScope().str();
}

static ParseResult parseDimsOrStar(AsmParser &parser, bool &ranked, sym::Dims &dims) {
  ranked = failed(parser.parseOptionalStar());
  return ranked ? sym::parseDims(parser, dims) : success();
}

static std::string dimsOrStar(sym::SymbolicType type) {
  return type.hasRank() ? sym::toString(type.getDims()) : "*";
}

Type TensorType::parse(AsmParser &parser) {
  SMLoc start = parser.getCurrentLocation();
  bool ranked = false;
  sym::Dims shape;
  Type elementType;
  VDeviceAttr device;
  if (parser.parseLess() || parseDimsOrStar(parser, ranked, shape) || parser.parseComma() ||
      parser.parseType(elementType) ||
      (succeeded(parser.parseOptionalComma()) && parser.parseAttribute(device)) ||
      parser.parseGreater() ||
      failed(tir::verifyArrayType([&] { return parser.emitError(start); }, shape, elementType)))
    return {};
  return get(parser.getContext(), ranked, shape, elementType, device);
}

void TensorType::print(AsmPrinter &printer) const {
  printer << '<' << dimsOrStar(*this) << ", " << getElementType();
  if (getDevice())
    printer << ", " << Attribute(getDevice());
  printer << '>';
}

TensorType TensorType::getUnranked(Type elementType, VDeviceAttr device) {
  return get(elementType.getContext(), false, {}, elementType, device);
}

bool TensorType::hasRank() const { return getRanked(); }
ArrayRef<sym::Expr> TensorType::getDims() const { return getShape(); }
Type TensorType::getDType() const { return getElementType(); }
Attribute TensorType::getPlacement() const { return getDevice(); }

Type TensorType::withDims(ArrayRef<sym::Expr> dims) const {
  return get(dims, getElementType(), getDevice());
}

Type TensorType::withPlacement(Attribute device) const {
  return get(getContext(), getRanked(), getShape(), getElementType(),
             cast_or_null<VDeviceAttr>(device));
}

template <typename T>
static Type parseSizesOnly(AsmParser &parser) {
  SMLoc start = parser.getCurrentLocation();
  bool ranked = false;
  sym::Dims values;
  if (parser.parseLess() || parseDimsOrStar(parser, ranked, values) || parser.parseGreater() ||
      failed(sym::verifyDims([&] { return parser.emitError(start); }, values)))
    return {};
  return T::get(parser.getContext(), ranked, values);
}

Type AnyTensorType::parse(AsmParser &parser) { return parseSizesOnly<AnyTensorType>(parser); }
void AnyTensorType::print(AsmPrinter &printer) const { printer << '<' << dimsOrStar(*this) << '>'; }
bool AnyTensorType::hasRank() const { return getRanked(); }
ArrayRef<sym::Expr> AnyTensorType::getDims() const { return getShape(); }
Type AnyTensorType::withDims(ArrayRef<sym::Expr> dims) const {
  return get(getContext(), true, dims);
}

Type ShapeType::parse(AsmParser &parser) { return parseSizesOnly<ShapeType>(parser); }
void ShapeType::print(AsmPrinter &printer) const { printer << '<' << dimsOrStar(*this) << '>'; }
bool ShapeType::hasRank() const { return getRanked(); }
ArrayRef<sym::Expr> ShapeType::getDims() const { return getValues(); }
Type ShapeType::withDims(ArrayRef<sym::Expr> dims) const { return get(getContext(), dims); }

Type FuncType::parse(AsmParser &parser) {
  if (parser.parseLess())
    return {};
  bool pure = failed(parser.parseOptionalKeyword("impure"));
  SmallVector<Type> parameters;
  SmallVector<tir::Access> modes;
  Type result;
  auto parseParameter = [&] {
    StringRef mode = "read";
    (void)parser.parseOptionalKeyword(&mode, {"read", "out", "inout"});
    modes.push_back(tir::symbolizeAccess(mode).value_or(tir::Access::Read));
    return parser.parseType(parameters.emplace_back());
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseParameter) ||
      parser.parseArrow() || parser.parseType(result) || parser.parseGreater())
    return {};
  return get(parser.getContext(), parameters, tir::getAccessArray(parser.getContext(), modes),
             result, pure);
}

void FuncType::print(AsmPrinter &printer) const {
  printer << (getPure() ? "<(" : "<impure (");
  for (auto [index, type] : llvm::enumerate(getParameters())) {
    printer << (index ? ", " : "");
    if (llvm::isa<tir::BufferType>(type))
      printer << stringifyAccess(tir::accessAt(getAccess(), index)) << ' ';
    printer << type;
  }
  printer << ") -> " << getResult() << '>';
}

} // namespace rx::relax
