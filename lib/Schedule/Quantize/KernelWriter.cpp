#include "lib/Schedule/Quantize/KernelWriter.h"

#include "lib/Analysis/Slice.h"
#include "lib/Rewrite/CommonSubexpressions.h"
#include "lib/Rewrite/DeadCode.h"

namespace rx::schedule {

relax::CallTIROp CallSite::call(KernelDraft &draft, StringRef stem) const {
  mergeCommonSubexpressions(draft.getKernel());
  eraseDeadOps(draft.getKernel());
  draft.dropUnreadInputs();
  return draft.finish(builder, location, adder, stem);
}

Values KernelWriter::enter(ArrayRef<sym::Expr> domain) {
  setInsertionPoint(draft.getKernel().front().getTerminator());
  auto block = create<tir::BlockOp>(domain);
  setInsertionPointToStart(block.getBody());
  return Values(block.getAxes());
}

Values KernelWriter::reduce(ArrayRef<int64_t> extents, ValueRange inits,
                            function_ref<Values(ValueRange, ValueRange)> body) {
  auto loop = create<tir::ReduceOp>(dims(extents), inits);
  InsertionGuard guard(*this);
  setInsertionPointToStart(loop.getBody());
  create<tir::YieldOp>(body(loop.getAxes(), loop.getCarried()));
  return loop.getResults();
}

Value KernelWriter::read(Value tensor, ValueRange indices) {
  return create<tir::LoadOp>(draft.input(tensor), indices);
}

Value KernelWriter::output(ArrayRef<sym::Expr> shape, Type element, const CallSite &site) {
  return draft.output(relax::TensorType::get(shape, element, site.device));
}

void KernelWriter::store(Value value, Value buffer, ValueRange indices) {
  create<tir::StoreOp>(value, buffer, indices);
}

Value KernelWriter::copy(KernelDraft &source, Value value, IRMapping given) {
  auto ends = llvm::to_vector(llvm::make_first_range(given.getValueMap()));
  Slice slice = Slice::of(value, source.getKernel(), ends);
  for (Value input : slice.inputs)
    if (Value operand = source.operandOf(input))
      given.map(input, draft.input(operand));
  return slice.clone(*this, given);
}

sym::Dims KernelWriter::dims(ArrayRef<int64_t> sizes) {
  return sym::Dims(llvm::map_range(sizes, [&](int64_t size) { return expr(size); }));
}

Value KernelWriter::clampIndex(Value at, int64_t size, int64_t multiple) {
  return size % multiple ? min(at, index(size - 1)) : at;
}

Value KernelWriter::round(Value x) {
  // From here to twice as much, the floats are the integers.
  constexpr float middle = 0x1.8p23;
  return sub(bitsOf(addNumbers(x, real(middle))), word(llvm::bit_cast<int32_t>(middle)));
}

} // namespace rx::schedule
