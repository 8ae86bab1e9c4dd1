#include "lib/Analysis/Constness.h"
#include "lib/Analysis/KernelEvaluation.h"
#include "lib/Legalize/Passes.h"
#include "lib/Rewrite/Composites.h"
#include "lib/Rewrite/DeadCode.h"
#include "lib/Rewrite/TypeRefiner.h"
#include "lib/Transforms/Passes.h"
#include "lib/Transforms/ShapeFolding.h"
#include "mlir/Pass/PassManager.h"

namespace rx {
#define GEN_PASS_DEF_FOLDCONSTANT
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

/// A result may have so many elements, or as many as its operands.
constexpr int64_t freeElements = 64;
constexpr int64_t mostStepsPerOp = 1 << 18;

std::optional<SmallVector<int64_t>> staticSizes(Type type) {
  auto symbolic = dyn_cast<sym::SymbolicType>(type);
  if (!symbolic || !symbolic.hasRank() || !llvm::all_of(symbolic.getDims(), [](sym::Expr dim) {
        return dim.getConstant().has_value();
      }))
    return std::nullopt;
  return llvm::to_vector_of<int64_t>(
      llvm::map_range(symbolic.getDims(), [](sym::Expr dim) { return dim.getValue(); }));
}

/// Null unless `value` is a constant tensor, scalar or shape. A shape's value is its type.
Attribute constantOf(Value value) {
  std::optional<SmallVector<int64_t>> sizes = staticSizes(value.getType());
  if (auto scalar = value.getDefiningOp<ScalarOp>())
    return scalar.getValue();
  if (!sizes)
    return {};
  if (auto constant = value.getDefiningOp<ConstantOp>())
    return dyn_cast<DenseIntOrFPElementsAttr>(constant.getValue());
  if (value.getDefiningOp<sym::ValueOp>())
    return Builder(value.getContext()).getI64IntegerAttr(sizes->front());
  return value.getDefiningOp<ShapeOp>() ? TypeAttr::get(value.getType()) : Attribute();
}

using Tensors = SmallVector<DenseElementsAttr>;

/// For a reshape or a kernel call whose operands have these values.
FailureOr<Tensors> evaluateLowered(Operation *op, ArrayRef<Attribute> operands,
                                   SymbolTable &symbols) {
  if (auto call = dyn_cast<CallTIROp>(op))
    return evaluateCall(call, symbols.lookup<tir::PrimFuncOp>(call.getCallee()), operands,
                        mostStepsPerOp);
  std::optional<SmallVector<int64_t>> shape;
  if (!isa<ReshapeOp>(op) || !(shape = staticSizes(op->getResult(0).getType())))
    return failure();
  auto source = cast<DenseElementsAttr>(operands[0]);
  if (ShapedType::getNumElements(*shape) != source.getNumElements())
    return failure();
  return Tensors{source.reshape(source.getType().clone(*shape))};
}

/// An operator means what its kernel does, so it is legalised in a module of its own.
FailureOr<Tensors> evaluateOperator(Operation *op) {
  OwningOpRef<ModuleOp> scratch = ModuleOp::create(op->getLoc());
  auto builder = OpBuilder::atBlockEnd(scratch->getBody());
  auto function = builder.create<FuncOp>(op->getLoc(), "folded", ArrayRef<tir::Parameter>(),
                                         op->getResult(0).getType());
  builder.setInsertionPointToEnd(&function.getBody().front());
  IRMapping mapping;
  for (Value operand : op->getOperands())
    builder.clone(*operand.getDefiningOp(), mapping);
  builder.create<ReturnOp>(op->getLoc(), builder.clone(*op, mapping)->getResult(0));
  PassManager manager(op->getContext());
  manager.enableVerifier(false);
  manager.addPass(createLegalizeOps());
  if (failed(manager.run(*scratch)))
    return failure();

  SymbolTable symbols(*scratch);
  DenseMap<Value, Attribute> values;
  for (Operation &step : function.getBody().front().without_terminator()) {
    if (Attribute constant = step.getNumResults() == 1 ? constantOf(step.getResult(0)) : nullptr) {
      values[step.getResult(0)] = constant;
      continue;
    }
    FailureOr<Tensors> results = evaluateLowered(
        &step, llvm::map_to_vector(step.getOperands(), [&](Value v) { return values[v]; }),
        symbols);
    if (failed(results))
      return failure();
    for (auto [result, elements] : llvm::zip(step.getResults(), *results))
      values[result] = elements;
  }
  return Tensors{cast<DenseElementsAttr>(values[function.getReturnedValue()])};
}

struct FoldOp : RewritePattern {
  FoldOp(MLIRContext *context, SymbolTable &symbols)
      : RewritePattern(MatchAnyOpTypeTag(), 1, context), symbols(symbols) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    if (!op->hasTrait<Operator>() && !isa<CallTIROp, ReshapeOp>(op))
      return rewriter.notifyMatchFailure(op, "it is no operator or kernel call");
    if (isa<CompositeOp>(op->getParentOp()))
      return rewriter.notifyMatchFailure(op, "a composite is folded whole or not at all");
    SmallVector<Attribute> operands = llvm::map_to_vector(op->getOperands(), constantOf);
    if (llvm::is_contained(operands, nullptr))
      return rewriter.notifyMatchFailure(op, "an operand is no constant in the IR");
    if (!llvm::all_of(op->getResultTypes(), staticSizes))
      return rewriter.notifyMatchFailure(op, "a result's shape is not constant");
    if (countElements(op->getResultTypes()) >
        std::max<double>(freeElements, countElements(op->getOperandTypes())))
      return rewriter.notifyMatchFailure(op, "the result is larger than the operands");
    FailureOr<Tensors> results =
        op->hasTrait<Operator>() ? evaluateOperator(op) : evaluateLowered(op, operands, symbols);
    if (failed(results))
      return rewriter.notifyMatchFailure(op, "evaluating it fails, or takes too many steps");
    SmallVector<Value> constants;
    for (auto [type, elements] : llvm::zip(op->getResultTypes(), *results))
      constants.push_back(rewriter.create<ConstantOp>(op->getLoc(), type, elements));
    rewriter.replaceOp(op, constants);
    return success();
  }

  SymbolTable &symbols;
};

struct FoldConstant : impl::FoldConstantBase<FoldConstant> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    RewritePatternSet patterns(&getContext());
    patterns.add<FoldOp>(&getContext(), symbols);
    populateShapeFoldingPatterns(patterns);
    InOrderRewriter rewriter(std::move(patterns));
    SymbolTableCollection tables;
    for (auto function : getOperation().getOps<FuncOp>()) {
      Constness constness(function, tables);
      DenseSet<Operation *> constant;
      function.walk([&](CompositeOp composite) {
        if (composite.getNumResults() && constness.isKept(composite) &&
            constness.stageOf(composite.getResult(0)) == Constness::atLoad)
          composite.walk([&](CompositeOp part) { constant.insert(part); });
      });
      decompose(rewriter, function, [&](CompositeOp each) { return constant.contains(each); });
    }
    if (failed(refineTypes(getOperation(), {nullptr, &rewriter})))
      return signalPassFailure();
    for (auto function : getOperation().getOps<FuncOp>())
      eraseDeadOps(function);
  }
};

} // namespace
} // namespace rx
