#include "lib/Analysis/Constants.h"
#include "lib/CodeGen/Cpu.h"
#include "lib/Optimize/GraphBuilder.h"
#include "lib/Optimize/Passes.h"
#include "lib/Optimize/StencilKernel.h"

namespace rx {
#define GEN_PASS_DEF_LOWERPRECISION
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

/// Smaller weights cost little, and are often the ones that need their precision.
constexpr int64_t fewestSide = 32;

bool isWorthLowering(MatmulOp matmul) {
  ArrayRef<sym::Expr> weight = dimsOf(matmul.getRhs());
  return matmul.getLhs().getType().getElementType().isF32() &&
         tensorType(matmul).getElementType().isF32() && isFullyKnown(matmul.getLhs().getType()) &&
         isFullyKnown(matmul.getType()) && weight.size() == 2 &&
         dimsOf(matmul.getLhs()).back() == weight[0] &&
         std::min(weight[0].getValue(), weight[1].getValue()) >= fewestSide;
}

class Lowering {
public:
  Lowering(MatmulOp matmul, SymbolTableCollection &symbols, FunctionAdder &adder)
      : matmul(matmul), b(matmul, symbols), adder(adder) {}

  Value inBFloat16() {
    Value x = b.convert(matmul.getLhs(), b.getBF16Type());
    return b.derived(MatmulOp::getOperationName(), {x, b.convert(matmul.getRhs(), b.getBF16Type())},
                     b.getNamedAttr("out_dtype", TypeAttr::get(b.getF32Type())));
  }

  Value withBFloat16Weight() { return timesNarrow(b.convert(matmul.getRhs(), b.getBF16Type())); }

  /// Each column is scaled so that its largest magnitude becomes 127.
  Value withInt8Weight() {
    Value weight = matmul.getRhs();
    Value largest = b.derived(MaxOp::getOperationName(), b.apply<AbsOp>(weight),
                              b.getNamedAttr("axis", b.getDenseI64ArrayAttr(0)));
    Value scales = b.apply<MaximumOp>(
        {b.apply<DivideOp>({largest, number(127)}), number(std::numeric_limits<float>::min())});
    Value steps = b.convert(b.apply<RoundOp>(b.apply<DivideOp>({weight, scales})), b.getI8Type());
    return b.apply<MultiplyOp>({timesNarrow(steps), scales});
  }

private:
  Value number(float value) { return b.scalar(b.getF32FloatAttr(value)); }

  /// A kernel that widens the weight as it reads it.
  Value timesNarrow(Value weight) {
    StencilKernel k(b.getLoc());
    Value x = k.input(matmul.getLhs()), w = k.input(weight), y = k.output(tensorType(matmul));
    ValueRange at = k.enter(dimsOf(matmul));
    auto sum = k.create<tir::ReduceOp>(dimsOf(weight).take_front(), k.real(0));
    k.create<tir::StoreOp>(sum.getResult(0), y, at);
    k.setInsertionPointToStart(sum.getBody());
    SmallVector<Value> row(at);
    row.back() = sum.getAxes()[0];
    Value narrow = k.create<tir::LoadOp>(w, ValueRange{row.back(), at.back()});
    Value wide = isa<FloatType>(narrow.getType())
                     ? Value(k.create<arith::ExtFOp>(k.getF32Type(), narrow))
                     : k.create<arith::SIToFPOp>(k.getF32Type(), narrow);
    k.create<tir::YieldOp>(k.addProduct(sum.getCarried()[0], k.create<tir::LoadOp>(x, row), wide));
    return k.finish(b, b.getLoc(), adder, "matmul").getResult(0);
  }

  MatmulOp matmul;
  GraphBuilder b;
  FunctionAdder &adder;
};

struct LowerPrecision : impl::LowerPrecisionBase<LowerPrecision> {
  using Base::Base;

  void runOnOperation() override {
    if (precision == "f32")
      return;
    Location unknown = UnknownLoc::get(&getContext());
    FailureOr<codegen::Cpu> processor = codegen::Cpu::lookup(cpu, unknown);
    if (failed(processor))
      return signalPassFailure();
    if (precision != "bf16" && precision != "int8-weights") {
      emitError(unknown) << "unknown precision '" << precision
                         << "'; try f32, bf16 or int8-weights";
      return signalPassFailure();
    }
    auto lower = precision != "bf16"        ? &Lowering::withInt8Weight
                 : processor->hasBFloat16() ? &Lowering::inBFloat16
                                            : &Lowering::withBFloat16Weight;
    SymbolTableCollection symbols;
    FunctionAdder adder(getOperation(), symbols);
    for (auto function : llvm::to_vector(getOperation().getOps<FuncOp>())) {
      DenseSet<Operation *> constant = findConstantOps(function);
      SmallVector<MatmulOp> products;
      function.walk([&](MatmulOp matmul) {
        if (constant.contains(matmul.getRhs().getDefiningOp()) && !constant.contains(matmul) &&
            isWorthLowering(matmul))
          products.push_back(matmul);
      });
      for (MatmulOp matmul : products) {
        Value result = (Lowering(matmul, symbols, adder).*lower)();
        result.setType(matmul.getType());
        result.getDefiningOp()->setLoc(matmul.getLoc());
        matmul.replaceAllUsesWith(result);
        matmul.erase();
      }
      attachSymbolOperands(function);
    }
  }
};

} // namespace
} // namespace rx
