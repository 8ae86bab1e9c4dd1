// Writing a `float32` kernel that is one block, and reads neighbouring pixels of an image.
#pragma once

#include "dialect/Relax/Operators.h"
#include "lib/Analysis/Constness.h"
#include "lib/Rewrite/KernelDraft.h"

namespace rx {

class StencilKernel : public KernelDraft {
public:
  using KernelDraft::KernelDraft;

  /// Starts the block, and returns its axes.
  ValueRange enter(ArrayRef<sym::Expr> domain);
  Value index(int64_t value) { return create<arith::ConstantIndexOp>(value); }
  Value real(double value);
  Value affine(Value x, int64_t factor, Value offset);
  /// `sum + x * y`, in one instruction where there is one. `sum` may be null.
  Value addProduct(Value sum, Value x, Value y);

  // The following read the window at `[batch, position..., channel]` of a channels-last image,
  // which must not be empty. A pixel of the margin is read at the nearest edge.

  Value readOrZero(Value image, ValueRange indices, Value isInside);
  struct Pixel {
    SmallVector<Value, 4> indices;
    Value isInside;
  };
  /// In row-major order.
  SmallVector<Pixel> locateSquare(Value image, ValueRange at, const relax::Window &window,
                                  int64_t side);
  /// Gets the total so far, a pixel's indices, whether it is inside the image, and its tap's
  /// number.
  using Step = function_ref<Value(Value, ValueRange, Value, Value)>;
  /// Loops over those rows of the window that are inside the image, and unrolls each.
  Value foldWindow(Value image, ValueRange at, const relax::Window &window, ArrayRef<int64_t> taps,
                   Value initial, Step step);

private:
  struct Tap {
    Value nearest, isInside;
  };
  Tap locate(Value image, ValueRange at, const relax::Window &window, size_t axis, Value tap);
};

/// The sizes of the window of a convolution with a constant weight.
SmallVector<int64_t> tapsOf(relax::ConvOp conv);

/// Whether it has several groups, each of 1, 2 or 4 channels and filters.
bool hasNarrowGroups(relax::ConvOp conv);

/// Why these functions cannot read the windows of a convolution or a pooling; empty if they can.
StringRef findStencilObstacle(relax::ConvOp conv);
StringRef findStencilObstacle(relax::MaxPoolOp pool);

} // namespace rx
