// Writing a `float32` kernel that is one block, and reads neighbouring pixels of an image.
#pragma once

#include "dialect/Relax/Operators.h"
#include "lib/Transforms/KernelDraft.h"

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

  /// The pixels of the window at `[batch, position..., channel]` of a channels-last image, in
  /// row-major order and with zeros in the margins. The image must not be empty.
  SmallVector<Value> readWindow(Value image, ValueRange at, const relax::Window &window,
                                ArrayRef<int64_t> taps);
};

/// Whether a convolution is of `float32` with its channels last and all sizes known, and its
/// margins are too narrow for a window to fit in an empty image.
bool suitsStencil(relax::ConvOp conv);

/// Offers each convolution to `rewrite`, with the kernels' adder. That returns its replacement, or
/// null. The convolution's run-time checks are kept.
using ConvRewrite = function_ref<Value(relax::ConvOp, SymbolTableCollection &, FunctionAdder &)>;
void rewriteConvolutions(ModuleOp module, ConvRewrite rewrite);

} // namespace rx
