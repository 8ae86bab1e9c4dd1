#include "lib/Analysis/Constants.h"
#include "lib/CodeGen/Cpu.h"
#include "lib/Optimize/GraphBuilder.h"
#include "lib/Optimize/Passes.h"
#include "lib/Optimize/StencilKernel.h"
#include "lib/Transforms/DeadCode.h"

namespace rx {
#define GEN_PASS_DEF_MULTIPLYBYTES
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

/// `bytes - zero`, in 16 bits. The zero point may be null.
struct Quantized {
  Value bytes, zero;
};

Type dtypeOf(Value tensor) { return cast<relax::TensorType>(tensor.getType()).getElementType(); }

Value widenedBytes(Value tensor) {
  auto cast = tensor.getDefiningOp<AstypeOp>();
  return cast && dtypeOf(cast.getX()).isInteger(8) && isFullyKnown(cast.getX().getType())
             ? cast.getX()
             : Value();
}

/// Such a zero point cannot make the difference wrap.
bool isSmall(Value zero) {
  auto constant = zero.getDefiningOp<ConstantOp>();
  auto elements = constant ? dyn_cast<DenseIntElementsAttr>(constant.getValue()) : nullptr;
  return elements ? llvm::all_of(elements, [](const APInt &each) { return each.isSignedIntN(9); })
                  : bool(widenedBytes(zero));
}

/// The zero point must be the same along the sum, whose axis is the `fromEnd`th last.
Quantized matchFactor(Value factor, size_t fromEnd) {
  if (!isFullyKnown(factor.getType()) || !dtypeOf(factor).isSignlessInteger(16))
    return {};
  auto difference = factor.getDefiningOp<SubtractOp>();
  if (!difference)
    return {widenedBytes(factor), {}};
  Value bytes = widenedBytes(difference.getLhs()), zero = difference.getRhs();
  if (!bytes || dimsOf(bytes) != dimsOf(factor) || !isFullyKnown(zero.getType()) || !isSmall(zero))
    return {};
  for (auto [index, size, whole] :
       llvm::enumerate(llvm::reverse(dimsOf(zero)),
                       llvm::reverse(dimsOf(factor).take_back(dimsOf(zero).size()))))
    if (!size.isConstant(1) && (size != whole || index + 1 == fromEnd))
      return {};
  return {bytes, zero};
}

/// The sum of `(x - p) * (w - q)` is that of `x * w`, less `q * sum(x)` and `p * sum(w - q)`.
class ByteProduct {
public:
  ByteProduct(MatmulOp matmul, SymbolTableCollection &symbols, FunctionAdder &adder)
      : matmul(matmul), b(matmul, symbols), adder(adder) {}

  Value build(Quantized x, Quantized w) {
    x = convertTo(x, b.getIntegerType(8, /*isSigned=*/false), 128);
    w = convertTo(w, b.getI8Type(), -128);
    Value result = multiply(x.bytes, w.bytes);
    if (w.zero)
      result = b.apply<SubtractOp>({result, b.apply<MultiplyOp>({w.zero, sum(x.bytes, 1)})});
    if (x.zero)
      result =
          b.apply<SubtractOp>({result, b.apply<MultiplyOp>({x.zero, sum(matmul.getRhs(), 2)})});
    return result;
  }

private:
  Value widen(Value tensor) { return b.convert(tensor, b.getI32Type()); }

  Value sum(Value tensor, int64_t fromEnd) {
    int64_t axis = static_cast<int64_t>(dimsOf(tensor).size()) - fromEnd;
    return b.derived(SumOp::getOperationName(), widen(tensor),
                     {b.getNamedAttr("axis", b.getDenseI64ArrayAttr(axis)),
                      b.getNamedAttr("keepdims", b.getUnitAttr())});
  }

  /// Bytes of the other sign move by `shift`, along with their zero point. That gets 32 bits.
  Quantized convertTo(Quantized factor, Type dtype, int32_t shift) {
    Value zero = factor.zero ? widen(factor.zero) : Value();
    if (dtypeOf(factor.bytes) == dtype)
      return {factor.bytes, zero};
    Value offset = b.scalar(b.getI32IntegerAttr(shift));
    return {b.convert(b.apply<AddOp>({widen(factor.bytes), offset}), dtype),
            zero ? b.apply<AddOp>({zero, offset}) : offset};
  }

  Value multiply(Value unsignedBytes, Value signedBytes) {
    StencilKernel k(b.getLoc());
    Value x = k.input(unsignedBytes), w = k.input(signedBytes), y = k.output(tensorType(matmul));
    ValueRange at = k.enter(dimsOf(matmul));
    Value nothing = k.create<arith::ConstantIntOp>(0, 32);
    auto total = k.create<tir::ReduceOp>(dimsOf(signedBytes).take_front(), nothing);
    k.create<tir::StoreOp>(total.getResult(0), y, at);
    k.setInsertionPointToStart(total.getBody());
    SmallVector<Value> row(at);
    row.back() = total.getAxes()[0];
    Value lhs = k.create<arith::ExtUIOp>(k.getI32Type(), k.create<tir::LoadOp>(x, row));
    Value rhs = k.create<arith::ExtSIOp>(
        k.getI32Type(), k.create<tir::LoadOp>(w, ValueRange{row.back(), at.back()}));
    Value next = k.create<arith::AddIOp>(total.getCarried()[0], k.create<arith::MulIOp>(lhs, rhs));
    k.create<tir::YieldOp>(next);
    return k.finish(b, b.getLoc(), adder, "matmul").getResult(0);
  }

  MatmulOp matmul;
  GraphBuilder b;
  FunctionAdder &adder;
};

bool hasWholeSteps(MatmulOp matmul) {
  ArrayRef<sym::Expr> x = dimsOf(matmul.getLhs()), weight = dimsOf(matmul.getRhs());
  return x.size() >= 2 && weight.size() == 2 && x.back() == weight[0] &&
         weight[0].getValue() % 4 == 0;
}

struct MultiplyBytes : impl::MultiplyBytesBase<MultiplyBytes> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<codegen::Cpu> processor = codegen::Cpu::lookup(cpu, UnknownLoc::get(&getContext()));
    if (failed(processor))
      return signalPassFailure();
    if (!processor->hasByteProducts())
      return;
    SymbolTableCollection symbols;
    FunctionAdder adder(getOperation(), symbols);
    for (auto function : llvm::to_vector(getOperation().getOps<FuncOp>())) {
      DenseSet<Operation *> constant = findConstantOps(function);
      function.walk([&](MatmulOp matmul) {
        Quantized x = matchFactor(matmul.getLhs(), 1), w = matchFactor(matmul.getRhs(), 2);
        if (!x.bytes || !w.bytes || !constant.contains(matmul.getRhs().getDefiningOp()) ||
            !isFullyKnown(matmul.getType()) || !dtypeOf(matmul).isSignlessInteger(32) ||
            !hasWholeSteps(matmul))
          return;
        Value result = ByteProduct(matmul, symbols, adder).build(x, w);
        result.setType(matmul.getType());
        result.getDefiningOp()->setLoc(matmul.getLoc());
        matmul.replaceAllUsesWith(result);
      });
      attachSymbolOperands(function);
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace rx
