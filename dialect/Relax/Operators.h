// The tensor operators. Few files need them, and they are slow to parse.
#pragma once

#include "dialect/Relax/Relax.h"

namespace rx::relax {

enum class DTypes : uint8_t { Any, Number, Integer, Float, Bool };

/// How the window of a convolution or a pooling slides. There is one stride for each spatial axis.
struct Window {
  ArrayRef<int64_t> strides, padding, dilation;
  bool channelsLast;

  size_t firstSpatialAxis() const { return channelsLast ? 1 : 2; }
  size_t channelAxis() const { return channelsLast ? strides.size() + 1 : 1; }
  sym::Dims paddedShape(ArrayRef<sym::Expr> shape) const;
};

template <typename Op>
Window windowOf(Op op) {
  return {op.getStrides(), op.getPadding(), op.getDilation(), op.getChannelsLast()};
}

LogicalResult deriveElementwise(Derivation &derivation, DTypes accepted, bool givesBool);
LogicalResult deriveReduction(Derivation &derivation, DTypes accepted,
                              std::optional<ArrayRef<int64_t>> axes, bool keepDims);
LogicalResult deriveAlongAxis(Derivation &derivation, int64_t axis);
LogicalResult derivePool(Derivation &derivation, const Window &window, ArrayRef<int64_t> size);

/// A verified axis, counted from the start.
inline int64_t normalizeAxis(int64_t axis, int64_t rank) { return axis < 0 ? axis + rank : axis; }
/// Which of `rank` axes a verified list names. No list names them all.
llvm::BitVector axisMask(std::optional<ArrayRef<int64_t>> axes, int64_t rank);

} // namespace rx::relax

#define GET_OP_CLASSES
#include "dialect/Relax/Operators.h.inc"

namespace rx::relax {

/// The axes of a ranked operand, counted from the start, in the order of the result.
SmallVector<int64_t> axesOf(PermuteDimsOp permute);

} // namespace rx::relax
