// The messages of `sym.check` and `tir.assert`: `"text " [value] " more text"`.
#pragma once

#include "dialect/Sym/Sym.h"

namespace rx {

inline ParseResult parseTextAndValues(OpAsmParser &parser, ArrayAttr &text,
                                      function_ref<ParseResult()> parseValue) {
  SmallVector<Attribute> pieces;
  while (true) {
    std::string piece;
    if (parser.parseString(&piece))
      return failure();
    pieces.push_back(parser.getBuilder().getStringAttr(piece));
    if (parser.parseOptionalLSquare())
      break;
    if (parseValue() || parser.parseRSquare())
      return failure();
  }
  text = parser.getBuilder().getArrayAttr(pieces);
  return success();
}

template <typename Values>
void printTextAndValues(OpAsmPrinter &printer, ArrayAttr text, Values &&values) {
  printer << text[0];
  for (auto [value, piece] : llvm::zip(values, llvm::drop_begin(text)))
    printer << " [" << value << "] " << piece;
}

} // namespace rx
