#include "lib/Analysis/Constants.h"
#include "lib/Optimize/GraphBuilder.h"
#include "lib/Optimize/Passes.h"
#include "lib/Optimize/QuantizedFactor.h"
#include "lib/Optimize/Winograd.h"
#include "lib/Rewrite/DeadCode.h"
#include "lib/Target/Cpu.h"

namespace rx {
#define GEN_PASS_DEF_MULTIPLYINTEGERS
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

/// So many products of differences of bytes cannot overflow 32 bits.
constexpr int64_t mostSteps = std::numeric_limits<int32_t>::max() / (255 * 255);
/// Fewer filters in a group do not fill a vector.
constexpr int64_t fewestFilters = 16;

/// `(bytes - zero) * scale`, perhaps with its two axes swapped afterwards.
struct Dequantized : Centered {
  Value scale;
  bool isTransposed = false;
};

std::optional<Dequantized> matchFactor(Value factor, ArrayRef<int64_t> summed) {
  SmallVector<int64_t> axes(summed);
  auto permute = factor.getDefiningOp<PermuteDimsOp>();
  if (permute) {
    if (dimsOf(factor).size() != 2 ||
        (permute.getAxes() && normalizeAxis(permute.getAxes()->front(), 2) == 0))
      return std::nullopt;
    factor = permute.getX();
    for (int64_t &axis : axes)
      axis = 1 - axis;
  }
  auto scaled = factor.getDefiningOp<MultiplyOp>();
  Centered centered = scaled ? Centered::match(scaled.getLhs()) : Centered();
  if (!centered.bytes || !isFullyKnown(factor.getType()) ||
      dimsOf(centered.bytes) != dimsOf(factor) || !isSameAlong(scaled.getRhs(), factor, axes))
    return std::nullopt;
  Value zero = centered.zero ? widenedBytes(centered.zero) : Value();
  if (centered.zero && (!zero || dtypeOf(zero) != dtypeOf(centered.bytes)))
    return std::nullopt;
  return Dequantized{{centered.bytes, zero}, scaled.getRhs(), bool(permute)};
}

bool gainsFromIntegers(Operation *product, const Cpu &cpu) {
  ArrayRef<sym::Expr> x = dimsOf(product->getOperand(0)), weight = dimsOf(product->getOperand(1));
  if (x.size() < 2 || weight.size() < 2)
    return false;
  auto conv = dyn_cast<ConvOp>(product);
  sym::Expr innermost = conv ? weight[1] : weight.drop_back().back();
  sym::Expr steps = conv ? sym::product(conv.getContext(), weight.drop_front()) : innermost;
  if (innermost.getConstant().value_or(1) % 2 ||
      steps.getConstant().value_or(mostSteps) >= mostSteps)
    return false;
  if (!conv)
    return x.back() == steps;
  // Winograd's form saves more than pairs of `int16` do, but less than fours of bytes.
  return sym::floorDiv(weight[0], conv.getGroupsAttr().getInt()).getConstant() >= fewestFilters &&
         (cpu.hasByteProducts() || !chooseWinogradTile(conv));
}

class IntegerProduct {
public:
  IntegerProduct(Operation *product, SymbolTableCollection &symbols)
      : product(product), b(product, symbols) {}

  Value build(const Dequantized &x, const Dequantized &w) {
    NamedAttrList attributes(product->getAttrDictionary());
    attributes.set("out_dtype", TypeAttr::get(b.getI32Type()));
    Value sums = b.derived(product->getName().getStringRef(), {centre(x), centre(w)}, attributes);
    Value first = oriented(x, x.scale), second = oriented(w, w.scale);
    if (auto conv = dyn_cast<ConvOp>(product)) {
      sym::Dims shape(dimsOf(conv).size(), b.size(1));
      shape[windowOf(conv).channelAxis()] = sym::product(b.getContext(), dimsOf(second));
      second = b.reshape(second, shape);
    }
    return b.apply<MultiplyOp>(
        {b.convert(sums, b.getF32Type()), b.apply<MultiplyOp>({first, second})});
  }

private:
  Value centre(const Dequantized &factor) {
    auto wide = [&](Value bytes) { return b.convert(oriented(factor, bytes), b.getI16Type()); };
    return factor.zero ? b.apply<SubtractOp>({wide(factor.bytes), wide(factor.zero)})
                       : wide(factor.bytes);
  }

  /// A part of `factor`, with its axes as the product sees them.
  Value oriented(const Dequantized &factor, Value part) {
    ArrayRef<sym::Expr> shape = dimsOf(part);
    if (!factor.isTransposed || shape.empty())
      return part;
    return shape.size() == 1 ? b.reshape(part, {shape[0], b.size(1)}) : b.permute(part, {1, 0});
  }

  Operation *product;
  GraphBuilder b;
};

struct MultiplyIntegers : impl::MultiplyIntegersBase<MultiplyIntegers> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Cpu> processor = Cpu::lookup(cpu, UnknownLoc::get(&getContext()));
    if (failed(processor))
      return signalPassFailure();
    if (!processor->has("avx2"))
      return;
    SymbolTableCollection symbols;
    for (auto function : getOperation().getOps<FuncOp>()) {
      DenseSet<Operation *> constant = findConstantOps(function);
      function.walk([&](Operation *op) {
        if (!isFloat32Product(op) || constant.contains(op) ||
            !constant.contains(op->getOperand(1).getDefiningOp()) ||
            !gainsFromIntegers(op, *processor))
          return;
        auto [alongX, alongWeight] = summedAxes(op);
        std::optional<Dequantized> x = matchFactor(op->getOperand(0), alongX);
        std::optional<Dequantized> w = matchFactor(op->getOperand(1), alongWeight);
        if (x && w)
          replaceResult(op, IntegerProduct(op, symbols).build(*x, *w));
      });
      attachSymbolOperands(function);
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace rx
