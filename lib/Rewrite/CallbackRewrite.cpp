#include "lib/Rewrite/CallbackRewrite.h"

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
    WalkResult walked = function.getBody().walk([&](Operation *op) {
      if (stale.erase(op) && failed(rederive(op, rewriter)))
        return WalkResult::interrupt();
      rewriter.rewrite(op);
      return isAborted ? WalkResult::interrupt() : WalkResult::advance();
    });
    if (walked.wasInterrupted())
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

  LogicalResult offer(Operation *op, PatternRewriter &rewriter) {
    if (op->getNumRegions() || op->hasTrait<OpTrait::IsTerminator>())
      return rewriter.notifyMatchFailure(op, "regions and terminators are not offered");
    // The callback builds in a stand-in for a region, so that a refusal leaves nothing behind.
    OperationState state(op->getLoc(), isa<relax::DataflowOp>(op->getParentOp())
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
    for (auto [old, value] : llvm::zip(op->getResults(), values)) {
      if (value.getParentBlock() == &draft)
        setType(rewriter, value, relax::withDevicesOf(value.getType(), old.getType()));
      if (value.getType() != old.getType())
        markUsers(old);
    }
    rewriter.inlineBlockBefore(&draft, op);
    rewriter.eraseOp(standIn);
    SmallVector<Value> operands(op->getOperands());
    rewriter.replaceOp(op, values);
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
      if ((erasesUnused || isConstant) && !op->getNumRegions() && isOpTriviallyDead(op) &&
          !isa<relax::MatchCastOp>(op)) {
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
