// The layout rule of each op.
#include "lib/Optimize/Layout/Layout.h"
#include "lib/Optimize/Passes.h"

namespace rx {
namespace {

using namespace relax;
using Built = FailureOr<Value>;

SmallVector<Value> moveAll(LayoutBuilder &b, Operation *op) {
  return llvm::map_to_vector(op->getOperands(), [&](Value operand) { return b.move(operand); });
}

NamedAttribute placedAxis(LayoutBuilder &b, IntegerAttr axis) {
  return b.getNamedAttr("axis", b.getI64IntegerAttr(b.place(axis.getInt())));
}

Built elementwise(LayoutBuilder &b, Operation *op) {
  if (rankOf(op->getResult(0)) != b.rank)
    return b.refuse("its operand is broadcast to more axes");
  return b.restore(b.rebuild(moveAll(b, op)));
}

Built pool(LayoutBuilder &b, Operation *op) {
  if (op->hasAttr("channels_last") || b.movedAxis != 1)
    return b.refuse("the moved axis is not that of its channels");
  return b.restore(b.rebuild(moveAll(b, op), b.getNamedAttr("channels_last", b.getUnitAttr())));
}

Built reduction(LayoutBuilder &b, Operation *op) {
  auto axes = op->getAttrOfType<DenseI64ArrayAttr>("axis");
  if (!axes)
    return b.rebuild(moveAll(b, op));
  auto build = [&] { return b.rebuild(moveAll(b, op), b.getNamedAttr("axis", b.places(axes))); };
  if (op->hasAttr("keepdims"))
    return b.restore(build());
  llvm::BitVector reduced = axisMask(axes.asArrayRef(), b.rank);
  if (reduced[b.movedAxis] || reduced.find_first_unset_in(b.movedAxis + 1, b.rank) < 0)
    return build();
  if (failed(b.requireSourceAhead()))
    return failure();
  reduced.resize(b.movedAxis);
  return b.restore(build(), b.movedAxis - reduced.count());
}

Built alongAxis(LayoutBuilder &b, Operation *op) {
  if (failed(b.requireSourceAhead()))
    return failure();
  return b.restore(
      b.rebuild(moveAll(b, op), placedAxis(b, op->getAttrOfType<IntegerAttr>("axis"))));
}

Built concat(LayoutBuilder &b, ConcatOp op) {
  return b.restore(b.rebuild(moveAll(b, op), placedAxis(b, op.getAxisAttr())));
}

Built slice(LayoutBuilder &b, StridedSliceOp op) {
  return b.restore(b.rebuild({b.move(op.getX()), op.getBegin(), op.getEnd()},
                             b.getNamedAttr("axes", b.places(op.getAxes()))));
}

Built permute(LayoutBuilder &b, PermuteDimsOp op) { return b.permute(op.getX(), axesOf(op)); }

Built take(LayoutBuilder &b, TakeOp op) {
  if (!b.layout.movedAxisOf(op.getX()))
    return b.refuse("only its indices are in the layout");
  int64_t axis = normalizeAxis(op.getAxisAttr().getInt(), b.rank), added = rankOf(op.getIndices());
  if (axis == b.movedAxis && added != 1)
    return b.refuse("it replaces the moved axis");
  if (failed(b.requireSourceAhead()))
    return failure();
  return b.restore(b.rebuild({b.move(op.getX()), op.getIndices()}, placedAxis(b, op.getAxisAttr())),
                   b.movedAxis + (axis < b.movedAxis ? added - 1 : 0));
}

Built broadcast(LayoutBuilder &b, BroadcastToOp op) {
  if (rankOf(op) != b.rank)
    return b.refuse("it adds axes");
  if (failed(b.requireSourceAhead()))
    return failure();
  Value x = b.move(op.getX());
  return b.restore(b.rebuild({x, b.create<ShapeOp>(withAxisLast(dimsOf(op), b.movedAxis))}));
}

/// Any op that only regroups the axes after the moved one, as between an image and a sequence.
Built regrouping(LayoutBuilder &b, Operation *op) {
  ArrayRef<sym::Expr> from = dimsOf(op->getOperand(0)), to = dimsOf(op->getResult(0));
  size_t kept = b.movedAxis + 1;
  if (to.size() <= kept || from.take_front(kept) != to.take_front(kept))
    return b.refuse("it regroups the moved axis, or one before it");
  if (!isa<ReshapeOp>(op) && failed(b.requireSourceAhead()))
    return failure();
  return b.restore(b.reshape(b.move(op->getOperand(0)), withAxisLast(to, b.movedAxis)));
}

template <auto rule, typename Op>
struct Rule : FollowsLayout::ExternalModel<Rule<rule, Op>, Op> {
  Built buildInLayout(Operation *op, LayoutBuilder &b) const { return rule(b, cast<Op>(op)); }
};

template <auto rule, typename... Ops>
void attach(MLIRContext &context) {
  (Ops::template attachInterface<Rule<rule, Ops>>(context), ...);
}

template <typename... Ops>
void attachToElementwise(MLIRContext &context) {
  auto attachIfElementwise = [&](auto op) {
    if constexpr (decltype(op)::template hasTrait<Elementwise>())
      attach<elementwise, decltype(op)>(context);
  };
  (attachIfElementwise(Ops()), ...);
}

} // namespace

void registerLayoutRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, RelaxDialect *) {
    attachToElementwise<
#define GET_OP_LIST
#include "dialect/Relax/Operators.cpp.inc"
        >(*context);
    attach<pool, MaxPoolOp, SumPoolOp>(*context);
    attach<reduction, SumOp, ProdOp, MeanOp, MaxOp, MinOp>(*context);
    attach<alongAxis, SoftmaxOp, LogSoftmaxOp>(*context);
    attach<regrouping, ReshapeOp, ExpandDimsOp, SqueezeOp>(*context);
    attach<concat, ConcatOp>(*context);
    attach<slice, StridedSliceOp>(*context);
    attach<permute, PermuteDimsOp>(*context);
    attach<take, TakeOp>(*context);
    attach<broadcast, BroadcastToOp>(*context);
    attach<buildKernelInLayout, CallTIROp>(*context);
  });
}

} // namespace rx
