// A rewrite pattern whose match and replacement are a callback, such as one written in Python.
#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

enum class Offer : uint8_t { Refused, Taken, Aborted };

/// To take an op, it builds in `draft`, and gives a value for each of the op's results.
using RewriteCallback =
    function_ref<Offer(Operation *op, Block &draft, SmallVectorImpl<Value> &values)>;

/// Offers each op without regions once, and derives again the types that follow from a change.
/// Fails after an error, and without one if the callback aborts.
LogicalResult rewriteByCallback(relax::FuncOp function, RewriteCallback callback,
                                bool erasesUnused);

/// Whether `last` follows `first` in one block, with nothing between that reads or writes state.
bool followsWithoutEffect(Operation *first, Operation *last);

} // namespace rx
