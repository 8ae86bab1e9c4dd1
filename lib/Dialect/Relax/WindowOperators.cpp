// Shape rules of the operators that slide a window: convolution and pooling.
#include "lib/Dialect/Relax/OperatorRules.h"

namespace rx::relax {

using sym::Expr;

static LogicalResult expectEntries(Derivation &derivation, StringRef name, ArrayRef<int64_t> values,
                                   size_t count, int64_t least) {
  if (values.size() != count)
    return derivation.error() << name << " needs " << count << " entries, not " << values.size();
  for (int64_t value : values)
    if (value < least || value > INT32_MAX)
      return derivation.error() << name << " must be from " << least << " to " << INT32_MAX
                                << ", not " << value;
  return success();
}

static LogicalResult expectAttributes(Derivation &derivation, const Window &window) {
  size_t count = window.strides.size();
  if (count == 0)
    return derivation.error() << "needs at least one spatial axis";
  return success(succeeded(expectEntries(derivation, "strides", window.strides, count, 1)) &&
                 succeeded(expectEntries(derivation, "padding", window.padding, 2 * count, 0)) &&
                 succeeded(expectEntries(derivation, "dilation", window.dilation, count, 1)));
}

static LogicalResult expectRank(Derivation &derivation, const Window &window, Value tensor,
                                StringRef what) {
  size_t rank = window.strides.size() + 2;
  if (!tensorType(tensor).hasRank() || dimsOf(tensor).size() == rank)
    return success();
  return derivation.error() << what << " must have " << rank << " axes, but has the shape "
                            << sym::toString(dimsOf(tensor));
}

/// The input's shape, with the number of windows in place of each spatial size.
static FailureOr<sym::Dims> countWindows(Derivation &derivation, const Window &window,
                                         ArrayRef<Expr> sizes) {
  sym::Dims dims = window.paddedShape(dimsOf(derivation.op->getOperand(0)));
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    Expr &size = dims[window.firstSpatialAxis() + axis];
    Expr span = (sizes[axis] - 1) * window.dilation[axis] + 1;
    auto isEmpty = [](sym::Message &message) { message << "the window must not be empty"; };
    auto isLarge = [&](sym::Message &message) {
      message << "the window spans " << span << " elements, but the padded axis has " << size;
    };
    if (failed(derivation.expect(Expr::constant(size.getContext(), 1), sym::Relation::AtMost,
                                 sizes[axis], isEmpty)) ||
        failed(derivation.expect(span, sym::Relation::AtMost, size, isLarge)))
      return failure();
    size = sym::floorDiv(size - span, window.strides[axis]) + 1;
  }
  return dims;
}

sym::Dims Window::paddedShape(ArrayRef<Expr> shape) const {
  sym::Dims dims(shape);
  for (size_t axis = 0; axis < strides.size(); ++axis)
    dims[firstSpatialAxis() + axis] =
        shape[firstSpatialAxis() + axis] + (padding[axis] + padding[axis + strides.size()]);
  return dims;
}

LogicalResult ConvOp::deriveTypes(Derivation &derivation) {
  Window window = windowOf(*this);
  int64_t groups = getGroupsAttr().getInt();
  if (failed(expectDType(derivation, getOperands(), DTypes::Number)) ||
      failed(expectAttributes(derivation, window)) ||
      failed(expectEntries(derivation, "groups", groups, 1, 1)) ||
      failed(expectRank(derivation, window, getX(), "the input")) ||
      failed(expectRank(derivation, window, getWeight(), "the weight")))
    return failure();
  Type dtype = getOutDtype().value_or(getX().getType().getElementType());
  if (dtype.isInteger(1))
    return derivation.error() << "out_dtype cannot be bool";
  if (!allRanked(getOperands()))
    return derivation.addTensor(std::nullopt, dtype);

  ArrayRef<Expr> weight = dimsOf(getWeight());
  Expr channels = dimsOf(getX())[window.channelAxis()];
  auto otherInputs = [&](sym::Message &message) {
    message << "the input has " << channels << " channels, but the weight " << weight << " takes "
            << weight[1] * groups;
  };
  auto unevenOutputs = [&](sym::Message &message) {
    message << "cannot divide " << weight[0] << " output channels among " << groups << " groups";
  };
  if (failed(derivation.expect(channels, sym::Relation::Equal, weight[1] * groups, otherInputs,
                               getWeight())) ||
      failed(derivation.expect(sym::floorDiv(weight[0], groups) * groups, sym::Relation::Equal,
                               weight[0], unevenOutputs, getWeight())))
    return failure();
  FailureOr<sym::Dims> dims = countWindows(derivation, window, weight.drop_front(2));
  if (failed(dims))
    return failure();
  (*dims)[window.channelAxis()] = weight[0];
  return derivation.addTensor(*dims, dtype);
}

LogicalResult derivePool(Derivation &derivation, const Window &window, ArrayRef<int64_t> size) {
  Value x = derivation.op->getOperand(0);
  if (failed(expectDType(derivation, x, DTypes::Number)) ||
      failed(expectAttributes(derivation, window)) ||
      failed(expectEntries(derivation, "size", size, window.strides.size(), 1)) ||
      failed(expectRank(derivation, window, x, "the input")))
    return failure();
  if (!tensorType(x).hasRank())
    return derivation.addTensor(std::nullopt, tensorType(x).getElementType());
  sym::Dims sizes(
      llvm::map_range(size, [&](int64_t n) { return Expr::constant(x.getContext(), n); }));
  FailureOr<sym::Dims> dims = countWindows(derivation, window, sizes);
  return failed(dims) ? failure() : derivation.addTensor(*dims, tensorType(x).getElementType());
}

} // namespace rx::relax
