#include "lib/Rewrite/InlineCall.h"

namespace rx {

using namespace relax;

bool canInline(CallTIROp call, SymbolTableCollection &symbols) {
  sym::Requirements unused(call.getLoc());
  FailureOr<KernelCall> match = matchKernelCall(call, symbols, unused);
  auto isExpressible = [](const KernelCall::Slot &slot) {
    Type given = slot.operand ? slot.operand.getType() : slot.parameter.type;
    return isFullyKnown(given) &&
           (isa<sym::DimType>(given) || !isa<sym::DimType>(slot.parameter.type));
  };
  return succeeded(match) && llvm::all_of(match->slots, isExpressible) && call.getNumResults() &&
         llvm::all_of(call.getResultTypes(), isFullyKnown);
}

LogicalResult inlineCall(KernelDraft &draft, CallTIROp op, bool outputs, IRMapping &buffers,
                         SymbolTableCollection &symbols) {
  sym::Requirements unused(op.getLoc());
  FailureOr<KernelCall> call = matchKernelCall(op, symbols, unused);
  if (failed(call))
    return failure();
  OwningOpRef<tir::PrimFuncOp> copy = call->kernel.clone();
  sym::substitute(*copy, call->symbols);

  IRMapping mapping;
  for (auto [parameter, slot] : llvm::zip(copy->getArguments(), call->slots)) {
    if (slot.result >= 0) {
      Value result = op.getResult(slot.result);
      buffers.map(result,
                  outputs ? draft.output(tensorType(result))
                          : draft.create<tir::AllocOp>(cast<tir::BufferType>(parameter.getType())));
      mapping.map(parameter, buffers.lookup(result));
    } else if (auto dim = dyn_cast<sym::DimType>(slot.operand.getType())) {
      Value value = draft.create<tir::DimOp>(dim.getExpr());
      mapping.map(parameter, draft.create<arith::IndexCastOp>(draft.getI64Type(), value));
    } else if (!parameter.use_empty()) {
      Value inside = buffers.lookupOrNull(slot.operand);
      mapping.map(parameter, inside ? inside : draft.input(slot.operand));
    }
  }
  for (Operation &inner : copy->getBody().front().without_terminator())
    draft.clone(inner, mapping);
  return success();
}

void appendReshape(KernelDraft &draft, Value input, Value output) {
  ArrayRef<sym::Expr> from = cast<tir::BufferType>(input.getType()).getShape(),
                      to = cast<tir::BufferType>(output.getType()).getShape();
  auto block = draft.create<tir::BlockOp>(to);
  OpBuilder::InsertionGuard guard(draft);
  draft.setInsertionPointToStart(block.getBody());
  auto constant = [&](int64_t value) -> Value {
    return draft.create<arith::ConstantIndexOp>(value);
  };

  // Runs of axes with equal products map to each other, which keeps the divisions few.
  SmallVector<Value> indices(from.size());
  Value flat = constant(0);
  size_t next = to.size();
  int64_t held = 1;
  for (size_t axis = from.size(); axis-- > 0;) {
    int64_t size = from[axis].getValue();
    for (; held % size; held *= to[next].getValue()) {
      Value outer = draft.createOrFold<arith::MulIOp>(block.getAxes()[--next], constant(held));
      flat = draft.createOrFold<arith::AddIOp>(outer, flat);
    }
    held /= size;
    Value rest =
        held == 1 ? constant(0) : draft.createOrFold<arith::FloorDivSIOp>(flat, constant(size));
    indices[axis] = draft.createOrFold<arith::SubIOp>(
        flat, draft.createOrFold<arith::MulIOp>(rest, constant(size)));
    flat = rest;
  }
  draft.create<tir::StoreOp>(draft.create<tir::LoadOp>(input, indices), output, block.getAxes());
}

} // namespace rx
