#include "lib/Optimize/GraphRewriter.h"
#include "lib/Optimize/Passes.h"

namespace rx {
#define GEN_PASS_DEF_UNFLATTENPRODUCTS
#include "lib/Optimize/Passes.h.inc"

namespace {

using namespace relax;

/// Bounds the time spent on each reshape.
constexpr size_t mostSteps = 8;

bool isMatrix(Value value) { return isFullyKnown(value.getType()) && dimsOf(value).size() == 2; }

/// The one operand of an elementwise op that has its rows, if the others are vectors or scalars.
Value operandWithRows(Operation *op) {
  Value found;
  for (Value operand : op->getOperands()) {
    if (isFullyKnown(operand.getType()) && dimsOf(operand).size() < 2)
      continue;
    if (found || !isMatrix(operand) || dimsOf(operand) != dimsOf(op->getResult(0)))
      return {};
    found = operand;
  }
  return found;
}

/// From the last op back to the product, each with the operand that has the rows.
using Chain = SmallVector<std::pair<Operation *, Value>>;

/// Empty unless a product makes `value` through a few elementwise ops, for `user` alone.
Chain findChain(Value value, Operation *user) {
  auto blockOf = [](Operation *op) {
    while (isa<CompositeOp>(op->getParentOp()))
      op = op->getParentOp();
    return op->getBlock();
  };
  Chain chain;
  for (; chain.empty() || !isa<MatmulOp>(chain.back().first); value = chain.back().second) {
    value = yieldedFor(value);
    Operation *op = value.getDefiningOp();
    if (!op || usersOf(value).size() != 1 || blockOf(op) != blockOf(user) ||
        chain.size() > mostSteps)
      return {};
    auto matmul = dyn_cast<MatmulOp>(op);
    Value rows = op->hasTrait<Elementwise>() ? operandWithRows(op)
                 : matmul && isMatrix(matmul.getLhs()) && isMatrix(matmul.getRhs())
                     ? matmul.getLhs()
                     : Value();
    if (!rows)
      return {};
    chain.emplace_back(op, rows);
  }
  return chain;
}

struct Unflatten : GraphPattern<ReshapeOp> {
  using GraphPattern::GraphPattern;

  LogicalResult matchAndRewrite(ReshapeOp reshape, PatternRewriter &rewriter) const override {
    if (!isFullyKnown(reshape.getType()) || !isMatrix(reshape.getX()))
      return rewriter.notifyMatchFailure(reshape, "it does not reshape a matrix");
    sym::Dims shape(dimsOf(reshape));
    ArrayRef<sym::Expr> flat = dimsOf(reshape.getX());
    if (shape.size() < 3 || shape.back() != flat[1] ||
        sym::product(getContext(), ArrayRef<sym::Expr>(shape).drop_back()) != flat[0])
      return rewriter.notifyMatchFailure(reshape, "it does more than split the rows");
    Chain chain = findChain(reshape.getX(), reshape);
    if (chain.empty())
      return rewriter.notifyMatchFailure(reshape, "no product makes the rows for it alone");

    GraphBuilder b(rewriter, reshape, graph.symbols);
    Value value = chain.back().second;
    shape.back() = dimsOf(value).back();
    auto flattened = producerOf<ReshapeOp>(value);
    bool cancels = flattened && isFullyKnown(flattened.getX().getType()) &&
                   dimsOf(flattened.getX()) == ArrayRef<sym::Expr>(shape);
    value = cancels ? flattened.getX() : b.reshape(value, shape);
    for (auto [op, rows] : llvm::reverse(chain)) {
      SmallVector<Value> operands(op->getOperands());
      *llvm::find(operands, rows) = value;
      b.setLoc(op->getLoc());
      value = b.derived(op->getName().getStringRef(), operands, op->getAttrs());
    }
    replaceResult(rewriter, reshape, value);
    return success();
  }
};

struct UnflattenProducts : impl::UnflattenProductsBase<UnflattenProducts> {
  void runOnOperation() override { GraphRewriter(getOperation()).apply<Unflatten>(); }
};

} // namespace
} // namespace rx
