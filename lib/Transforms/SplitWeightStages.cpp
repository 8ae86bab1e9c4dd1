#include "lib/Analysis/Constness.h"
#include "lib/Dialect/TIR/Marks.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Rewrite/KernelDraft.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_SPLITWEIGHTSTAGES
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

/// A loop nest at the top of a kernel, which is all that writes a buffer and reads only weights.
struct Stage {
  Operation *nest = nullptr;
  tir::AllocOp buffer;
  SetVector<Value> weights;
  /// The arithmetic outside the nest that it uses.
  SetVector<Operation *> imports;
};

bool isStatic(Type type) {
  sym::SymbolSet symbols;
  sym::collectSymbols(type, symbols);
  return symbols.empty();
}

bool collectInputs(Operation *op, ArrayRef<Value> weights, Stage &stage) {
  WalkResult result = op->walk([&](Operation *inner) {
    sym::SymbolSet symbols;
    sym::collectSymbols(inner, symbols);
    if (!symbols.empty() || isa<tir::CallOp, tir::AssertOp, sym::CheckOp, scf::WhileOp>(inner))
      return WalkResult::interrupt();
    for (Value operand : inner->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (op->isAncestor(operand.getParentBlock()->getParentOp()) || stage.imports.contains(source))
        continue;
      auto alloc = dyn_cast_or_null<tir::AllocOp>(source);
      if (llvm::is_contained(weights, operand))
        stage.weights.insert(operand);
      else if (alloc && isa<tir::StoreOp>(inner) && (!stage.buffer || stage.buffer == alloc))
        stage.buffer = alloc;
      else if (source && isPure(source) && !isa<tir::ViewOp>(source) &&
               collectInputs(source, weights, stage))
        stage.imports.insert(source);
      else
        return WalkResult::interrupt();
    }
    return WalkResult::advance();
  });
  return !result.wasInterrupted();
}

std::optional<Stage> findStage(tir::PrimFuncOp kernel, ArrayRef<Value> weights) {
  for (Operation &op : kernel.front()) {
    Stage stage;
    stage.nest = &op;
    if (!isa<tir::BlockOp, tir::ForOp>(op) || op.getNumResults() ||
        !collectInputs(&op, weights, stage) || !stage.buffer || stage.weights.empty() ||
        !isStatic(stage.buffer.getType()))
      continue;
    if (llvm::all_of(stage.buffer->getUsers(), [&](Operation *user) {
          Operation *place = kernel.front().findAncestorOpInBlock(*user);
          return place == &op || (isa<tir::LoadOp>(user) && op.isBeforeInBlock(place));
        }))
      return stage;
  }
  return std::nullopt;
}

struct SplitStage : OpRewritePattern<CallTIROp> {
  SplitStage(MLIRContext *context, Constness &constness, SymbolTableCollection &symbols,
             FunctionAdder &adder)
      : OpRewritePattern(context), constness(constness), symbols(symbols), adder(adder) {}

  LogicalResult matchAndRewrite(CallTIROp call, PatternRewriter &rewriter) const override {
    auto original = symbols.lookupNearestSymbolFrom<tir::PrimFuncOp>(call, call.getCalleeAttr());
    if (original.isExternal() || !original->hasAttr(scheduledAttrName) ||
        isa<CompositeOp>(call->getParentOp()))
      return rewriter.notifyMatchFailure(call, "the kernel is not scheduled by hand");
    OwningOpRef<tir::PrimFuncOp> rest = original.clone();
    IRMapping given;
    SmallVector<Value> weights, operands(call.getArgs());
    auto next = operands.begin();
    for (auto [parameter, value] : llvm::zip(tir::getParameters(*rest), rest->getArguments())) {
      if (parameter.access != tir::Access::Read)
        continue;
      given.map(value, *next);
      if (isa<tir::BufferType>(value.getType()) && isStatic(value.getType()) &&
          constness.isKeptFor(*next, call))
        weights.push_back(value);
      ++next;
    }

    rewriter.setInsertionPoint(call);
    while (std::optional<Stage> stage = findStage(*rest, weights))
      operands.push_back(split(rewriter, *rest, *stage, given, originOf(call.getLoc())));
    if (operands.size() == call.getArgs().size())
      return rewriter.notifyMatchFailure(call, "no stage needs only weights");
    // A weight that is no longer read need not be kept.
    llvm::BitVector unused(rest->getNumArguments());
    SmallVector<tir::Parameter> parameters;
    size_t position = 0;
    for (auto [parameter, value] : llvm::zip(tir::getParameters(*rest), rest->getArguments())) {
      unused[value.getArgNumber()] = value.use_empty() && llvm::is_contained(weights, value);
      if (unused[value.getArgNumber()]) {
        operands.erase(operands.begin() + position);
      } else {
        parameters.push_back(parameter);
        position += parameter.access == tir::Access::Read;
      }
    }
    rest->front().eraseArguments(unused);
    rest->removeArgAttrsAttr();
    tir::setParameters(*rest, parameters);
    rest->setPrivate();
    tir::PrimFuncOp added = rest.release();
    adder.add(added, original.getName());
    rewriter.modifyOpInPlace(call, [&] {
      call.setCallee(added.getName());
      call.getArgsMutable().assign(operands);
    });
    return success();
  }

