// Kernels that sum products of unsigned with signed bytes, in 32 bits.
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

/// `conv`, which has one group and its channels last, over an image that is padded already.
Value convolveBytes(GraphBuilder &builder, FunctionAdder &adder, relax::ConvOp conv, Value padded,
                    Value weight);

} // namespace rx
