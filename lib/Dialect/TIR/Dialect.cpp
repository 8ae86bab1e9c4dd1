// The dialect's registration, its buffer type, and the generated code of its ops.
#include "dialect/TIR/Syntax.h"

#include "lib/Dialect/MessageSyntax.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace rx;
using namespace rx::tir;

static ParseResult parseBareExpr(OpAsmParser &parser, sym::Expr &expr) {
  return sym::parseExpr(parser, expr);
}

static void printBareExpr(OpAsmPrinter &printer, Operation *, sym::Expr expr) {
  printer << toString(expr);
}

static ParseResult parseMessage(OpAsmParser &parser, ArrayAttr &text,
                                SmallVectorImpl<OpAsmParser::UnresolvedOperand> &values) {
  return parseTextAndValues(parser, text,
                            [&] { return parser.parseOperand(values.emplace_back()); });
}

static void printMessage(OpAsmPrinter &printer, Operation *, ArrayAttr text, ValueRange values) {
  printTextAndValues(printer, text, values);
}

#include "dialect/TIR/Dialect.cpp.inc"
#include "dialect/TIR/Enums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialect/TIR/Attrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialect/TIR/Types.cpp.inc"
#define GET_OP_CLASSES
#include "dialect/TIR/Ops.cpp.inc"

void TIRDialect::initialize() {
  addAttributes<AccessAttr, ScheduleAttr>();
  addTypes<BufferType>();
  addOperations<
#define GET_OP_LIST
#include "dialect/TIR/Ops.cpp.inc"
      >();
}

bool tir::isElementType(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return type.isSignlessInteger(1) ||
           (!integer.isSigned() && llvm::is_contained({8U, 16U, 32U, 64U}, integer.getWidth()));
  return isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
}

Type tir::computeType(Type elementType) {
  if (!elementType.isUnsignedInteger())
    return elementType;
  return IntegerType::get(elementType.getContext(), elementType.getIntOrFloatBitWidth());
}

std::string tir::dtypeName(Type elementType) {
  if (elementType.isInteger(1))
    return "bool";
  StringRef family = elementType.isBF16()              ? "bfloat"
                     : isa<FloatType>(elementType)     ? "float"
                     : elementType.isUnsignedInteger() ? "uint"
                                                       : "int";
  return (family + Twine(elementType.getIntOrFloatBitWidth())).str();
}

int64_t tir::elementBytes(Type elementType) {
  return (elementType.getIntOrFloatBitWidth() + 7) / 8;
}

LogicalResult tir::verifyArrayType(function_ref<InFlightDiagnostic()> emitError,
                                   ArrayRef<sym::Expr> dims, Type elementType) {
  if (!isElementType(elementType))
    return emitError() << elementType << " is not an element type; use i1, i8 to i64, ui8 to ui64, "
                       << "f16, bf16, f32 or f64";
  if (failed(sym::verifyDims(emitError, dims)))
    return failure();
  int64_t bytes = elementBytes(elementType);
  for (sym::Expr dim : dims) {
    int64_t size = dim.getConstant().value_or(1);
    if (size < 0)
      return emitError() << "the shape " << sym::toString(dims) << " has a negative size";
    if (llvm::MulOverflow(bytes, std::max<int64_t>(size, 1), bytes))
      return emitError() << "the shape " << sym::toString(dims) << " has too many elements";
  }
  return success();
}

Type BufferType::parse(AsmParser &parser) {
  SMLoc start = parser.getCurrentLocation();
  sym::Dims shape;
  Type elementType;
  Attribute device;
  if (parser.parseLess() || sym::parseDims(parser, shape) || parser.parseComma() ||
      parser.parseType(elementType) ||
      (succeeded(parser.parseOptionalComma()) && parser.parseAttribute(device)) ||
      parser.parseGreater() ||
      failed(verifyArrayType([&] { return parser.emitError(start); }, shape, elementType)))
    return {};
  if (!sym::allKnown(shape)) {
    parser.emitError(start, "a buffer's sizes must be known; use a symbol for '?'");
    return {};
  }
  if (device && device.getAbstractAttribute().getName() != "relax.vdevice") {
    parser.emitError(start, "expected a device after the element type, not ") << device;
    return {};
  }
  return get(shape, elementType, device);
}

void BufferType::print(AsmPrinter &printer) const {
  printer << '<' << sym::toString(getShape()) << ", " << getElementType();
  if (getDevice())
    printer << ", " << getDevice();
  printer << '>';
}

bool BufferType::hasRank() const { return true; }
ArrayRef<sym::Expr> BufferType::getDims() const { return getShape(); }
Type BufferType::getDType() const { return getElementType(); }
Attribute BufferType::getPlacement() const { return getDevice(); }

Type BufferType::withDims(ArrayRef<sym::Expr> dims) const {
  return get(dims, getElementType(), getDevice());
}

Type BufferType::withPlacement(Attribute device) const {
  return get(getShape(), getElementType(), device);
}
