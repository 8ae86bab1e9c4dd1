#include "lib/Rewrite/CallbackRewrite.h"

#include "lib/Rewrite/Composites.h"
#include "lib/Rewrite/Edits.h"
#include "lib/Rewrite/TypeRefiner.h"

namespace rx {
namespace {

class FunctionRewrite {
public:
  FunctionRewrite(relax::FuncOp function, RewriteCallback replace, bool erasesUnused)
      : function(function), replace(replace), erasesUnused(erasesUnused) {}

  LogicalResult run() {
    auto rewriter = InOrderRewriter::with<Pattern>(function.getContext(), *this);
    if (failed(visitRegions(function, rewriter)))
      return failure();
    if (stale.contains(function))
      narrowResultType(rewriter, function);
    relax::attachSymbolOperands(function);
    return success();
  }

private:
  struct Pattern : RewritePattern {
    Pattern(MLIRContext *context, FunctionRewrite &owner)
        : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, context), owner(owner) {}
    LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
      return owner.offer(op, rewriter);
    }
    FunctionRewrite &owner;
  };

  /// Rewriting a part dissolves `parent`, so its ops are listed first.
  LogicalResult visitRegions(Operation *parent, InOrderRewriter &rewriter) {
    SmallVector<Operation *> ops;
    for (Region &region : parent->getRegions())
      llvm::append_range(ops, llvm::make_pointer_range(region.front().without_terminator()));
    return success(
        llvm::all_of(ops, [&](Operation *op) { return succeeded(visit(op, rewriter)); }));
  }

  /// A composite is offered before its parts.
  LogicalResult visit(Operation *op, InOrderRewriter &rewriter) {
    auto composite = dyn_cast<relax::CompositeOp>(op);
    if (!composite && failed(visitRegions(op, rewriter)))
      return failure();
    auto refresh = [&](Operation *each) {
      return WalkResult(failure(stale.erase(each) && failed(rederive(each, rewriter))));
    };
    if ((composite ? op->walk(refresh) : refresh(op)).wasInterrupted())
      return failure();
    whole = composite;
    rewriter.rewrite(op);
    return isAborted ? failure() : whole ? visitRegions(whole, rewriter) : success();
  }

  /// The composite of the same name that a replacement consists of, if any.
  static relax::CompositeOp findRemade(relax::CompositeOp old, ArrayRef<Value> values,
                                       Block &draft) {
    auto remade = old && !values.empty() ? values[0].getDefiningOp<relax::CompositeOp>() : nullptr;
    return remade && remade->getBlock() == &draft && remade.getName() == old.getName() ? remade
                                                                                       : nullptr;
  }

  LogicalResult offer(Operation *op, PatternRewriter &rewriter) {
    if (op->getNumRegions() && !isa<relax::CompositeOp>(op))
      return rewriter.notifyMatchFailure(op, "control flow is not offered");
    // The callback builds in a stand-in for a region, so that a refusal leaves nothing behind.
    OperationState state(op->getLoc(), op->getParentOfType<relax::DataflowOp>()
                                           ? relax::DataflowOp::getOperationName()
                                           : relax::IfOp::getOperationName());
    Block &draft = state.addRegion()->emplaceBlock();
    Operation *standIn = rewriter.create(state);
    SmallVector<Value> values;
    Offer outcome = replace(op, draft, values);
    isAborted = outcome == Offer::Aborted;
    if (outcome != Offer::Taken) {
      rewriter.eraseOp(standIn);
      return rewriter.notifyMatchFailure(op, "the callback keeps the op");
    }
    whole = findRemade(whole, values, draft);
    for (auto [old, value] : llvm::zip(op->getResults(), values))
      if (value.getParentBlock() == &draft)
        setType(rewriter, value, relax::withDevicesOf(value.getType(), old.getType()));
    for (Operation &made : draft)
      llvm::append_range(values, made.getOperands());
    rewriter.inlineBlockBefore(&draft, op);
    rewriter.eraseOp(standIn);

    // An op holds the values meanwhile, since they may be results of a composite that is dissolved.
    auto held = rewriter.create<relax::YieldOp>(op->getLoc(), values);
    for (OpOperand &use : held->getOpOperands())
      expose(rewriter, use.get(), op);
    dissolveAround(rewriter, op);
    for (auto [old, value] : llvm::zip(op->getResults(), held.getValues()))
      if (value.getType() != old.getType())
        markUsers(old);
    SmallVector<Value> operands(op->getOperands());
    rewriter.replaceOp(op, held.getValues().take_front(op->getNumResults()));
    rewriter.eraseOp(held);
    eraseUnused(operands, rewriter);
    return success();
  }

  void markUsers(Value value) {
    for (Operation *user : value.getUsers())
      stale.insert(user->hasTrait<OpTrait::IsTerminator>() ? user->getParentOp() : user);
  }

  LogicalResult rederive(Operation *op, RewriterBase &rewriter) {
    auto derived = dyn_cast<relax::DerivesTypes>(op);
    if (!derived)
      return op->getName().verifyInvariants(op);
    if (failed(derived.verifyOperandKinds()))
      return failure();
    // A new table each time, since the callback may have replaced functions.
    SymbolTableCollection symbols;
    FailureOr<relax::Derivation> derivation = relax::derive(op, symbols);
    if (failed(derivation))
      return failure();
    for (auto [result, type] : llvm::zip(op->getResults(), derivation->types))
      if (result.getType() != type)
        setType(rewriter, result, type), markUsers(result);
    return success();
  }

  /// Constants go with their last user, and other bindings if that was asked for.
  void eraseUnused(ArrayRef<Value> operands, PatternRewriter &rewriter) {
    SetVector<Operation *> pending;
    auto enqueue = [&](ValueRange values) {
      for (Value value : values)
        if (Operation *producer = value.getDefiningOp())
          pending.insert(producer);
    };
    for (enqueue(operands); !pending.empty();) {
      Operation *op = pending.pop_back_val();
      bool isConstant =
          isa<relax::ConstantOp, relax::WeightOp, relax::ScalarOp, relax::ShapeOp, sym::ValueOp>(
              op);
      if ((erasesUnused || isConstant) && (!op->getNumRegions() || isa<relax::CompositeOp>(op)) &&
          isOpTriviallyDead(op) && !isa<relax::MatchCastOp>(op)) {
        enqueue(op->getOperands());
        rewriter.eraseOp(op);
      }
    }
  }

  relax::FuncOp function;
  RewriteCallback replace;
  bool erasesUnused;
  /// The ops that have an operand of a new type.
  DenseSet<Operation *> stale;
  /// While a composite is offered: the one whose parts come next.
  relax::CompositeOp whole;
  bool isAborted = false;
};

} // namespace

LogicalResult rewriteByCallback(relax::FuncOp function, RewriteCallback callback,
                                bool erasesUnused) {
  Type old = function.getResultType();
  if (failed(FunctionRewrite(function, callback, erasesUnused).run()))
    return failure();
  return function.getResultType() == old ? success()
                                         : refineTypes(function->getParentOfType<ModuleOp>());
}

bool followsWithoutEffect(Operation *first, Operation *last) {
  for (Operation **op : {&first, &last})
    while (isa<relax::CompositeOp>((*op)->getParentOp()))
      *op = (*op)->getParentOp();
  if (first->getBlock() != last->getBlock())
    return false;
  // A dataflow region holds no effects, and may be long.
  if (isa<relax::DataflowOp>(first->getParentOp()))
    return true;
  Operation *op = first;
  while (op && op != last && relax::isValueOnly(op))
    op = op->getNextNode();
  return op == last;
}

} // namespace rx
