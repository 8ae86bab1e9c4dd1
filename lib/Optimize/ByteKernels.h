// Kernels that sum products of bytes with signed bytes, in 32 bits.
#pragma once

#include "lib/Optimize/GraphBuilder.h"
#include "lib/Rewrite/KernelDraft.h"

namespace rx {

/// `matmul`, with these factors instead of its own.
Value multiplyBytes(GraphBuilder &builder, FunctionAdder &adder, relax::MatmulOp matmul, Value x,
                    Value weight);

/// `image`, whose channels are last, with the margins of `window` set to the scalar `fill`.
Value padImage(GraphBuilder &builder, FunctionAdder &adder, Value image,
               const relax::Window &window, Value fill);

/// Whether the channels of neighbouring taps make one run, which is then padded to fours.
bool joinsTaps(relax::ConvOp conv);

/// `conv`, which has one group and its channels last, with these factors and `fill` in the margins.
Value convolveBytes(GraphBuilder &builder, FunctionAdder &adder, relax::ConvOp conv, Value image,
                    Value fill, Value weight);

} // namespace rx
