#include "lib/Transforms/Unpacking.h"

#include "lib/Analysis/Decoding.h"
#include "lib/Rewrite/InlineCall.h"

namespace rx {
namespace {

using namespace relax;

/// A decoding has a handful of steps and of sources. This bounds the search and the copies.
constexpr size_t mostSteps = 32, mostSources = 8;

/// Copies `reshape` element by element. The sizes are constant.
CallTIROp callAsMovement(ReshapeOp reshape, RewriterBase &rewriter, FunctionAdder &adder) {
  KernelDraft draft(originOf(reshape.getLoc()));
  Value input = draft.input(reshape->getOperand(0));
  appendReshape(draft, input, draft.output(tensorType(reshape)));
  rewriter.setInsertionPoint(reshape);
  return draft.finish(rewriter, reshape.getLoc(), adder, "reshape");
}

int64_t bytesOfElement(Value value) {
  auto tensor = dyn_cast<relax::TensorType>(value.getType());
  return tensor ? tir::elementBytes(tensor.getElementType()) : 0;
}

class Isolator {
public:
  Isolator(Block &block, RewriterBase &rewriter, FunctionAdder &adder,
           function_ref<StageKind(CallTIROp)> kindOf, function_ref<bool(CallTIROp)> isConstant)
      : block(block), rewriter(rewriter), adder(adder), kindOf(kindOf), isConstant(isConstant) {}

  DenseSet<Operation *> run() {
    for (Operation &op : llvm::make_early_inc_range(block))
      classify(&op);
    if (steps.empty())
      return {};
    SmallVector<Operation *> readers;
    for (Operation &op : block)
      if (isa<CallTIROp>(op) && !steps.contains(&op))
        readers.push_back(&op);
    DenseSet<Operation *> copies;
    for (Operation *reader : readers) {
      IRMapping mapping;
      rewriter.setInsertionPoint(reader);
      for (OpOperand &use : reader->getOpOperands())
        if (sourcesOf.contains(use.get()))
          rewriter.modifyOpInPlace(reader, [&] { use.set(copy(use.get(), mapping, copies)); });
    }
    for (Operation *op : llvm::reverse(steps))
      if (op->use_empty())
        rewriter.eraseOp(op);
    return copies;
  }

private:
  bool isStep(Operation *op) {
    auto call = dyn_cast_or_null<CallTIROp>(op);
    return call && op->getBlock() == &block && op->getNumResults() == 1 &&
           kindOf(call) <= StageKind::Elementwise;
  }

  /// Whether only products read it, as their second factor. They then widen it as they pack it.
  bool isOnlyPacked(CallTIROp call) {
    return llvm::all_of(call->getUses(), [&](OpOperand &use) {
      auto product = dyn_cast<CallTIROp>(use.getOwner());
      return product && use.getOperandNumber() == 1 && kindOf(product) == StageKind::Contraction;
    });
  }

  /// Whether a step on a weight of 16-bit floats only widens it, or moves it afterwards.
  bool copiesHalves(Operation *op) {
    auto call = dyn_cast<CallTIROp>(op);
    if (!call || op->getNumOperands() != 1 || !isStep(op) ||
        !(isConstant(call) || isOnlyPacked(call)))
      return false;
    return sourcesOf.contains(op->getOperand(0))
               ? kindOf(call) == StageKind::Movement
               : 2 * bytesOfElement(op->getOperand(0)) == bytesOfElement(op->getResult(0));
  }

  struct Sources {
    SetVector<Value> values;
    size_t steps = 1;
  };

  void classify(Operation *op) {
    auto reshape = dyn_cast<ReshapeOp>(op);
    auto isTensor = [](Value value) { return isa<relax::TensorType>(value.getType()); };
    auto isInteger = [&](Value value) {
      return isTensor(value) && isa<IntegerType>(tensorType(value).getElementType());
    };
    bool continues =
        llvm::any_of(op->getOperands(), [&](Value value) { return sourcesOf.contains(value); });
    if (reshape ? !continues
                : !copiesHalves(op) &&
                      (!(continues || llvm::any_of(op->getOperands(), isInteger)) || !isStep(op)))
      return;
    Sources sources;
    for (Value operand : llvm::make_filter_range(op->getOperands(), isTensor)) {
      if (auto found = sourcesOf.find(operand); found != sourcesOf.end())
        sources.values.set_union(found->second.values), sources.steps += found->second.steps;
      else
        sources.values.insert(operand);
    }
    if (sources.steps > mostSteps ||
        !(llvm::any_of(sources.values, isInteger) || copiesHalves(op)) ||
        sources.values.size() > mostSources ||
        !unpacks(ValueRange(sources.values.getArrayRef()).getTypes(), op->getResult(0).getType()))
      return;
    if (reshape) {
      op = callAsMovement(reshape, rewriter, adder);
      rewriter.replaceOp(reshape, op);
    }
    // Scales that are widened first would be stored wide.
    for (Value operand : op->getOperands())
      if (Operation *cast = operand.getDefiningOp();
          isStep(cast) && cast->getNumOperands() == 1 &&
          bytesOfElement(cast->getOperand(0)) < bytesOfElement(operand))
        steps.insert(cast);
    steps.insert(op);
    sourcesOf[op->getResult(0)] = std::move(sources);
  }

  Value copy(Value value, IRMapping &mapping, DenseSet<Operation *> &copies) {
    Operation *op = value.getDefiningOp();
    if (mapping.contains(value) || !steps.contains(op))
      return mapping.lookupOrDefault(value);
    if (sourcesOf.contains(value))
      for (Value operand : op->getOperands())
        copy(operand, mapping, copies);
    copies.insert(rewriter.clone(*op, mapping));
    return mapping.lookup(value);
  }

  Block &block;
  RewriterBase &rewriter;
  FunctionAdder &adder;
  function_ref<StageKind(CallTIROp)> kindOf;
  function_ref<bool(CallTIROp)> isConstant;
  SetVector<Operation *> steps;
  /// For each unpacked value, the tensors that it is decoded from.
  DenseMap<Value, Sources> sourcesOf;
};

} // namespace

DenseSet<Operation *> isolateUnpacking(Block &block, RewriterBase &rewriter, FunctionAdder &adder,
                                       function_ref<StageKind(CallTIROp)> kindOf,
                                       function_ref<bool(CallTIROp)> isConstant) {
  return Isolator(block, rewriter, adder, kindOf, isConstant).run();
}

} // namespace rx
