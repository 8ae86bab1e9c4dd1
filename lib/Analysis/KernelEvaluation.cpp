#include "lib/Analysis/KernelEvaluation.h"

#include <cmath>

namespace rx {
namespace {

using Numbers = SmallVector<Attribute, 4>;

/// The same bits as another integer type, since kernels compute on signless integers.
Attribute retype(Attribute number, Type type) {
  auto integer = dyn_cast<IntegerAttr>(number);
  return integer ? IntegerAttr::get(type, integer.getValue()) : number;
}

/// What upstream folds only when it is exact, or not at all.
Attribute foldRounding(Operation *op, ArrayRef<Attribute> operands) {
  auto type = dyn_cast<FloatType>(op->getResult(0).getType());
  if (!type || !isa<arith::TruncFOp, math::RsqrtOp>(op))
    return {};
  APFloat value = cast<FloatAttr>(operands[0]).getValue();
  if (isa<math::RsqrtOp>(op))
    value = APFloat(1 / std::sqrt(FloatAttr::getValueAsDouble(value)));
  bool losesInfo = false;
  value.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven, &losesInfo);
  return FloatAttr::get(type, value);
}

class Evaluator {
public:
  struct Buffer {
    SmallVector<int64_t> shape;
    SmallVector<Attribute, 0> elements;
  };

  Evaluator(sym::Substitution sizes, int64_t steps) : sizes(std::move(sizes)), stepsLeft(steps) {}

  /// A buffer of zeros.
  LogicalResult allocate(Value value) {
    auto type = cast<tir::BufferType>(value.getType());
    std::optional<int64_t> count = sizeOf(sym::product(type.getContext(), type.getShape()));
    FailureOr<SmallVector<int64_t>> shape = sizesOf(type.getShape());
    if (failed(shape) || !count || *count < 0 || (stepsLeft -= *count) < 0)
      return failure();
    Attribute zero = Builder(type.getContext()).getZeroAttr(type.getElementType());
    buffers[value] = {*shape, SmallVector<Attribute, 0>(*count, zero)};
    return success();
  }

  FailureOr<Numbers> run(Block &block, ArrayRef<Attribute> arguments) {
    for (auto [argument, number] : llvm::zip(block.getArguments(), arguments))
      numbers[argument] = number;
    if (--stepsLeft < 0)
      return failure();
    for (Operation &op : block.without_terminator()) {
      FailureOr<Numbers> results = --stepsLeft < 0 ? FailureOr<Numbers>() : evaluate(&op);
      if (failed(results))
        return failure();
      for (auto [result, number] : llvm::zip(op.getResults(), *results))
        numbers[result] = number;
    }
    return lookup(block.getTerminator()->getOperands());
  }

  DenseMap<Value, Attribute> numbers;
  DenseMap<Value, Buffer> buffers;

private:
  Numbers lookup(ValueRange values) {
    return Numbers(llvm::map_range(values, [&](Value value) { return numbers.lookup(value); }));
  }
  int64_t integer(Value value) {
    return cast<IntegerAttr>(numbers[value]).getValue().getSExtValue();
  }

  std::optional<int64_t> sizeOf(sym::Expr expr) {
    return sym::substitute(expr, sizes).getConstant();
  }
  FailureOr<SmallVector<int64_t>> sizesOf(ArrayRef<sym::Expr> exprs) {
    SmallVector<int64_t> values;
    for (sym::Expr expr : exprs) {
      std::optional<int64_t> size = sizeOf(expr);
      if (!size)
        return failure();
      values.push_back(*size);
    }
    return values;
  }

  /// Null if it is out of range.
  Attribute *element(Value value, ValueRange indices) {
    Buffer &buffer = buffers[value];
    int64_t flat = 0;
    for (auto [index, size] : llvm::zip(indices, buffer.shape)) {
      if (integer(index) < 0 || integer(index) >= size)
        return nullptr;
      flat = flat * size + integer(index);
    }
    return &buffer.elements[flat];
  }

  FailureOr<Numbers> iterate(Block &body, ArrayRef<int64_t> extents, Numbers indices,
                             Numbers carried) {
    if (extents.empty()) {
      llvm::append_range(indices, carried);
      return run(body, indices);
    }
    indices.emplace_back();
    for (int64_t index = 0; index < extents.front(); ++index) {
      indices.back() = Builder(body.getParentOp()->getContext()).getIndexAttr(index);
      FailureOr<Numbers> next = --stepsLeft < 0
                                    ? FailureOr<Numbers>()
                                    : iterate(body, extents.drop_front(), indices, carried);
      if (failed(next))
        return failure();
      carried = *next;
    }
    return carried;
  }

  FailureOr<Numbers> iterate(Block &body, ArrayRef<sym::Expr> domain, ValueRange inits) {
    FailureOr<SmallVector<int64_t>> extents = sizesOf(domain);
    return failed(extents) ? FailureOr<Numbers>() : iterate(body, *extents, {}, lookup(inits));
  }

