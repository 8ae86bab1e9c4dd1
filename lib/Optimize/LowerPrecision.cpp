#include "lib/Analysis/Constants.h"
#include "lib/Optimize/GraphBuilder.h"
#include "lib/Optimize/Passes.h"
#include "lib/Optimize/StencilKernel.h"
#include "lib/Optimize/Winograd.h"
#include "lib/Target/Cpu.h"

namespace rx {
#define GEN_PASS_DEF_LOWERPRECISION
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

/// Smaller weights cost little, and are often the ones that need their precision.
constexpr int64_t fewestSide = 32;

bool mayBeLarge(sym::Expr side) { return side.getConstant().value_or(fewestSide) >= fewestSide; }

/// One instruction takes two steps of a sum in `bfloat16`.
bool isInPairs(sym::Expr steps) { return steps.getConstant().value_or(1) % 2 == 0; }

bool hasLargeMatrix(MatmulOp matmul) {
  ArrayRef<sym::Expr> weight = dimsOf(matmul.getRhs());
  return weight.size() == 2 && dimsOf(matmul.getLhs()).back() == weight[0] &&
         llvm::all_of(weight, mayBeLarge);
}

/// Converting factors that are computed pays only if each element is used many times.
bool gainsFromBFloat16(MatmulOp matmul) {
  ArrayRef<sym::Expr> lhs = dimsOf(matmul.getLhs()), rhs = dimsOf(matmul.getRhs());
  return lhs.size() >= 2 && rhs.size() >= 2 && isInPairs(lhs.back()) &&
         lhs.back() == rhs.drop_back().back() && llvm::all_of(lhs.take_back(2), mayBeLarge) &&
         mayBeLarge(rhs.back());
}

/// Winograd's large tiles save more than `bfloat16` does, and would magnify its rounding.
bool gainsFromBFloat16(ConvOp conv) {
  ArrayRef<sym::Expr> weight = dimsOf(conv.getWeight());
  return isInPairs(weight[1]) && mayBeLarge(weight[1]) &&
         mayBeLarge(sym::floorDiv(weight[0], conv.getGroupsAttr().getInt())) &&
         chooseWinogradTile(conv) < 4;
}

Value inBFloat16(Operation *product, SymbolTableCollection &symbols) {
  GraphBuilder b(product, symbols);
  NamedAttrList attributes(product->getAttrDictionary());
  attributes.set("out_dtype", TypeAttr::get(b.getF32Type()));
  auto factors = llvm::map_to_vector(
      product->getOperands(), [&](Value factor) { return b.convert(factor, b.getBF16Type()); });
  return b.derived(product->getName().getStringRef(), factors, attributes);
}

class WeightNarrower {
public:
  WeightNarrower(MatmulOp matmul, SymbolTableCollection &symbols, FunctionAdder &adder)
      : matmul(matmul), b(matmul, symbols), adder(adder) {}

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
    FailureOr<Cpu> processor = Cpu::lookup(cpu, unknown);
    if (failed(processor))
      return signalPassFailure();
    if (precision != "bf16" && precision != "int8-weights") {
      emitError(unknown) << "unknown precision '" << precision
                         << "'; try f32, bf16 or int8-weights";
      return signalPassFailure();
    }
    bool roundsBoth = precision == "bf16" && processor->hasFastBFloat16();
    auto narrow =
        precision == "bf16" ? &WeightNarrower::withBFloat16Weight : &WeightNarrower::withInt8Weight;
    SymbolTableCollection symbols;
    FunctionAdder adder(getOperation(), symbols);
    for (auto function : llvm::to_vector(getOperation().getOps<FuncOp>())) {
      DenseSet<Operation *> constant = findConstantOps(function);
      SmallVector<Operation *> products;
      function.walk([&](Operation *op) {
        if (!isFloat32Product(op) || constant.contains(op))
          return;
        bool hasWeight = constant.contains(op->getOperand(1).getDefiningOp());
        auto matmul = dyn_cast<MatmulOp>(op);
        if (!matmul     ? roundsBoth && hasWeight && gainsFromBFloat16(cast<ConvOp>(op))
            : hasWeight ? hasLargeMatrix(matmul)
                        : roundsBoth && gainsFromBFloat16(matmul))
          products.push_back(op);
      });
      for (Operation *op : products) {
        Value result = roundsBoth ? inBFloat16(op, symbols)
                                  : (WeightNarrower(cast<MatmulOp>(op), symbols, adder).*narrow)();
        replaceResult(op, result);
      }
      attachSymbolOperands(function);
    }
  }
};

} // namespace
} // namespace rx
