#include "lib/Optimize/StencilKernel.h"

#include "lib/Analysis/Constants.h"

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

SmallVector<Value> StencilKernel::readWindow(Value image, ValueRange at, const Window &window,
                                             ArrayRef<int64_t> taps) {
  // A pixel of the margin is read at the nearest edge, and then masked: a selection would branch.
  struct Pixel {
    SmallVector<Value> indices;
    Value isInside;
  };
  SmallVector<Pixel> pixels{{{at.front()}, create<arith::ConstantIntOp>(-1, 32)}};
  for (auto [axis, count] : llvm::enumerate(taps)) {
    Value last =
        create<tir::DimOp>(cast<tir::BufferType>(image.getType()).getShape()[axis + 1] - 1);
    SmallVector<Pixel> longer(pixels.size() * count);
    for (int64_t tap = 0; tap < count; ++tap) {
      int64_t offset = tap * window.dilation[axis] - window.padding[axis];
      Value wanted = affine(at[axis + 1], window.strides[axis], index(offset));
      Value nearest = offset < 0 ? create<arith::MaxSIOp>(wanted, index(0)) : wanted;
      nearest = create<arith::MinSIOp>(nearest, last);
      Value isInside = create<arith::ExtSIOp>(
          getI32Type(), create<arith::CmpIOp>(arith::CmpIPredicate::eq, wanted, nearest));
      for (auto [outer, pixel] : llvm::enumerate(pixels)) {
        Pixel &next = longer[outer * count + tap] = pixel;
        next.indices.push_back(nearest);
        next.isInside = createOrFold<arith::AndIOp>(isInside, pixel.isInside);
      }
    }
    pixels = longer;
  }
  SmallVector<Value> values;
  for (Pixel &pixel : pixels) {
    pixel.indices.push_back(at.back());
    Value element = create<tir::LoadOp>(image, pixel.indices);
    Value bits = create<arith::BitcastOp>(getI32Type(), element);
    values.push_back(
        create<arith::BitcastOp>(getF32Type(), create<arith::AndIOp>(bits, pixel.isInside)));
  }
  return values;
}

bool suitsStencil(ConvOp conv) {
  if (!conv.getChannelsLast() || !tensorType(conv).getElementType().isF32() ||
      !isFullyKnown(conv.getX().getType()) || !isFullyKnown(conv.getType()))
    return false;
  Window window = windowOf(conv);
  return llvm::all_of(llvm::seq(window.strides.size()), [&](size_t axis) {
    int64_t taps = dimsOf(conv.getWeight())[axis + 2].getValue();
    return window.padding[axis] + window.padding[axis + window.strides.size()] <=
           (taps - 1) * window.dilation[axis];
  });
}

void rewriteConvolutions(ModuleOp module, ConvRewrite rewrite) {
  SymbolTableCollection symbols;
  FunctionAdder adder(module, symbols);
  for (auto function : llvm::to_vector(module.getOps<FuncOp>())) {
    DenseSet<Operation *> constant = findConstantOps(function);
    SmallVector<ConvOp> convolutions;
    function.walk([&](ConvOp conv) {
      if (constant.contains(conv.getWeight().getDefiningOp()) && suitsStencil(conv))
        convolutions.push_back(conv);
    });
    for (ConvOp conv : convolutions) {
      FailureOr<Derivation> derivation = derive(conv, symbols);
      Operation *before = conv->getPrevNode();
      Value result = succeeded(derivation) ? rewrite(conv, symbols, adder) : nullptr;
      if (!result)
        continue;
      OpBuilder builder(before ? before->getNextNode() : &conv->getBlock()->front());
      derivation->emitChecks(builder);
      result.getDefiningOp()->setLoc(conv.getLoc());
      conv.replaceAllUsesWith(result);
      conv.erase();
    }
    if (!convolutions.empty())
      attachSymbolOperands(function);
  }
}

} // namespace rx