  FailureOr<Numbers> fold(Operation *op) {
    if (!isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) || op->getNumResults() != 1)
      return failure();
    if (Attribute rounded = foldRounding(op, lookup(op->getOperands())))
      return Numbers{rounded};
    SmallVector<OpFoldResult> folded;
    // A folder may first only put the operands in order.
    for (int attempt = 0; attempt < 2 && folded.empty(); ++attempt)
      if (failed(op->fold(lookup(op->getOperands()), folded)))
        return failure();
    if (folded.empty())
      return failure();
    auto value = dyn_cast<Value>(folded[0]);
    Attribute number = value ? numbers.lookup(value) : cast<Attribute>(folded[0]);
    return isa_and_nonnull<IntegerAttr, FloatAttr>(number) ? Numbers{number} : FailureOr<Numbers>();
  }

  FailureOr<Numbers> evaluate(Operation *op) {
    using Result = FailureOr<Numbers>;
    auto isVector = llvm::IsaPred<VectorType>;
    if (llvm::any_of(op->getResultTypes(), isVector))
      return failure();
    auto nothingIf = [](bool ok) { return ok ? Numbers() : Result(); };
    return TypeSwitch<Operation *, Result>(op)
        .Case([&](tir::BlockOp block) { return iterate(*block.getBody(), block.getDomain(), {}); })
        .Case([&](tir::ReduceOp reduce) {
          return iterate(*reduce.getBody(), reduce.getDomain(), reduce.getInits());
        })
        .Case([&](tir::ForOp loop) {
          return iterate(*loop.getBody(), integer(loop.getExtent()), {}, lookup(loop.getInits()));
        })
        .Case([&](scf::IfOp branch) -> Result {
          Region &region = branch->getRegion(integer(branch.getCondition()) ? 0 : 1);
          return region.empty() ? Numbers() : run(region.front(), {});
        })
        .Case([&](tir::DimOp dim) -> Result {
          std::optional<int64_t> size = sizeOf(dim.getExpr());
          return size ? Numbers{IntegerAttr::get(dim.getType(), *size)} : Result();
        })
        .Case([&](tir::SignlessOp cast) {
          return Numbers{retype(numbers[cast.getSource()], cast.getType())};
        })
        .Case([&](tir::AllocOp alloc) { return nothingIf(succeeded(allocate(alloc))); })
        .Case([&](tir::AssertOp check) { return nothingIf(integer(check.getCondition())); })
        .Case([&](tir::LoadOp load) -> Result {
          Attribute *found = element(load.getBuffer(), load.getIndices());
          return found ? Numbers{retype(*found, load.getType())} : Result();
        })
        .Case([&](tir::StoreOp store) {
          Attribute *found = element(store.getBuffer(), store.getIndices());
          if (found)
            *found =
                retype(numbers[store.getValue()], store.getBuffer().getType().getElementType());
          return nothingIf(found);
        })
        .Default([&](Operation *) { return fold(op); });
  }

  sym::Substitution sizes;
  int64_t stepsLeft;
};

} // namespace

FailureOr<SmallVector<DenseElementsAttr>> evaluateCall(relax::CallTIROp call,
                                                       tir::PrimFuncOp kernel,
                                                       ArrayRef<Attribute> operands,
                                                       int64_t mostSteps) {
  if (kernel.isExternal())
    return failure();
  // Folders may change the ops that they are asked about.
  OwningOpRef<tir::PrimFuncOp> copy = kernel.clone();
  SmallVector<Value> reads, writes;
  for (BlockArgument parameter : copy->getArguments())
    (tir::accessAt(kernel.getAccess(), parameter.getArgNumber()) == tir::Access::Read ? reads
                                                                                      : writes)
        .push_back(parameter);

  SmallVector<sym::Equation> equations;
  auto equate = [&](ValueRange formals, ValueRange actuals) {
    for (auto [formal, actual] : llvm::zip(formals, actuals)) {
      auto expected = dyn_cast<sym::SymbolicType>(formal.getType());
      auto given = dyn_cast<sym::SymbolicType>(actual.getType());
      if (expected && given)
        for (auto [a, b] : llvm::zip(expected.getDims(), given.getDims()))
          equations.push_back({a, b});
    }
  };
  equate(reads, call.getArgs());
  equate(writes, call.getResults());
  sym::Substitution sizes;
  sym::solve(equations, sizes);
  for (auto [formal, actual] : equations)
    if (sym::substitute(formal, sizes) != actual)
      return failure();

  Evaluator evaluator(sizes, mostSteps);
  for (Value parameter : copy->getArguments())
    if (isa<tir::BufferType>(parameter.getType()) && failed(evaluator.allocate(parameter)))
      return failure();
  for (auto [parameter, operand] : llvm::zip(reads, operands)) {
    if (auto elements = dyn_cast<DenseElementsAttr>(operand))
      llvm::copy(elements.getValues<Attribute>(), evaluator.buffers[parameter].elements.begin());
    else
      evaluator.numbers[parameter] = operand;
  }
  if (failed(evaluator.run(copy->getBody().front(), {})))
    return failure();
  return llvm::map_to_vector<6>(writes, [&](Value parameter) {
    const Evaluator::Buffer &buffer = evaluator.buffers[parameter];
    Type element = cast<tir::BufferType>(parameter.getType()).getElementType();
    return DenseElementsAttr::get(RankedTensorType::get(buffer.shape, element), buffer.elements);
  });
}

} // namespace rx
