#include "dialect/TIR/Syntax.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace rx::tir {

static std::optional<Access> parseOptionalAccess(AsmParser &parser) {
  StringRef keyword;
  if (parser.parseOptionalKeyword(&keyword, {"read", "out", "inout"}))
    return std::nullopt;
  return symbolizeAccess(keyword);
}

std::string toValueName(StringRef name) {
  std::string result;
  for (char c : name) {
    if (llvm::isAlnum(c) || c == '_' || c == '.')
      result += c;
    else if (!result.empty() && result.back() != '_')
      result += '_';
  }
  return result.empty() || llvm::isDigit(result[0]) ? "_" + result : result;
}

ParseResult parseSignature(OpAsmParser &parser, OperationState &state, ParsedSignature &signature) {
  Builder &builder = parser.getBuilder();
  StringRef visibility;
  if (succeeded(parser.parseOptionalKeyword(&visibility, {"private"})))
    state.addAttribute(SymbolTable::getVisibilityAttrName(), builder.getStringAttr(visibility));
  StringAttr name;
  if (parser.parseSymbolName(name, SymbolTable::getSymbolAttrName(), state.attributes))
    return failure();

  SmallVector<Access> modes;
  SmallVector<Attribute> names, attributes;
  auto parseParameter = [&]() -> ParseResult {
    OpAsmParser::Argument &argument = signature.arguments.emplace_back();
    if (parser.parseOperand(argument.ssaName, /*allowResultNumber=*/false) || parser.parseColon())
      return failure();
    std::optional<Access> declared = parseOptionalAccess(parser);
    NamedAttrList list;
    if (parser.parseType(argument.type) || parser.parseOptionalAttrDict(list) ||
        parser.parseOptionalLocationSpecifier(argument.sourceLoc))
      return failure();
    bool isBuffer = isa<BufferType>(argument.type);
    signature.undeclared.push_back(isBuffer && !declared);
    modes.push_back(declared.value_or(isBuffer ? Access::InOut : Access::Read));
    names.push_back(builder.getStringAttr(argument.ssaName.name.drop_front()));
    attributes.push_back(list.getDictionary(builder.getContext()));
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseParameter))
    return failure();

  ArrayAttr exactNames = builder.getArrayAttr(names);
  if (succeeded(parser.parseOptionalKeyword("names")) && parser.parseAttribute(exactNames))
    return failure();
  state.addAttribute("arg_names", exactNames);
  state.addAttribute("access", getAccessArray(builder.getContext(), modes));
  if (llvm::any_of(attributes, [](Attribute list) { return !cast<DictionaryAttr>(list).empty(); }))
    state.addAttribute("arg_attrs", builder.getArrayAttr(attributes));
  return success();
}

void printSignature(OpAsmPrinter &printer, FunctionOpInterface function) {
  printer << (function.isPrivate() ? " private " : " ");
  printer.printSymbolName(function.getName());
  printer << '(';
  llvm::StringSet<> seen;
  bool namesSurvive = true;
  for (auto [index, parameter] : llvm::enumerate(getParameters(function))) {
    std::string name = toValueName(parameter.name);
    bool isFirstUse = seen.insert(name).second;
    namesSurvive &= isFirstUse && name == parameter.name.getValue();
    printer << (index ? ", " : "");
    if (function.isExternal())
      printer << '%' << (isFirstUse ? name : std::to_string(index));
    else
      printer << function.getArgument(index);
    printer << ": ";
    if (isa<BufferType>(parameter.type))
      printer << stringifyAccess(parameter.access) << ' ';
    printer << parameter.type;
    printer.printOptionalAttrDict(function.getArgAttrs(index));
    if (function.isExternal())
      continue;
    // The dry run that collects aliases would give this location one even without debug info.
    if (dynamic_cast<llvm::raw_null_ostream *>(&printer.getStream()))
      printer.printRegionArgument(function.getArgument(index));
    else
      printer.printOptionalLocationSpecifier(parameter.location);
  }
  printer << ')';
  if (!namesSurvive)
    printer << " names " << function->getAttr("arg_names");
}

void printFunctionAttributes(OpAsmPrinter &printer, FunctionOpInterface function,
                             ArrayRef<StringRef> alsoElided) {
  SmallVector<StringRef> elided{"sym_name", "sym_visibility", "function_type",
                                "access",   "arg_names",      "arg_attrs"};
  llvm::append_range(elided, alsoElided);
  printer.printOptionalAttrDictWithKeyword(function->getAttrs(), elided);
}

void nameParameters(FunctionOpInterface function, OpAsmSetValueNameFn setName) {
  auto names = function->getAttrOfType<ArrayAttr>("arg_names");
  for (auto [argument, name] : llvm::zip(function.getArguments(), names))
    setName(argument, toValueName(cast<StringAttr>(name)));
}

ParseResult parseArguments(OpAsmParser &parser,
                           SmallVectorImpl<OpAsmParser::UnresolvedOperand> &arguments,
                           ArrayAttr &modes) {
  SmallVector<Access> parsed;
  ParseResult result = parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, [&] {
    parsed.push_back(parseOptionalAccess(parser).value_or(Access::Read));
    return parser.parseOperand(arguments.emplace_back());
  });
  modes = getAccessArray(parser.getContext(), parsed);
  return result;
}

void printArguments(OpAsmPrinter &printer, Operation *call, ValueRange arguments, ArrayAttr modes) {
  printer << '(';
  for (auto [index, argument] : llvm::enumerate(arguments)) {
    printer << (index ? ", " : "");
    if (isa<BufferType>(argument.getType()) ||
        (isa<CallOp>(call) && isa<sym::ArrayType>(argument.getType())))
      printer << stringifyAccess(accessAt(modes, index)) << ' ';
    printer << argument;
  }
  printer << ')';
}

ParseResult parseCarried(OpAsmParser &parser, OperationState &state,
                         SmallVectorImpl<OpAsmParser::Argument> &arguments) {
  if (parser.parseOptionalKeyword("carry"))
    return success();
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, [&]() -> ParseResult {
    OpAsmParser::Argument &argument = arguments.emplace_back();
    OpAsmParser::UnresolvedOperand init;
    if (parser.parseArgument(argument) || parser.parseEqual() || parser.parseOperand(init) ||
        parser.parseColonType(argument.type) ||
        parser.resolveOperand(init, argument.type, state.operands) ||
        (succeeded(parser.parseOptionalKeyword("as")) && parser.parseType(argument.type)))
      return failure();
    state.addTypes(argument.type);
    return success();
  });
}

void printCarried(OpAsmPrinter &printer, ValueRange arguments, ValueRange inits) {
  if (inits.empty())
    return;
  printer << " carry(";
  llvm::interleaveComma(llvm::zip(arguments, inits), printer, [&](auto pair) {
    auto [argument, init] = pair;
    printer.printRegionArgument(cast<BlockArgument>(argument), {}, /*omitType=*/true);
    printer << " = " << init << " : " << init.getType();
    if (argument.getType() != init.getType())
      printer << " as " << argument.getType();
  });
  printer << ')';
}

} // namespace rx::tir
