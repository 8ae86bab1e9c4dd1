// Expressions as text: `2*n + floordiv(h - 3, 2)`, with quotes around unusual names.
#include "lib/Dialect/SilencedDiagnostics.h"
#include "lib/Dialect/Sym/Polynomial.h"
#include "llvm/ADT/StringExtras.h"

namespace rx::sym {
namespace {

struct Function {
  StringLiteral name;
  ExprKind kind;
  Expr (*apply)(Expr, Expr);
};
constexpr Function functions[] = {{"floordiv", ExprKind::FloorDiv, floorDiv},
                                  {"min", ExprKind::Min, min},
                                  {"max", ExprKind::Max, max},
                                  {"broadcast", ExprKind::Broadcast, broadcast}};

const Function *findFunction(StringRef name) {
  const auto *found = llvm::find_if(functions, [&](const Function &f) { return f.name == name; });
  return found == std::end(functions) ? nullptr : found;
}

void printSymbol(raw_ostream &os, StringRef name) {
  bool reserved = findFunction(name) || name == "true" || name == "false";
  if (!name.empty() && !llvm::isDigit(name[0]) && !reserved &&
      llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; })) {
    os << name;
    return;
  }
  os << '"';
  llvm::printEscapedString(name, os);
  os << '"';
}

void printTerms(raw_ostream &os, Terms terms) {
  // `n - m` reads better than `-m + n`.
  std::stable_partition(terms.begin(), terms.end(), [](const Term &term) {
    return term.coefficient > 0 && !term.atoms.empty();
  });
  for (auto [index, term] : llvm::enumerate(terms)) {
    int64_t coefficient = term.coefficient;
    bool subtracts = coefficient < 0 && coefficient != INT64_MIN;
    if (index > 0)
      os << (subtracts ? " - " : " + ");
    else if (subtracts)
      os << '-';
    if (subtracts)
      coefficient = -coefficient;
    if (coefficient != 1 || term.atoms.empty())
      os << coefficient << (term.atoms.empty() ? "" : "*");
    llvm::interleave(term.atoms, os, "*");
  }
}

/// Each method gives null after an error.
class ExprParser {
public:
  explicit ExprParser(AsmParser &parser) : parser(parser), context(parser.getContext()) {}

  Expr parseSum() {
    Expr result = parseProduct();
    while (result && (atMinus() || succeeded(parser.parseOptionalPlus()))) {
      Expr term = parseProduct();
      result = term ? result + term : Expr();
    }
    return result;
  }

private:
  static constexpr int maxDepth = 128;

  bool atMinus() { return *parser.getCurrentLocation().getPointer() == '-'; }

  Expr fail(const Twine &message) {
    parser.emitError(parser.getCurrentLocation(), message);
    return {};
  }

  Expr parseProduct() {
    Expr result = parseFactor();
    while (result && succeeded(parser.parseOptionalStar())) {
      Expr factor = parseFactor();
      result = factor ? result * factor : Expr();
    }
    return result;
  }

  Expr parseFactor() {
    if (++depth > maxDepth)
      return fail("expression is nested more than " + Twine(maxDepth) + " levels deep");
    Expr factor = atMinus() ? parseNegated() : parsePrimary();
    --depth;
    return factor;
  }

  /// The only call that gets past a minus sign is the one for integers, which consumes the sign
  /// and complains if no digits follow.
  Expr parseNegated() {
    APInt number;
    if (SilencedDiagnostics quiet(context); succeeded(*parser.parseOptionalInteger(number)))
      return constant(number);
    Expr operand = parseFactor();
    return operand ? -operand : operand;
  }

  Expr constant(const APInt &number) {
    return number.isSignedIntN(64) ? Expr::constant(context, number.getSExtValue())
                                   : Expr::invalid(context);
  }

  Expr parsePrimary() {
    APInt number;
    if (OptionalParseResult parsed = parser.parseOptionalInteger(number); parsed.has_value())
      return succeeded(*parsed) ? constant(number) : Expr();
    if (succeeded(parser.parseOptionalQuestion()))
      return Expr::unknown(context);
    if (succeeded(parser.parseOptionalLParen())) {
      Expr inner = parseSum();
      return inner && succeeded(parser.parseRParen()) ? inner : Expr();
    }
    StringRef keyword;
    if (succeeded(parser.parseOptionalKeyword(&keyword))) {
      const Function *function = findFunction(keyword);
      return function ? parseCall(*function) : Expr::symbol(StringAttr::get(context, keyword));
    }
    std::string name;
    if (succeeded(parser.parseOptionalString(&name)))
      return Expr::symbol(StringAttr::get(context, name));
    return fail("expected a size: a number, a symbol or '?'");
  }

  Expr parseCall(const Function &function) {
    Expr result;
    size_t count = 0;
    if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, [&] {
          Expr operand = parseSum();
          if (operand)
            result = count++ ? function.apply(result, operand) : operand;
          return success(operand != nullptr);
        }))
      return {};
    if (count < 2 || (count > 2 && function.kind == ExprKind::FloorDiv))
      return fail("wrong number of operands for '" + function.name + "'");
    return result;
  }

  AsmParser &parser;
  MLIRContext *context;
  int depth = 0;
};

} // namespace

raw_ostream &operator<<(raw_ostream &os, Expr expr) {
  switch (expr.getKind()) {
  case ExprKind::Constant:
    return os << expr.getValue();
  case ExprKind::Unknown:
    return os << '?';
  case ExprKind::Invalid:
    return os << "<too large>";
  case ExprKind::Symbol:
    printSymbol(os, expr.getName());
    return os;
  case ExprKind::Sum:
  case ExprKind::Product:
    printTerms(os, termsOf(expr));
    return os;
  case ExprKind::FloorDiv:
  case ExprKind::Min:
  case ExprKind::Max:
  case ExprKind::Broadcast:
    break;
  }
  os << llvm::find_if(functions, [&](auto &f) { return f.kind == expr.getKind(); })->name << '(';
  llvm::interleaveComma(expr.getOperands(), os);
  return os << ')';
}

std::string toString(Expr expr) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << expr;
  return text;
}

std::string toString(ArrayRef<Expr> dims) { return (Message() << dims).str(); }

ParseResult parseExpr(AsmParser &parser, Expr &expr) {
  SMLoc start = parser.getCurrentLocation();
  expr = ExprParser(parser).parseSum();
  return expr ? verifyDims([&] { return parser.emitError(start); }, expr) : failure();
}

ParseResult parseDims(AsmParser &parser, SmallVectorImpl<Expr> &dims) {
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                        [&] { return parseExpr(parser, dims.emplace_back()); });
}

LogicalResult verifyDims(function_ref<InFlightDiagnostic()> emitError, ArrayRef<Expr> dims) {
  if (dims.size() > maxRank)
    return emitError() << "a shape has " << dims.size() << " axes; the limit is " << maxRank;
  if (llvm::any_of(dims, [](Expr dim) { return dim.getKind() == ExprKind::Invalid; }))
    return emitError() << "a size overflows 64 bits, or its expression is too large (the limit is "
                       << maxExprNodes << " parts)";
  return success();
}

Attribute Expr::parse(AsmParser &parser, Type) {
  Expr expr;
  return parser.parseLess() || parseExpr(parser, expr) || parser.parseGreater() ? Expr() : expr;
}

void Expr::print(AsmPrinter &printer) const { printer.getStream() << '<' << *this << '>'; }

} // namespace rx::sym
