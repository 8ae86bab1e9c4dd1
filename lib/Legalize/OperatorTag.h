// A legalised kernel says which operator it came from, so that it can be optimised as that.
//
//   relax.operator = ["relax.add", {attributes}, 0, dense<1.0> : tensor<f32>]
//
// An operand is the position of a parameter, a constant that the kernel holds, or the type of a
// shape. The tag is a hint: nothing keeps it true.
#pragma once

#include "lib/Analysis/StructuralEqual.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace rx {

/// `call` calls `kernel` in place of `op`. An operand that a tag cannot describe leaves it
/// untagged.
void tagWithOperator(tir::PrimFuncOp kernel, Operation *op, relax::CallTIROp call);

/// The operator in the tag of `kernel`, on `args` and unverified. Null if the tag is malformed.
/// `symbols` are the kernel's in terms of the caller's.
Operation *buildTaggedOperator(ImplicitLocOpBuilder &builder, tir::PrimFuncOp kernel,
                               ValueRange args, relax::TensorType result,
                               const sym::Substitution &symbols = {});

} // namespace rx
