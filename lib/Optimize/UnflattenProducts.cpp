#include "lib/Optimize/GraphBuilder.h"
#include "lib/Optimize/Passes.h"
#include "lib/Rewrite/DeadCode.h"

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

void unflatten(ReshapeOp reshape, SymbolTableCollection &symbols) {
  if (!isFullyKnown(reshape.getType()) || !isMatrix(reshape.getX()))
    return;
  sym::Dims shape(dimsOf(reshape));
  ArrayRef<sym::Expr> flat = dimsOf(reshape.getX());
  if (shape.size() < 3 || shape.back() != flat[1] ||
      sym::product(reshape.getContext(), ArrayRef<sym::Expr>(shape).drop_back()) != flat[0])
    return;

  // From the last op back to the product, each with the operand that has the rows.
  SmallVector<std::pair<Operation *, Value>> chain;
  for (Value value = reshape.getX(); chain.empty() || !isa<MatmulOp>(chain.back().first);
       value = chain.back().second) {
    Operation *op = value.getDefiningOp();
    if (!op || !value.hasOneUse() || op->getBlock() != reshape->getBlock() ||
        chain.size() > mostSteps)
      return;
    auto matmul = dyn_cast<MatmulOp>(op);
    Value rows = op->hasTrait<Elementwise>() ? operandWithRows(op)
                 : matmul && isMatrix(matmul.getLhs()) && isMatrix(matmul.getRhs())
                     ? matmul.getLhs()
                     : Value();
    if (!rows)
      return;
    chain.emplace_back(op, rows);
  }

  GraphBuilder b(reshape, symbols);
  Value value = chain.back().second;
  shape.back() = dimsOf(value).back();
  auto flattened = value.getDefiningOp<ReshapeOp>();
  bool cancels = flattened && isFullyKnown(flattened.getX().getType()) &&
                 dimsOf(flattened.getX()) == ArrayRef<sym::Expr>(shape);
  value = cancels ? flattened.getX() : b.reshape(value, shape);
  for (auto [op, rows] : llvm::reverse(chain)) {
    SmallVector<Value> operands(op->getOperands());
    *llvm::find(operands, rows) = value;
    b.setLoc(op == chain.front().first ? reshape.getLoc() : op->getLoc());
    value = b.derived(op->getName().getStringRef(), operands, op->getAttrs());
  }
  value.setType(reshape.getType());
  reshape.replaceAllUsesWith(value);
}

struct UnflattenProducts : impl::UnflattenProductsBase<UnflattenProducts> {
  void runOnOperation() override {
    SymbolTableCollection symbols;
    for (auto function : getOperation().getOps<FuncOp>()) {
      function.walk([&](ReshapeOp reshape) { unflatten(reshape, symbols); });
      attachSymbolOperands(function);
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace rx
