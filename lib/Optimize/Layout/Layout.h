// Propagating a layout: one axis of a tensor, such as the channels, is moved to the end.
//
// A source is an op that is faster that way. It is rebuilt between two permutations:
//
//   conv(%x)                        ->  restore(conv(move(%x)))
//
// Each later op with a restored operand is asked for its rule, which sinks the permutation:
//
//   relu(restore(%y))               ->  restore(relu(%y))
//
// It cancels at the next source. Ops go in order, and the first restored operand sets the layout.
#pragma once

#include "lib/Optimize/GraphRewriter.h"

namespace rx {
class LayoutBuilder;
}

#include "lib/Optimize/Layout/Interface.h.inc"

namespace rx {

/// The state of one propagation. A subclass names the sources, and has a pattern for them.
class LayoutRewriter : public GraphRewriter {
public:
  /// `name` is the layout's, for `explain`.
  LayoutRewriter(ModuleOp module, StringRef name) : GraphRewriter(module), name(name) {}

  template <typename... Patterns>
  void propagate() {
    RewritePatternSet patterns(getContext());
    patterns.add<Patterns...>(*this);
    addRules(patterns);
    apply(std::move(patterns), Order::Forward);
  }

  /// If `value` is restored from the layout, the axis that is last there.
  std::optional<int64_t> movedAxisOf(Value value) const;
  void markRestoring(relax::PermuteDimsOp permute, int64_t axis) { restores[permute] = axis; }
  /// Whether a source uses the result of `op`, through ops that have rules.
  bool leadsToSource(Operation *op) const { return leading.contains(op); }

  const StringRef name;

protected:
  virtual bool isSource(Operation *op) = 0;
  bool beginFunction(relax::FuncOp function) override;
  void notifyOperationErased(Operation *op) override;

private:
  void addRules(RewritePatternSet &patterns);

  DenseMap<Operation *, int64_t> restores;
  DenseSet<Operation *> leading;
};

/// What a rule builds with. Axes are those of the op as it was, unless a function says otherwise.
class LayoutBuilder : public GraphBuilder {
public:
  LayoutBuilder(PatternRewriter &rewriter, LayoutRewriter &layout, Operation *op, int64_t movedAxis,
                int64_t rank)
      : GraphBuilder(rewriter, op, layout.symbols), layout(layout), movedAxis(movedAxis),
        rank(rank), rewriter(rewriter), op(op) {}

  /// Where an axis is in the layout.
  int64_t place(int64_t axis) const;
  DenseI64ArrayAttr places(ArrayRef<int64_t> axes);
  /// `x`, which is broadcast to `rank` axes, in the layout.
  Value move(Value x);
  /// The op with other operands, and with some other attributes.
  Value rebuild(ValueRange operands, ArrayRef<NamedAttribute> changes = {});
  /// Puts the last axis of `x` back at `axis`.
  Value restore(Value x, int64_t axis);
  Value restore(Value x) { return restore(x, movedAxis); }

  LogicalResult refuse(const Twine &why);
  /// For an op that is no faster in the layout: refuses unless that spares two permutations.
  LogicalResult requireSourceAhead();

  LayoutRewriter &layout;
  const int64_t movedAxis, rank;

private:
  PatternRewriter &rewriter;
  Operation *op;
};

template <typename T>
SmallVector<T> withAxisLast(ArrayRef<T> items, int64_t axis) {
  SmallVector<T> moved(items);
  std::rotate(moved.begin() + axis, moved.begin() + axis + 1, moved.end());
  return moved;
}

/// Whether `permute` takes the last axis to `axis`, and leaves the others in order.
bool restoresAxis(relax::PermuteDimsOp permute, int64_t axis);

/// The rule of `call_tir`.
FailureOr<Value> buildKernelInLayout(LayoutBuilder &builder, relax::CallTIROp call);

} // namespace rx
