#include "lib/Schedule/Quantize/Formula.h"

#include "lib/Analysis/Stages.h"
#include "lib/Rewrite/InlineCall.h"
#include "lib/Transforms/StageFusion.h"

namespace rx::schedule {

using namespace relax;

/// A decoding has a handful of steps. What takes more is read where it is stored.
constexpr size_t mostSteps = 48;

Value Formula::emit(KernelWriter &writer, Value value, Value atColumn, Value atStep,
                    IRMapping given) const {
  given.map(column, atColumn), given.map(step, atStep);
  return writer.copy(draft, value, std::move(given));
}

KernelWriter Formula::extend() const {
  KernelWriter writer(draft);
  writer.setInsertionPoint(step.getOwner()->getTerminator());
  return writer;
}

static bool namesNoSymbol(Operation *op) {
  sym::SymbolSet symbols;
  op->walk([&](Operation *inner) { sym::collectSymbols(inner, symbols); });
  return symbols.empty();
}

WeightTracer::WeightTracer(FuncOp function, SymbolTableCollection &symbols)
    : symbols(symbols),
      constness(function, symbols, [&symbols](Operation *op) { return canRunEarly(op, symbols); }) {
  function.walk([&](Operation *op) {
    if (!isa<CallTIROp, ReshapeOp>(op) ||
        !llvm::all_of(op->getOperands(), [&](Value operand) { return isConstant(operand); }) ||
        !isStep(op))
      return;
    size_t depth = 1;
    for (Value operand : op->getOperands())
      depth += depths.lookup(operand);
    if (depth <= mostSteps)
      depths[op->getResult(0)] = depth;
  });
}

bool WeightTracer::isStep(Operation *op) {
  if (op->getNumResults() != 1 || !isFullyKnown(op->getResult(0).getType()) || !namesNoSymbol(op) ||
      !isa<relax::TensorType>(op->getResult(0).getType()) ||
      countElements(op->getResultTypes()) == 0)
    return false;
  auto call = dyn_cast<CallTIROp>(op);
  if (!call)
    return isFullyKnown(op->getOperand(0).getType());
  auto kernel = symbols.lookupNearestSymbolFrom<tir::PrimFuncOp>(call, call.getCalleeAttr());
  return classifyKernel(kernel).value_or(StageKind::Reduction) <= StageKind::Elementwise &&
         canRunEarly(call, symbols) && canInline(call, symbols);
}

bool WeightTracer::isConstant(Value value) {
  return depths.contains(value) || constness.isConstant(value);
}

void WeightTracer::inlineProducers(KernelDraft &draft, Value value, IRMapping &buffers) {
  if (!depths.contains(value) || buffers.contains(value))
    return;
  Operation *op = value.getDefiningOp();
  for (Value operand : op->getOperands())
    inlineProducers(draft, operand, buffers);
  if (auto call = dyn_cast<CallTIROp>(op))
    return (void)inlineCall(draft, call, /*outputs=*/false, buffers, symbols);
  Value source = op->getOperand(0);
  buffers.map(value, draft.create<tir::AllocOp>(
                         tir::BufferType::get(dimsOf(value), tensorType(value).getElementType())));
  appendReshape(draft, buffers.contains(source) ? buffers.lookup(source) : draft.input(source),
                buffers.lookup(value));
}

std::optional<Formula> WeightTracer::describeTable(KernelDraft &draft, Value table) {
  IRMapping buffers;
  inlineProducers(draft, table, buffers);
  Value buffer = buffers.contains(table) ? buffers.lookup(table) : draft.input(table);
  // The sums of its rows give it the form of a factor.
  KernelWriter b(draft);
  Value sums = draft.output(relax::TensorType::get(dimsOf(table).front(), b.getF32Type()));
  Value row = b.enter(dimsOf(table).front()).front();
  Value total =
      b.reduce(dimsOf(table).back().getValue(), b.real(0), [&](ValueRange at, ValueRange sum) {
         Value element = b.create<tir::LoadOp>(buffer, Values{row, at.front()});
         if (!element.getType().isF32())
           element = b.create<arith::ExtFOp>(b.getF32Type(), element);
         return Values{b.addNumbers(sum.front(), element)};
       }).front();
  b.store(total, sums, row);
  inlineIntoReductions(draft.getKernel());
  auto reduce = total.getDefiningOp<tir::ReduceOp>();
  Operation *sum = reduce.getBody()->getTerminator()->getOperand(0).getDefiningOp();
  Formula formula{draft, sum->getOperand(1), cast<BlockArgument>(row), reduce.getAxes().front()};
  return readsOnlyWeights(draft, formula.sliceOf(formula.element)) ? std::optional(formula)
                                                                   : std::nullopt;
}

bool WeightTracer::readsOnlyWeights(KernelDraft &draft, const Slice &slice) {
  return llvm::all_of(slice.ops,
                      [](Operation *op) { return !isa<tir::AllocOp>(op) && namesNoSymbol(op); }) &&
         llvm::all_of(slice.inputs, [&](Value input) {
           Value operand = draft.operandOf(input);
           return operand ? constness.isConstant(operand) : input.getType().isIndex();
         });
}

} // namespace rx::schedule
