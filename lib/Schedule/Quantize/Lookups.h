// Kernels that read rows of a matrix at indices which come from data, as an embedding does.
#pragma once

#include "lib/Analysis/Contraction.h"
#include "lib/Schedule/Quantize/KernelWriter.h"

namespace rx::schedule {

/// A tensor that holds a matrix as it is, or transposed.
struct MatrixView {
  Value tensor;
  bool hasColumnsFirst;
};

/// The operands that a call only looks up.
SmallVector<Value> findTables(relax::CallTIROp call, SymbolTableCollection &symbols);

/// The calls that only look the tensor up, on the same device as `product`.
SmallVector<relax::CallTIROp> findLookups(Value table, relax::CallTIROp product,
                                          SymbolTableCollection &symbols);

/// The tensors that a factor of the callee's contraction is a copy of, through any transpositions
/// and widenings.
SmallVector<MatrixView> findCopiedTensors(relax::CallTIROp call, const Slice &factor, Value step,
                                          SymbolTableCollection &symbols);

/// Gives an element of a packed matrix, at a column and a step.
using ElementReader = function_ref<Value(KernelWriter &, Value, Value)>;

/// A call like `lookup` that reads the packed matrix instead.
relax::CallTIROp lookUpPacked(relax::CallTIROp lookup, MatrixView table, ElementReader read,
                              const CallSite &site, SymbolTableCollection &symbols);

} // namespace rx::schedule
