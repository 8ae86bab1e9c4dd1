// The elements of a buffer that one load, store or call touches.
#pragma once

#include "dialect/TIR/IndexAnalysis.h"

namespace rx::tir {

/// `length` consecutive indices.
struct Span {
  sym::Expr start, length;
  sym::Expr end() const { return start + length; }
};
using Box = SmallVector<Span, 4>;

/// Accesses are compared axis by axis where they can be, and by flat offset through views.
enum class Coordinates : uint8_t { Axes, Flat };

struct Footprint {
  Operation *op;
  bool writes;
  /// Whether one execution of `op` touches exactly the elements below, rather than at most those.
  bool exact;
  /// What one execution touches. `byAxes` is missing for an access through a view.
  std::optional<Box> byAxes;
  Span flat;

  std::optional<Box> in(Coordinates coordinates) const {
    return coordinates == Coordinates::Flat ? Box{flat} : byAxes;
  }
};

/// The accesses to `root` and its views, in program order.
SmallVector<Footprint> collectFootprints(Value root, IndexAnalysis &indices,
                                         function_ref<bool(CallOp, unsigned)> isCoveredBy);

/// The box that `box` sweeps out, without gaps, as `axes` run. Missing if that is not evident.
std::optional<Box> sweep(Box box, ArrayRef<LoopAxis> axes, const sym::Prover &prover);

/// Whether the union of `boxes` provably contains `target`.
bool covers(SmallVector<Box> boxes, const Box &target, const sym::Prover &prover);

} // namespace rx::tir
