// Derives the types of a module again. Any pass that changes a type ends with this.
#pragma once

#include "lib/Rewrite/InOrderRewriter.h"

namespace rx {

struct RefineOptions {
  /// Says for which ops every `?` in an operand is to be given a name.
  function_ref<bool(Operation *)> needsNamedSizes;
  /// Is offered each op once its types are final, so that its rewrites feed later ops.
  InOrderRewriter *rewriter = nullptr;
};

LogicalResult refineTypes(ModuleOp module, RefineOptions options = {});

/// Operators and kernel calls: the ops that are lowered in terms of symbols.
bool computesOnSizes(Operation *op);

/// Casts `value` so that each size that is `?` in its type, but known in `formal`, has a fresh
/// symbol. Without `formal` that is every `?`. Returns `value` if there is none.
Value nameUnknownSizes(OpBuilder &builder, Location location, Value value, Type formal,
                       sym::SymbolSet &taken);

} // namespace rx
