// Rules that span a whole function: the scope of symbols, and purity.
#pragma once

#include "dialect/Relax/Relax.h"

namespace rx::relax {

/// The symbols that ops in `region` bind, at any depth.
sym::SymbolSet symbolsBoundIn(Region &region);
/// Every symbol that the function names.
sym::SymbolSet allSymbols(Operation *function);

/// Gives each `NamesSymbols` op exactly the symbol operands that it needs. Builders and passes
/// create ops without them and call this when they are done.
void attachSymbolOperands(FuncOp function);
LogicalResult verifySymbolScopes(FuncOp function);

/// The first op whose effect a caller of `function` could see; null if the body is pure.
Operation *findVisibleEffect(FuncOp function);
/// Whether `op`, with its regions, can at most fail.
bool isValueOnly(Operation *op);
LogicalResult verifyEffects(FuncOp function);

} // namespace rx::relax
