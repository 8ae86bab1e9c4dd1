#include "dialect/TIR/IndexAnalysis.h"
#include "lib/Analysis/Interval.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_INSERTBOUNDSCHECKS
#include "lib/Transforms/Passes.h.inc"

namespace {

using sym::Expr;

constexpr int deepestClamp = 4;

class BoundsChecker {
public:
  BoundsChecker(tir::PrimFuncOp kernel, bool all) : kernel(kernel), all(all) {}

  LogicalResult check(RewriterBase &rewriter, Operation *access, Value buffer,
                      ValueRange position) {
    ArrayRef<Expr> shape = cast<tir::BufferType>(buffer.getType()).getShape();
    sym::Prover prover = indices.proverAt(access);
    bool isProved = true, isChecked = false;
    for (auto [axis, value, size] : llvm::enumerate(position, shape)) {
      Expr index = indices.toExpr(value);
      if (prover.provesNonNegative(index) && prover.provesNonNegative(size - index - 1))
        continue;
      if (isBoundedBy(value, size, /*usesExtents=*/true) ||
          (isClamped(value, size * 0, /*above=*/false, prover) &&
           isClamped(value, size - 1, /*above=*/true, prover)))
        continue;
      std::string where = " is out of range for axis " + std::to_string(axis) + " of " +
                          nameOf(buffer) + ", which has size ";
      if (auto conditions = conditionsOnEntry(access, index, size, where)) {
        rewriter.setInsertionPointToStart(&kernel.getBody().front());
        for (const sym::Condition &condition : *conditions)
          rewriter.create<sym::CheckOp>(access->getLoc(), condition);
        isChecked |= !conditions->empty();
      } else if (all || !index.isKnown()) {
        checkAtAccess(rewriter, access, value, size, where);
        isChecked = true;
      } else {
        isProved = false;
      }
    }
    if (isChecked)
      return success();
    return rewriter.notifyMatchFailure(access, isProved
                                                   ? "the indices are proved to be in range"
                                                   : "such an index is tested only with 'all'");
  }

private:
  /// Whether minima and maxima keep a value, which may be anything, from passing the limit.
  bool isClamped(Value value, Expr limit, bool above, const sym::Prover &prover, int depth = 0) {
    Operation *op = value.getDefiningOp();
    if (Expr known = indices.toExpr(value); known.isKnown())
      return depth && prover.provesNonNegative(above ? limit - known : known - limit);
    if (depth > deepestClamp ||
        !isa_and_nonnull<arith::MinSIOp, arith::MaxSIOp, arith::IndexCastOp>(op) ||
        !(value.getType().isIndex() || value.getType().isInteger(64)))
      return false;
    auto holds = [&](Value operand) { return isClamped(operand, limit, above, prover, depth + 1); };
    return isa<arith::MinSIOp>(op) == above ? llvm::any_of(op->getOperands(), holds)
                                            : llvm::all_of(op->getOperands(), holds);
  }

  std::string nameOf(Value buffer) {
    auto argument = dyn_cast<BlockArgument>(buffer);
    return argument
               ? tir::describeParameter(kernel, tir::getParameters(kernel)[argument.getArgNumber()])
               : "a buffer in '" + kernel.getName().str() + "'";
  }

  /// What is left to test when the kernel starts, if the extremes of the index are evident.
  std::optional<SmallVector<sym::Condition, 2>>
  conditionsOnEntry(Operation *access, Expr index, Expr size, const std::string &where) {
    SmallVector<tir::LoopAxis> axes = indices.axesAround(access);
    Expr low = tir::extremeValue(index, axes, false), high = tir::extremeValue(index, axes, true);
    // Positive only if every loop around the access runs.
    Expr runs = Expr::constant(kernel.getContext(), 1);
    for (const tir::LoopAxis &axis : axes)
      runs = sym::min(runs, axis.extent);
    if (!tir::isUnconditional(access) || !sym::allKnown({low, high, runs}) ||
        llvm::any_of(axes,
                     [&](const tir::LoopAxis &axis) { return sym::contains(runs, axis.index); }))
      return std::nullopt;

    SmallVector<sym::Condition, 2> conditions;
    for (auto [extreme, excess] : {std::pair(low, -low), std::pair(high, high - size + 1)}) {
      sym::Condition condition{sym::min(runs, excess), sym::Relation::AtMost, runs * 0, {}};
      condition.message << "index " << extreme << where << size;
      if (!sym::provesAtMost(condition.lhs, condition.rhs))
        conditions.push_back(condition);
    }
    return conditions;
  }

  static void checkAtAccess(OpBuilder &builder, Operation *access, Value index, Expr size,
                            const std::string &where) {
    Location location = access->getLoc();
    builder.setInsertionPoint(access);
    Value limit = builder.create<tir::DimOp>(location, size);
    Value inRange =
        builder.create<arith::CmpIOp>(location, arith::CmpIPredicate::ult, index, limit);
    builder.create<tir::AssertOp>(location, inRange, builder.getStrArrayAttr({"index ", where, ""}),
                                  ValueRange{index, limit});
  }

  tir::PrimFuncOp kernel;
  bool all;
  tir::IndexAnalysis indices;
};

template <typename Op>
struct CheckAccess : OpRewritePattern<Op> {
  CheckAccess(MLIRContext *context, BoundsChecker &checker)
      : OpRewritePattern<Op>(context), checker(checker) {}

  LogicalResult matchAndRewrite(Op access, PatternRewriter &rewriter) const override {
    if (llvm::any_of(access->getOperandTypes(), llvm::IsaPred<VectorType>) ||
        llvm::any_of(access->getResultTypes(), llvm::IsaPred<VectorType>))
      return rewriter.notifyMatchFailure(access,
                                         "vectors come from schedules, which keep in bounds");
    return checker.check(rewriter, access, access.getBuffer(), access.getIndices());
  }

  BoundsChecker &checker;
};

struct InsertBoundsChecks : impl::InsertBoundsChecksBase<InsertBoundsChecks> {
  using Base::Base;

  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<tir::PrimFuncOp>()) {
      BoundsChecker checker(kernel, all);
      auto rewriter = InOrderRewriter::with<CheckAccess<tir::LoadOp>, CheckAccess<tir::StoreOp>>(
          &getContext(), checker);
      kernel.walk([&](Operation *op) { rewriter.rewrite(op); });
    }
  }
};

} // namespace
} // namespace rx
