// Making and passing boxed values: the runtime's `RxObject`s.
#pragma once

#include "lib/CodeGen/LLVM/Matcher.h"

namespace rx::codegen {

Value boxScalar(Emitter &emitter, TypedAttr value);
Value boxWord(Emitter &emitter, Value word);
Value boxTuple(Emitter &emitter, ValueRange items);
Value boxConstant(Emitter &emitter, relax::ConstantOp constant);
Value boxWeight(Emitter &emitter, relax::WeightOp weight);
Value allocateArray(Emitter &emitter, sym::ArrayType type, bool zeroed);
/// Brings the elements of a value to the host, in a library where they may be on a device.
Value onHost(Emitter &emitter, Value box, bool written = false);

/// The boxed arguments of an `RxFunction`.
Values loadArguments(Emitter &emitter, FunctionOpInterface function);
/// Fails if a written buffer overlaps another argument.
void checkOverlaps(Emitter &emitter, FunctionOpInterface function, ValueRange boxes);
/// Calls a Relax function, or fetches its result if it ran at load time.
Value callGraph(Emitter &emitter, Operation *function, Value arguments);
/// Calls a kernel on borrowed boxes. `operands` gives their types and roots, unless it is empty:
/// then they come from outside, and nothing is known of them.
void callKernel(Emitter &emitter, tir::PrimFuncOp kernel, ValueRange boxes, ValueRange operands);

} // namespace rx::codegen
