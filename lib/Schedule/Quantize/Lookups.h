// Kernels that read rows of a matrix at indices which come from data, as an embedding does.
#pragma once

#include "lib/Analysis/Contraction.h"
#include "lib/Schedule/Quantize/BlockMatrix.h"

namespace rx::schedule {

/// A tensor that holds a matrix as it is, or transposed.
struct MatrixView {
  Value tensor;
  bool hasColumnsFirst;
};

/// The operands that a call only looks up.
SmallVector<Value> findTables(relax::CallTIROp call, SymbolTableCollection &symbols);

/// The tensors that a factor of the callee's contraction is a copy of, through any transpositions
/// and widenings.
SmallVector<MatrixView> findCopiedTensors(relax::CallTIROp call, const Slice &factor, Value step,
                                          SymbolTableCollection &symbols);

/// A call like `lookup` that reads the packed matrix instead.
relax::CallTIROp lookUpInBlocks(relax::CallTIROp lookup, MatrixView table,
                                const BlockMatrix &matrix, const CallSite &site,
                                SymbolTableCollection &symbols);

} // namespace rx::schedule
