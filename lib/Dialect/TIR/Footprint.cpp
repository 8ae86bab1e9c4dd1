#include "lib/Dialect/TIR/Footprint.h"

namespace rx::tir {

using sym::Expr;

static Expr viewOffset(Value buffer, IndexAnalysis &indices) {
  Expr offset = Expr::constant(buffer.getContext(), 0);
  while (auto view = buffer.getDefiningOp<ViewOp>()) {
    if (view.getOffset())
      offset = offset + indices.toExpr(view.getOffset());
    buffer = view.getSource();
  }
  return offset;
}

SmallVector<Footprint> collectFootprints(Value root, IndexAnalysis &indices,
                                         function_ref<bool(CallOp, unsigned)> isCoveredBy) {
  MLIRContext *context = root.getContext();
  Expr zero = Expr::constant(context, 0), one = Expr::constant(context, 1);
  auto shapeOf = [](Value buffer) { return cast<BufferType>(buffer.getType()).getShape(); };
  SmallVector<Footprint> footprints;

  auto addElement = [&](auto access, Type type, bool writes) {
    Value buffer = access.getBuffer();
    if (rootBuffer(buffer) != root)
      return;
    if (isa<VectorType>(type)) {
      Expr unknown = Expr::unknown(context);
      footprints.push_back({access, writes, false, std::nullopt, {unknown, unknown}});
      return;
    }
    sym::Dims position = indices.toExprs(access.getIndices());
    Expr offset = viewOffset(buffer, indices) + flatOffset(context, position, shapeOf(buffer));
    footprints.push_back({access, writes, true, std::nullopt, {offset, one}});
    if (buffer == root)
      footprints.back().byAxes =
          Box(llvm::map_range(position, [&](Expr i) { return Span{i, one}; }));
  };

  auto addArguments = [&](CallOp call) {
    for (auto [position, buffer] : llvm::enumerate(call.getArgs())) {
      if (rootBuffer(buffer) != root)
        continue;
      Footprint whole{call,
                      false,
                      true,
                      std::nullopt,
                      {viewOffset(buffer, indices), sym::product(context, shapeOf(buffer))}};
      if (buffer == root)
        whole.byAxes = Box(llvm::map_range(shapeOf(root), [&](Expr n) { return Span{zero, n}; }));
      Access mode = accessAt(call.getAccess(), position);
      if (mode != Access::Out)
        footprints.push_back(whole);
      if (mode == Access::Read)
        continue;
      whole.writes = true;
      whole.exact = mode == Access::Out && (!isCoveredBy || isCoveredBy(call, position));
      footprints.push_back(whole);
    }
  };

  root.getParentRegion()->walk([&](Operation *op) {
    if (auto load = dyn_cast<LoadOp>(op))
      addElement(load, load.getType(), false);
    else if (auto store = dyn_cast<StoreOp>(op))
      addElement(store, store.getValue().getType(), true);
    else if (auto call = dyn_cast<CallOp>(op))
      addArguments(call);
  });
  return footprints;
}

/// Extends `span` along an axis whose step is the span's length, as the digits of a number do.
static bool absorb(Span &span, const LoopAxis &axis, const sym::Prover &prover) {
  std::optional<sym::Linear> linear = sym::asLinear(span.start, axis.index);
  if (!linear)
    return false;
  if (prover.equal(linear->coefficient, span.length) == sym::Truth::Yes)
    span.start = linear->rest;
  else if (prover.equal(-linear->coefficient, span.length) == sym::Truth::Yes)
    span.start = linear->rest + linear->coefficient * (axis.extent - 1);
  else
    return false;
  span.length = span.length * axis.extent;
  return true;
}

std::optional<Box> sweep(Box box, ArrayRef<LoopAxis> axes, const sym::Prover &prover) {
  SmallVector<LoopAxis> pending(axes);
  auto trySweep = [&](const LoopAxis &axis) {
    auto moves = [&](Span span) { return sym::contains(span.start, axis.index); };
    if (llvm::any_of(axes, [&](auto &other) { return sym::contains(other.extent, axis.index); }))
      return false;
    if (llvm::none_of(box, moves))
      return prover.provesNonNegative(axis.extent - 1);
    // Two negative extents would multiply to a positive length.
    return llvm::count_if(box, moves) == 1 && prover.provesNonNegative(axis.extent) &&
           absorb(*llvm::find_if(box, moves), axis, prover);
  };
  for (size_t before = SIZE_MAX; pending.size() < before;) {
    before = pending.size();
    llvm::erase_if(pending, trySweep);
  }
  return pending.empty() ? std::optional(box) : std::nullopt;
}

bool covers(SmallVector<Box> boxes, const Box &target, const sym::Prover &prover) {
  auto atMost = [&](Expr a, Expr b) { return prover.provesNonNegative(b - a); };
  auto contains = [&](Span outer, Span inner) {
    return atMost(outer.start, inner.start) && atMost(inner.end(), outer.end());
  };
  // Boxes that span the target on all axes but one may still tile it along that one.
  SmallVector<SmallVector<Span>> slabs(target.size());
  for (const Box &box : boxes) {
    SmallVector<size_t> shortAxes;
    for (size_t axis = 0; axis < target.size(); ++axis)
      if (!contains(box[axis], target[axis]))
        shortAxes.push_back(axis);
    if (shortAxes.empty())
      return true;
    if (shortAxes.size() == 1)
      slabs[shortAxes[0]].push_back(box[shortAxes[0]]);
  }
  for (auto [spans, wanted] : llvm::zip(slabs, target)) {
    Expr reached = wanted.start;
    for (size_t before = SIZE_MAX; spans.size() < before;) {
      before = spans.size();
      llvm::erase_if(spans, [&](Span span) {
        if (!atMost(span.start, reached) || !atMost(reached, span.end()))
          return false;
        reached = span.end();
        return true;
      });
    }
    if (reached != wanted.start && atMost(wanted.end(), reached))
      return true;
  }
  return false;
}

} // namespace rx::tir
