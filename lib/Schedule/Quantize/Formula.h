// A constant matrix as ops that compute any element from the weights, however a model spells that.
#pragma once

#include "lib/Analysis/Constness.h"
#include "lib/Analysis/Slice.h"
#include "lib/Schedule/Quantize/KernelWriter.h"

namespace rx::schedule {

struct Formula {
  int64_t countColumns() const { return extentOf(column).getValue(); }
  int64_t countSteps() const { return extentOf(step).getValue(); }
  Slice sliceOf(Value value) const { return Slice::of(value, draft.getKernel()); }
  /// Computes one of its values in another kernel, or elsewhere in its own.
  Value emit(KernelWriter &writer, Value value, Value atColumn, Value atStep,
             IRMapping given = {}) const;
  /// For more values. It inserts where the element is known.
  KernelWriter extend() const;

  KernelDraft &draft;
  /// A `float32` inside the reduction over `step`.
  Value element;
  BlockArgument column, step;
};

/// Knows which values follow from weights, and by which elementwise steps.
class WeightTracer {
public:
  WeightTracer(relax::FuncOp function, SymbolTableCollection &symbols);

  /// Unlike `Constness`, it also counts what is not worth storing, such as a repeated scale.
  bool isConstant(Value value);
  /// Appends stages that compute a constant from stored ones, and adds their buffers to `buffers`.
  void inlineProducers(KernelDraft &draft, Value value, IRMapping &buffers);
  /// The formula of a constant tensor, whose first axis counts as the columns.
  std::optional<Formula> describeTable(KernelDraft &draft, Value table);
  /// Whether the slice reads only stored constants, at constant sizes.
  bool readsOnlyWeights(KernelDraft &draft, const Slice &slice);

private:
  bool isStep(Operation *op);

  SymbolTableCollection &symbols;
  Constness constness;
  /// For each result of an elementwise step on constants, how many such steps lead to it.
  DenseMap<Value, size_t> depths;
};

} // namespace rx::schedule
