#include "lib/Analysis/Constants.h"
#include "lib/Optimize/ByteKernels.h"
#include "lib/Optimize/Passes.h"
#include "lib/Optimize/QuantizedFactor.h"
#include "lib/Optimize/StencilKernel.h"
#include "lib/Rewrite/DeadCode.h"
#include "lib/Target/Cpu.h"

namespace rx {
#define GEN_PASS_DEF_MULTIPLYBYTES
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

/// Such a zero point cannot make the difference wrap.
bool isSmall(Value zero) {
  auto constant = zero.getDefiningOp<ConstantOp>();
  auto elements = constant ? dyn_cast<DenseIntElementsAttr>(constant.getValue()) : nullptr;
  return elements ? llvm::all_of(elements, [](const APInt &each) { return each.isSignedIntN(9); })
                  : bool(widenedBytes(zero));
}

/// The zero point must be the same along the sum.
Centered matchFactor(Value factor, ArrayRef<int64_t> summed) {
  Centered found = Centered::match(factor);
  bool suits = found.bytes && dtypeOf(factor).isSignlessInteger(16) &&
               isSameAlong(found.zero, factor, summed) && (!found.zero || isSmall(found.zero));
  return suits ? found : Centered();
}

/// The sum of `(x - p) * (w - q)` is that of `x * w`, less `q * sum(x)` and `p * sum(w - q)`.
class ByteProduct {
public:
  ByteProduct(Operation *product, Centered first, Centered second, SymbolTableCollection &symbols,
              FunctionAdder &adder)
      : b(product, symbols), adder(adder),
        x(convertTo(first, b.getIntegerType(8, /*isSigned=*/false), 128)),
        w(convertTo(second, b.getI8Type(), -128)) {}

  Value build(MatmulOp matmul) {
    Value result = multiplyBytes(b, adder, matmul, x.bytes, w.bytes);
    if (w.zero)
      result = less(result, w.zero, sum(x.bytes, dimsOf(x.bytes).size() - 1));
    return x.zero ? less(result, x.zero, sum(matmul.getRhs(), 0)) : result;
  }

  Value build(ConvOp conv) {
    Window window = windowOf(conv);
    Value fill = x.zero ? b.reshape(x.zero, {}) : b.scalar(b.getI32IntegerAttr(0));
    Value image = padImage(b, adder, x.bytes, window, b.convert(fill, dtypeOf(x.bytes)));
    Value result = convolveBytes(b, adder, conv, image, w.bytes);
    if (w.zero) {
      NamedAttrList pool(conv->getAttrDictionary());
      pool.erase("groups"), pool.erase("out_dtype");
      pool.set("size", b.getDenseI64ArrayAttr(tapsOf(conv)));
      pool.set("padding", b.getDenseI64ArrayAttr(SmallVector<int64_t>(window.padding.size())));
      Value pixels = sum(image, window.channelAxis());
      result = less(result, flat(w.zero), b.derived(SumPoolOp::getOperationName(), pixels, pool));
    }
    return x.zero ? less(result, x.zero, flat(sum(conv.getWeight(), summedAxes(conv)[1]))) : result;
  }

private:
  Value widen(Value tensor) { return b.convert(tensor, b.getI32Type()); }
  Value flat(Value tensor) {
    return b.reshape(tensor, sym::product(b.getContext(), dimsOf(tensor)));
  }

  Value less(Value result, Value zero, Value sums) {
    return b.apply<SubtractOp>({result, b.apply<MultiplyOp>({zero, sums})});
  }

  Value sum(Value tensor, ArrayRef<int64_t> axes) {
    return b.derived(SumOp::getOperationName(), widen(tensor),
                     {b.getNamedAttr("axis", b.getDenseI64ArrayAttr(axes)),
                      b.getNamedAttr("keepdims", b.getUnitAttr())});
  }

  /// Bytes of the other sign move by `shift`, along with their zero point. That gets 32 bits.
  Centered convertTo(Centered factor, Type dtype, int32_t shift) {
    Value zero = factor.zero ? widen(factor.zero) : Value();
    if (dtypeOf(factor.bytes) == dtype)
      return {factor.bytes, zero};
    Value offset = b.scalar(b.getI32IntegerAttr(shift));
    return {b.convert(b.apply<AddOp>({widen(factor.bytes), offset}), dtype),
            zero ? b.apply<AddOp>({zero, offset}) : offset};
  }

  GraphBuilder b;
  FunctionAdder &adder;
  const Centered x, w;
};

bool suitsBytes(MatmulOp matmul) {
  ArrayRef<sym::Expr> x = dimsOf(matmul.getLhs()), weight = dimsOf(matmul.getRhs());
  return x.size() >= 2 && weight.size() == 2 && x.back() == weight[0] &&
         weight[0].getValue() % 4 == 0;
}

/// The margins are filled with the zero point, which must therefore be one of the bytes.
bool suitsBytes(ConvOp conv, Centered x) {
  Value zero = x.zero ? widenedBytes(x.zero) : x.bytes;
  return conv.getChannelsLast() && conv.getGroups() == 1 &&
         dimsOf(conv.getWeight())[1].getValue() % 4 == 0 && zero &&
         dtypeOf(zero) == dtypeOf(x.bytes);
}

struct MultiplyBytes : impl::MultiplyBytesBase<MultiplyBytes> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Cpu> processor = Cpu::lookup(cpu, UnknownLoc::get(&getContext()));
    if (failed(processor))
      return signalPassFailure();
    if (!processor->hasByteProducts())
      return;
    SymbolTableCollection symbols;
    FunctionAdder adder(getOperation(), symbols);
    for (auto function : llvm::to_vector(getOperation().getOps<FuncOp>())) {
      DenseSet<Operation *> constant = findConstantOps(function);
      function.walk([&](Operation *op) {
        if (!isKnownProduct(op) || !dtypeOf(op->getResult(0)).isSignlessInteger(32) ||
            constant.contains(op) || !constant.contains(op->getOperand(1).getDefiningOp()))
          return;
        auto [alongX, alongWeight] = summedAxes(op);
        Centered x = matchFactor(op->getOperand(0), alongX);
        Centered w = matchFactor(op->getOperand(1), alongWeight);
        auto conv = dyn_cast<ConvOp>(op);
        if (!x.bytes || !w.bytes || !(conv ? suitsBytes(conv, x) : suitsBytes(cast<MatmulOp>(op))))
          return;
        FailureOr<Derivation> derivation = derive(op, symbols);
        if (failed(derivation))
          return;
        OpBuilder builder(op);
        derivation->emitChecks(builder);
        ByteProduct product(op, x, w, symbols, adder);
        replaceResult(op, conv ? product.build(conv) : product.build(cast<MatmulOp>(op)));
      });
      attachSymbolOperands(function);
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace rx
