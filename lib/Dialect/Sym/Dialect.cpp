#include "dialect/Sym/Sym.h"

#include "lib/Dialect/MessageSyntax.h"
#include "lib/Dialect/Sym/ProofCache.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace rx;
using namespace rx::sym;

static ParseResult parseRelation(OpAsmParser &parser, Expr &lhs, UnitAttr &atMost, Expr &rhs) {
  if (parseExpr(parser, lhs))
    return failure();
  if (succeeded(parser.parseOptionalLess()))
    atMost = parser.getBuilder().getUnitAttr();
  else if (parser.parseEqual())
    return failure();
  return failure(parser.parseEqual() || parseExpr(parser, rhs));
}

static void printRelation(OpAsmPrinter &printer, Operation *, Expr lhs, UnitAttr atMost, Expr rhs) {
  printer.getStream() << lhs << (atMost ? " <= " : " == ") << rhs;
}

static ParseResult parseMessage(OpAsmParser &parser, ArrayAttr &text, ArrayAttr &values) {
  Dims exprs;
  if (parseTextAndValues(parser, text, [&] { return parseExpr(parser, exprs.emplace_back()); }))
    return failure();
  values = toArrayAttr(parser.getContext(), exprs);
  return success();
}

static void printMessage(OpAsmPrinter &printer, Operation *, ArrayAttr text, ArrayAttr values) {
  printTextAndValues(printer, text, llvm::map_to_vector(values, [](Attribute value) {
                       return toString(cast<Expr>(value));
                     }));
}

#include "dialect/Sym/Dialect.cpp.inc"
#include "dialect/Sym/OpInterfaces.cpp.inc"
#include "dialect/Sym/TypeInterfaces.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialect/Sym/Attrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialect/Sym/Types.cpp.inc"
#define GET_OP_CLASSES
#include "dialect/Sym/Ops.cpp.inc"

void SymDialect::initialize() {
  addAttributes<Expr>();
  addTypes<DimType>();
  addOperations<CheckOp, ValueOp>();
  addInterfaces<ProofCache>();
}

Type DimType::parse(AsmParser &parser) {
  Attribute expr = Expr::parse(parser, {});
  return expr ? get(llvm::cast<Expr>(expr)) : Type();
}

void DimType::print(AsmPrinter &printer) const { getExpr().print(printer); }
bool DimType::hasRank() const { return true; }
ArrayRef<Expr> DimType::getDims() const { return getImpl()->expr; }
Type DimType::withDims(ArrayRef<Expr> dims) const { return get(dims[0]); }

LogicalResult ValueOp::verify() {
  if (!getType().getExpr().isKnown())
    return emitOpError("needs a known expression, not ") << toString(getType().getExpr());
  return success();
}

void CheckOp::build(OpBuilder &builder, OperationState &state, const Condition &condition) {
  SmallVector<StringRef> text(condition.message.text.begin(), condition.message.text.end());
  build(builder, state, condition.lhs, condition.relation == Relation::AtMost, condition.rhs,
        builder.getStrArrayAttr(text), toArrayAttr(builder.getContext(), condition.message.values),
        ValueRange());
}

Condition CheckOp::getCondition() {
  Message message;
  message << cast<StringAttr>(getText()[0]).getValue();
  for (auto [value, piece] : llvm::zip(getValues(), llvm::drop_begin(getText())))
    message << cast<Expr>(value) << cast<StringAttr>(piece).getValue();
  return {getLhs(), getAtMost() ? Relation::AtMost : Relation::Equal, getRhs(), message};
}

LogicalResult CheckOp::verify() {
  if (getText().size() != getValues().size() + 1)
    return emitOpError("needs one more piece of text than it has values");
  if (!allKnown({getLhs(), getRhs()}) || !allKnown(fromArrayAttr(getValues())))
    return emitOpError("needs known expressions");
  return success();
}

LogicalResult CheckOp::canonicalize(CheckOp op, PatternRewriter &rewriter) {
  Condition condition = op.getCondition();
  if (decide(condition.lhs, condition.relation, condition.rhs) != Truth::Yes)
    return failure();
  rewriter.eraseOp(op);
  return success();
}
