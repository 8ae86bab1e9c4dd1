#pragma once

#include "dialect/Relax/Relax.h"

namespace rx {

/// The operators, kernel calls and views under `root` whose results have constant sizes and depend
/// on weights and constants alone, along with those weights and constants.
DenseSet<Operation *> findConstantOps(Operation *root,
                                      function_ref<bool(Operation *)> admits = nullptr);

/// Of the tensors among `types`, which have constant sizes.
double countElements(TypeRange types);

/// Whether an op's results, which have constant sizes, are worth keeping for good: they outgrow
/// its operands only as padding does.
bool isWorthKeeping(Operation *op);

/// The op that makes `value`, and all that it depends on through admitted ops, each after its
/// operands' ops. Unlike MLIR's `topologicalSort`, it does not walk the rest of their block.
SetVector<Operation *> collectProducers(Value value,
                                        function_ref<bool(Operation *)> admits = nullptr);

} // namespace rx