  /// Makes the stage's buffer the last parameter of `rest`, and gives the tensor to pass for it.
  Value split(PatternRewriter &rewriter, tir::PrimFuncOp rest, Stage &stage, IRMapping &given,
              Location location) const {
    SmallVector<tir::Parameter> parameters = tir::getParameters(rest), own;
    SmallVector<Value> operands;
    for (Value weight : stage.weights) {
      own.push_back(parameters[cast<BlockArgument>(weight).getArgNumber()]);
      operands.push_back(given.lookup(weight));
    }
    tir::BufferType type = stage.buffer.getType();
    tir::Parameter packed{rewriter.getStringAttr("packed" + Twine(parameters.size())), type,
                          tir::Access::InOut, location};
    own.push_back(packed);
    auto kernel = OpBuilder(getContext()).create<tir::PrimFuncOp>(location, "pack", own);
    IRMapping mapping;
    mapping.map(stage.weights.getArrayRef(), kernel.getArguments());
    mapping.map(stage.buffer.getResult(), kernel.getArguments().back());
    OpBuilder builder(kernel.front().getTerminator());
    // Padding is never written, and a result has to be whole.
    auto zeros = builder.create<tir::BlockOp>(location, type.getShape());
    OpBuilder inside(zeros.getBody()->getTerminator());
    Value zero = inside.create<arith::ConstantOp>(
        location, inside.getZeroAttr(tir::computeType(type.getElementType())));
    inside.create<tir::StoreOp>(location, zero, kernel.getArguments().back(), zeros.getAxes());
    for (Operation *op : stage.imports)
      builder.clone(*op, mapping);
    builder.clone(*stage.nest, mapping);
    own.back().access = tir::Access::Out;
    tir::setParameters(kernel, own);
    kernel->setAttr(scheduledAttrName, rewriter.getUnitAttr());
    adder.add(kernel, (rest.getName() + "_pack").str());

    stage.nest->erase();
    stage.buffer.replaceAllUsesWith(rest.front().addArgument(type, location));
    stage.buffer.erase();
    packed.access = tir::Access::Read;
    parameters.push_back(packed);
    tir::setParameters(rest, parameters);
    Type result = relax::TensorType::get(type.getShape(), type.getElementType(),
                                         tensorType(operands[0]).getDevice());
    return rewriter.create<CallTIROp>(location, result, kernel.getName(), operands, ValueRange())
        .getResult(0);
  }

  Constness &constness;
  SymbolTableCollection &symbols;
  FunctionAdder &adder;
};

struct SplitWeightStages : impl::SplitWeightStagesBase<SplitWeightStages> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto kernels = module.getOps<tir::PrimFuncOp>();
    if (llvm::none_of(kernels,
                      [](tir::PrimFuncOp kernel) { return kernel->hasAttr(scheduledAttrName); }))
      return markAllAnalysesPreserved();
    SymbolTableCollection symbols;
    FunctionAdder adder(module, symbols);
    for (auto function : llvm::to_vector(module.getOps<FuncOp>())) {
      Constness constness(function, symbols);
      InOrderRewriter::with<SplitStage>(&getContext(), constness, symbols, adder)
          .rewriteOutermostFirst<CallTIROp>(function);
    }
  }
};

} // namespace
} // namespace rx
