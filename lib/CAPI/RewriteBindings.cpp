// A rewrite pattern whose match and replacement are written in Python.
#include "lib/Analysis/StructuralEqual.h"
#include "lib/CAPI/Handles.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Rewrite/TypeRefiner.h"

namespace rx::python {
namespace {

using Replacement = std::optional<std::vector<Value>>;

class FunctionRewrite {
public:
  FunctionRewrite(relax::FuncOp function, py::function replace, bool erasesUnused)
      : function(function), replace(std::move(replace)), erasesUnused(erasesUnused) {}

  /// Returns whether the function's result type has changed.
  bool run() {
    RewritePatternSet patterns(function.getContext());
    patterns.add<Pattern>(function.getContext(), *this);
    InOrderRewriter rewriter(std::move(patterns));
    function.getBody().walk([&](Operation *op) {
      if (stale.erase(op) && failed(rederive(op)))
        return WalkResult::interrupt();
      rewriter.rewrite(op);
      return thrown ? WalkResult::interrupt() : WalkResult::advance();
    });
    if (thrown)
      std::rethrow_exception(thrown);
    scope.require(scope.errors.empty());

    Type old = function.getResultType();
    if (stale.contains(function)) {
      Type result = relax::eraseSymbols(function.getReturnedValue().getType(),
                                        relax::symbolsBoundIn(function.getBody()));
      function.setType(
          rewriter.getFunctionType(function.getArgumentTypes(), relax::withDevicesOf(result, old)));
    }
    relax::attachSymbolOperands(function);
    return function.getResultType() != old;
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
      return failure();
    // Python builds in a stand-in for a region, so that a refusal leaves nothing behind.
    OperationState state(op->getLoc(), isa<relax::DataflowOp>(op->getParentOp())
                                           ? relax::DataflowOp::getOperationName()
                                           : relax::IfOp::getOperationName());
    Block &draft = state.addRegion()->emplaceBlock();
    Operation *standIn = OpBuilder(op).create(state);
    Replacement values;
    try {
      values = replace(OpHandle{op}, BlockHandle{&draft}).cast<Replacement>();
    } catch (...) {
      // MLIR is built without exceptions, so this must not unwind through it.
      thrown = std::current_exception();
    }
    if (values) {
      for (auto [old, value] : llvm::zip(op->getResults(), *values)) {
        if (value.getParentBlock() == &draft)
          value.setType(relax::withDevicesOf(value.getType(), old.getType()));
        if (value.getType() != old.getType())
          markUsers(old);
      }
      rewriter.inlineBlockBefore(&draft, op);
    }
    standIn->erase();
    if (!values)
      return failure();
    SmallVector<Value> operands(op->getOperands());
    rewriter.replaceOp(op, *values);
    eraseUnused(operands, rewriter);
    return success();
  }

  void markUsers(Value value) {
    for (Operation *user : value.getUsers())
      stale.insert(user->hasTrait<OpTrait::IsTerminator>() ? user->getParentOp() : user);
  }

  LogicalResult rederive(Operation *op) {
    auto derived = dyn_cast<relax::DerivesTypes>(op);
    if (!derived)
      return op->getName().verifyInvariants(op);
    if (failed(derived.verifyOperandKinds()))
      return failure();
    // A new table each time, since Python may have replaced functions.
    SymbolTableCollection symbols;
    FailureOr<relax::Derivation> derivation = relax::derive(op, symbols);
    if (failed(derivation))
      return failure();
    for (auto [result, type] : llvm::zip(op->getResults(), derivation->types))
      if (result.getType() != type)
        result.setType(type), markUsers(result);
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

  CheckedScope scope;
  relax::FuncOp function;
  py::function replace;
  bool erasesUnused;
  /// The ops that have an operand of a new type.
  DenseSet<Operation *> stale;
  std::exception_ptr thrown;
};

/// Whether `last` follows `first` in one block, with nothing between that reads or writes state.
bool followsWithoutEffect(OpHandle first, OpHandle last) {
  if (first.op->getBlock() != last.op->getBlock())
    return false;
  // A dataflow region holds no effects, and may be long.
  if (isa<relax::DataflowOp>(first.op->getParentOp()))
    return true;
  Operation *op = first.op;
  while (op && op != last.op && relax::isValueOnly(op))
    op = op->getNextNode();
  return op == last.op;
}

} // namespace

void bindRewriting(py::module_ &module) {
  module.def("rewrite", [](OpHandle function, py::function replace, bool erasesUnused) {
    if (FunctionRewrite(cast<relax::FuncOp>(function.op), std::move(replace), erasesUnused).run()) {
      CheckedScope scope;
      scope.require(refineTypes(function.op->getParentOfType<ModuleOp>()));
    }
  });
  module.def("follows_without_effect", followsWithoutEffect);
}

} // namespace rx::python
