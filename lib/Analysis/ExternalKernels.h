// A kernel without a body stands for a function of the module's external code.
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx {

/// The C function that an external kernel stands for, if it is not the kernel's own name.
constexpr StringLiteral externalSymbolAttrName = "tir.symbol";

/// What that function returns: "nothing", or a "value" for the kernel's last parameter, which it is
/// not given. Without this attribute it returns a status, and is also given the sizes.
constexpr StringLiteral externalResultAttrName = "tir.returns";
enum class ExternalResult : uint8_t { Status, Nothing, Value };

inline ExternalResult externalResultOf(Operation *kernel) {
  auto name = kernel->getAttrOfType<StringAttr>(externalResultAttrName);
  return !name             ? ExternalResult::Status
         : name == "value" ? ExternalResult::Value
                           : ExternalResult::Nothing;
}

/// Null for anything but an external kernel.
inline StringAttr externalSymbolOf(Operation *op) {
  auto kernel = dyn_cast<tir::PrimFuncOp>(op);
  if (!kernel || !kernel.isExternal())
    return {};
  auto symbol = kernel->getAttrOfType<StringAttr>(externalSymbolAttrName);
  return symbol ? symbol : kernel.getSymNameAttr();
}

/// To be called before a function is renamed, so that it still stands for the same code.
inline void keepExternalSymbol(Operation *function, StringRef newName) {
  if (StringAttr symbol = externalSymbolOf(function); symbol && symbol != newName)
    function->setAttr(externalSymbolAttrName, symbol);
}

} // namespace rx
