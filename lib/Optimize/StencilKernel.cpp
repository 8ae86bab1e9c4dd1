#include "lib/Optimize/StencilKernel.h"

#include "lib/Optimize/GraphBuilder.h"

namespace rx {

using namespace relax;

ValueRange StencilKernel::enter(ArrayRef<sym::Expr> domain) {
  auto block = create<tir::BlockOp>(domain);
  setInsertionPointToStart(block.getBody());
  return block.getAxes();
}

Value StencilKernel::real(double value) {
  return create<arith::ConstantOp>(getF32FloatAttr(static_cast<float>(value)));
}

Value StencilKernel::affine(Value x, int64_t factor, Value offset) {
  return createOrFold<arith::AddIOp>(createOrFold<arith::MulIOp>(x, index(factor)), offset);
}

Value StencilKernel::addProduct(Value sum, Value x, Value y) {
  Value product = createOrFold<arith::MulFOp>(x, y, arith::FastMathFlags::contract);
  return sum ? create<arith::AddFOp>(product, sum, arith::FastMathFlags::contract) : product;
}

StencilKernel::Tap StencilKernel::locate(Value image, ValueRange at, const Window &window,
                                         size_t axis, Value tap) {
  Value last = create<tir::DimOp>(cast<tir::BufferType>(image.getType()).getShape()[axis + 1] - 1);
  Value offset = affine(tap, window.dilation[axis], index(-window.padding[axis]));
  Value wanted = affine(at[axis + 1], window.strides[axis], offset);
  Value nearest = create<arith::MinSIOp>(create<arith::MaxSIOp>(wanted, index(0)), last);
  return {nearest, create<arith::CmpIOp>(arith::CmpIPredicate::eq, wanted, nearest)};
}

Value StencilKernel::readOrZero(Value image, ValueRange indices, Value isInside) {
  // A selection would branch.
  Value bits = create<arith::BitcastOp>(getI32Type(), create<tir::LoadOp>(image, indices));
  Value mask = create<arith::ExtSIOp>(getI32Type(), isInside);
  return create<arith::BitcastOp>(getF32Type(), create<arith::AndIOp>(bits, mask));
}

SmallVector<StencilKernel::Pixel> StencilKernel::locateSquare(Value image, ValueRange at,
                                                              const Window &window, int64_t side) {
  SmallVector<Tap> rows, columns;
  for (int64_t tap = 0; tap < side; ++tap) {
    rows.push_back(locate(image, at, window, 0, index(tap)));
    columns.push_back(locate(image, at, window, 1, index(tap)));
  }
  SmallVector<Pixel> pixels;
  for (Tap row : rows)
    for (Tap column : columns)
      pixels.push_back({{at.front(), row.nearest, column.nearest, at.back()},
                        create<arith::AndIOp>(row.isInside, column.isInside)});
  return pixels;
}

Value StencilKernel::foldWindow(Value image, ValueRange at, const Window &window,
                                ArrayRef<int64_t> taps, Value initial, Step step) {
  auto sizes = llvm::map_to_vector(
      taps.drop_back(), [&](int64_t count) { return sym::Expr::constant(getContext(), count); });
  if (sizes.empty())
    sizes.push_back(sym::Expr::constant(getContext(), 1));
  auto rows = create<tir::ReduceOp>(sizes, initial);
  InsertionGuard guard(*this);
  setInsertionPointToStart(rows.getBody());
  SmallVector<Value> indices(at);
  Value isInside = create<arith::ConstantIntOp>(1, 1), row = index(0), total = rows.getCarried()[0];
  size_t across = taps.size() - 1;
  for (size_t axis = 0; axis < across; ++axis) {
    Tap tap = locate(image, at, window, axis, rows.getAxes()[axis]);
    indices[axis + 1] = tap.nearest;
    isInside = createOrFold<arith::AndIOp>(tap.isInside, isInside);
    row = affine(row, taps[axis], rows.getAxes()[axis]);
  }
  auto branch = create<scf::IfOp>(total.getType(), isInside, /*withElseRegion=*/true);
  create<tir::YieldOp>(branch.getResult(0));
  setInsertionPointToStart(branch.elseBlock());
  create<scf::YieldOp>(total);
  setInsertionPointToStart(branch.thenBlock());
  for (int64_t column = 0; column < taps.back(); ++column) {
    Tap tap = locate(image, at, window, across, index(column));
    indices[across + 1] = tap.nearest;
    total = step(total, indices, tap.isInside, affine(row, taps.back(), index(column)));
  }
  create<scf::YieldOp>(total);
  return rows.getResult(0);
}

SmallVector<int64_t> tapsOf(ConvOp conv) {
  return llvm::map_to_vector(dimsOf(conv.getWeight()).drop_front(2),
                             [](sym::Expr n) { return n.getValue(); });
}

bool hasNarrowGroups(ConvOp conv) {
  ArrayRef<sym::Expr> weight = dimsOf(conv.getWeight());
  int64_t groups = conv.getGroupsAttr().getInt();
  auto isNarrow = [](sym::Expr size) {
    return llvm::is_contained({1, 2, 4}, size.getConstant().value_or(0));
  };
  return weight.size() > 2 && groups > 1 && isNarrow(weight[1]) &&
         isNarrow(sym::floorDiv(weight[0], groups));
}

static StringRef findObstacle(Operation *op, const Window &window, ArrayRef<int64_t> taps) {
  if (!window.channelsLast)
    return "its channels are first";
  if (!hasKnownShapes(op) || !dtypeOf(op->getOperand(0)).isF32() ||
      !dtypeOf(op->getResult(0)).isF32())
    return "it is not in float32, or its shapes are not known";
  // A window must fit in the padded image, so with such margins the image is never empty.
  bool hasSmallMargins = llvm::all_of(llvm::seq(taps.size()), [&](size_t axis) {
    return window.padding[axis] + window.padding[axis + taps.size()] <=
           (taps[axis] - 1) * window.dilation[axis];
  });
  return hasSmallMargins ? "" : "its margins are as wide as its window";
}

StringRef findStencilObstacle(ConvOp conv) {
  return findObstacle(conv, windowOf(conv), tapsOf(conv));
}

StringRef findStencilObstacle(MaxPoolOp pool) {
  return findObstacle(pool, windowOf(pool), pool.getSize());
}

} // namespace rx
