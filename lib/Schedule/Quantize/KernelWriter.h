// Writing the kernels that quantise, pack and multiply.
#pragma once

#include "lib/Rewrite/KernelDraft.h"
#include "lib/Schedule/Loops/LoopBuilder.h"

namespace rx::schedule {

/// Where new kernels are called.
struct CallSite {
  relax::CallTIROp call(KernelDraft &draft, StringRef stem) const;

  OpBuilder &builder;
  FunctionAdder &adder;
  Location location;
  /// Of the results.
  relax::VDeviceAttr device;
};

class KernelWriter : public LoopBuilder {
public:
  explicit KernelWriter(KernelDraft &draft)
      : LoopBuilder(draft.getKernel().front().getTerminator()), draft(draft) {}

  /// Starts a block at the end of the kernel, and returns its axes.
  Values enter(ArrayRef<sym::Expr> domain);
  Values reduce(ArrayRef<int64_t> extents, ValueRange inits,
                function_ref<Values(ValueRange, ValueRange)> body);
  Value read(Value tensor, ValueRange indices);
  Value output(ArrayRef<sym::Expr> shape, Type element, const CallSite &site);
  void store(Value value, Value buffer, ValueRange indices);
  /// Copies the ops that compute a value in `source`, down to those that are `given`.
  Value copy(KernelDraft &source, Value value, IRMapping given);

  sym::Dims dims(ArrayRef<int64_t> sizes);
  /// Of an index that may pass the end of an axis only if that is no `multiple` of something.
  Value clampIndex(Value index, int64_t size, int64_t multiple);

  Value word(int64_t value) { return integer(getI32Type(), static_cast<int32_t>(value)); }
  Value real(double value) {
    return create<arith::ConstantOp>(getF32FloatAttr(static_cast<float>(value)));
  }
  Value times(Value x, Value y) { return createOrFold<arith::MulFOp>(x, y); }
  Value over(Value x, Value y) { return createOrFold<arith::DivFOp>(x, y); }
  Value toFloat(Value integer) { return create<arith::SIToFPOp>(getF32Type(), integer); }
  Value bitsOf(Value real) { return create<arith::BitcastOp>(getI32Type(), real); }
  Value fromBits(Value bits) { return create<arith::BitcastOp>(getF32Type(), bits); }
  /// The bits of `|x|`. They are in the order of the magnitudes, with NaN above infinity, and their
  /// maximum takes one instruction.
  Value magnitudeOf(Value x) { return both(bitsOf(x), word(INT32_MAX)); }
  /// The nearest integer, for `|x|` below 2^22. Anything for others.
  Value round(Value x);

  KernelDraft &draft;
};

} // namespace rx::schedule
