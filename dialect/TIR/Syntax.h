// Pieces of custom syntax that the tir and relax dialects share.
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx::tir {

struct ParsedSignature {
  SmallVector<OpAsmParser::Argument> arguments;
  /// Buffers whose mode the text left out. They are recorded as `inout`.
  llvm::BitVector undeclared;
};

/// `private @f(%a: read !tir.buffer<...>, %k: i64) names ["a/0", "k"]`. Sets every attribute of a
/// function but its type.
ParseResult parseSignature(OpAsmParser &parser, OperationState &state, ParsedSignature &signature);
void printSignature(OpAsmPrinter &printer, FunctionOpInterface function);
void printFunctionAttributes(OpAsmPrinter &printer, FunctionOpInterface function,
                             ArrayRef<StringRef> alsoElided = {});
void nameParameters(FunctionOpInterface function, OpAsmSetValueNameFn setName);

/// Gives a private function its attributes and an entry block, in which `builder` is left.
void addSignature(OpBuilder &builder, OperationState &state, StringRef name,
                  ArrayRef<Parameter> parameters, TypeRange results);

/// `(read %a, out %b, %k)`.
ParseResult parseArguments(OpAsmParser &parser,
                           SmallVectorImpl<OpAsmParser::UnresolvedOperand> &arguments,
                           ArrayAttr &modes);
void printArguments(OpAsmPrinter &printer, Operation *, ValueRange arguments, ArrayAttr modes);

/// An optional `carry(%acc = %init : f32, ...)`. Appends to the operands, results and `arguments`.
ParseResult parseCarried(OpAsmParser &parser, OperationState &state,
                         SmallVectorImpl<OpAsmParser::Argument> &arguments);
void printCarried(OpAsmPrinter &printer, ValueRange arguments, ValueRange inits);

/// A user's name with whatever an SSA name cannot hold replaced.
std::string toValueName(StringRef name);

} // namespace rx::tir
