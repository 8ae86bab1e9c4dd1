#include "dialect/Relax/Relax.h"

#include "dialect/TIR/Syntax.h"
#include "lib/Dialect/Relax/ResultNames.h"
#include "llvm/ADT/StringExtras.h"

namespace rx::relax {

StringAttr valueNameOf(Location location) {
  auto named = dyn_cast<NameLoc>(location);
  return named && !isa<UnknownLoc>(named.getChildLoc()) ? named.getName() : StringAttr();
}

Location originOf(Location location) {
  return valueNameOf(location) ? cast<NameLoc>(location).getChildLoc() : location;
}

std::string describeOrigin(Location location) {
  if (auto line = location->findInstanceOf<FileLineColLoc>())
    return (line.getFilename().getValue() + ":" + Twine(line.getLine()) + ":" +
            Twine(line.getColumn()))
        .str();
  if (auto node = originOf(location)->findInstanceOf<NameLoc>())
    return ("node '" + node.getName().getValue() + "'").str();
  return "";
}

void nameResults(Operation *op, OpAsmSetValueNameFn setName) {
  if (StringAttr name = valueNameOf(op->getLoc()); name && op->getNumResults() > 0)
    setName(op->getResult(0), tir::toValueName(name));
  if (auto cast = dyn_cast<MatchCastOp>(op))
    for (auto [value, symbol] : llvm::zip(cast.getBound(), cast.getBoundSymbols()))
      setName(value, tir::toValueName(toString(symbol)));
}

void keepResultName(OpAsmParser &parser, OperationState &state) {
  StringRef name = parser.getNumResults() > 0 ? parser.getResultName(0).first : "";
  if (!name.empty() && !llvm::isDigit(name[0]))
    state.location = NameLoc::get(parser.getBuilder().getStringAttr(name), state.location);
}

} // namespace rx::relax
