#include "lib/Optimize/Layout/Layout.h"

#include "lib/Optimize/Layout/Interface.cpp.inc"

namespace rx {

using namespace relax;

namespace {

struct FollowLayout : OpInterfaceRewritePattern<FollowsLayout> {
  explicit FollowLayout(LayoutRewriter &layout)
      : OpInterfaceRewritePattern(layout.getContext(), /*benefit=*/0), layout(layout) {}

  LogicalResult matchAndRewrite(FollowsLayout op, PatternRewriter &rewriter) const override {
    auto leader = llvm::find_if(op->getOperands(), [&](Value x) { return layout.movedAxisOf(x); });
    if (leader == op->operand_end())
      return rewriter.notifyMatchFailure(op, "no operand is in the layout");
    LayoutBuilder b(rewriter, layout, op, *layout.movedAxisOf(*leader), rankOf(*leader));
    if (!hasKnownShapes(op) || op->getNumResults() != 1)
      return b.refuse("it needs known shapes and one result");
    FailureOr<Value> result = op.buildInLayout(b);
    if (succeeded(result))
      replaceResult(rewriter, op, *result);
    return result;
  }

  LayoutRewriter &layout;
};

SmallVector<int64_t> movingAxes(int64_t rank, int64_t axis) {
  return withAxisLast<int64_t>(llvm::to_vector(llvm::seq(rank)), axis);
}

SmallVector<int64_t> restoringAxes(int64_t rank, int64_t axis) {
  SmallVector<int64_t> axes = llvm::to_vector<6>(llvm::seq(rank));
  std::rotate(axes.begin() + axis, axes.end() - 1, axes.end());
  return axes;
}

} // namespace

bool restoresAxis(PermuteDimsOp permute, int64_t axis) {
  return permute && hasKnownShapes(permute) && axis < rankOf(permute) - 1 &&
         axesOf(permute) == restoringAxes(rankOf(permute), axis);
}

void LayoutRewriter::addRules(RewritePatternSet &patterns) { patterns.add<FollowLayout>(*this); }

std::optional<int64_t> LayoutRewriter::movedAxisOf(Value value) const {
  auto found = restores.find(yieldedFor(value).getDefiningOp());
  return found == restores.end() ? std::nullopt : std::optional(found->second);
}

bool LayoutRewriter::beginFunction(FuncOp function) {
  restores.clear(), leading.clear();
  SmallVector<Operation *> pending;
  function.walk([&](Operation *op) {
    if (isSource(op))
      pending.push_back(op);
  });
  bool hasSources = !pending.empty();
  while (!pending.empty())
    for (Value operand : pending.pop_back_val()->getOperands())
      if (Operation *producer = yieldedFor(operand).getDefiningOp();
          producer && leading.insert(producer).second && isa<FollowsLayout>(producer))
        pending.push_back(producer);
  return hasSources;
}

void LayoutRewriter::notifyOperationErased(Operation *op) {
  GraphRewriter::notifyOperationErased(op);
  restores.erase(op);
}

int64_t LayoutBuilder::place(int64_t axis) const {
  axis = normalizeAxis(axis, rank);
  return axis == movedAxis ? rank - 1 : axis - (axis > movedAxis);
}

DenseI64ArrayAttr LayoutBuilder::places(ArrayRef<int64_t> axes) {
  return getDenseI64ArrayAttr(llvm::map_to_vector(axes, [&](int64_t axis) { return place(axis); }));
}

Value LayoutBuilder::move(Value x) {
  if (rankOf(x) == rank && restoresAxis(producerOf<PermuteDimsOp>(x), movedAxis))
    return permute(x, movingAxes(rank, movedAxis));
  sym::Dims shape(dimsOf(x));
  auto isOne = [](sym::Expr size) { return size.isConstant(1); };
  if (llvm::all_of(shape, isOne))
    return x;
  shape.insert(shape.begin(), rank - shape.size(), size(1));
  if (isOne(shape[movedAxis]) || llvm::all_of(llvm::drop_begin(shape, movedAxis + 1), isOne))
    return reshape(x, withAxisLast<sym::Expr>(shape, movedAxis));
  return permute(rankOf(x) == rank ? x : reshape(x, shape), movingAxes(rank, movedAxis));
}

Value LayoutBuilder::rebuild(ValueRange operands, ArrayRef<NamedAttribute> changes) {
  NamedAttrList attributes(op->getAttrDictionary());
  for (NamedAttribute change : changes)
    attributes.set(change.getName(), change.getValue());
  return derived(op->getName().getStringRef(), operands, attributes);
}

Value LayoutBuilder::restore(Value x, int64_t axis) {
  if (axis == rankOf(x) - 1)
    return x;
  auto permute = create<PermuteDimsOp>(op->getResult(0).getType(), x,
                                       getDenseI64ArrayAttr(restoringAxes(rankOf(x), axis)));
  layout.markRestoring(permute, axis);
  return permute;
}

LogicalResult LayoutBuilder::refuse(const Twine &why) {
  return layout.leadsToSource(op) ? miss(rewriter, op, layout.name, why)
                                  : rewriter.notifyMatchFailure(op, why);
}

LogicalResult LayoutBuilder::requireSourceAhead() {
  return layout.leadsToSource(op) ? success() : refuse("nothing after it gains from the layout");
}

} // namespace rx
