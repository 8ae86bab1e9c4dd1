#include "dialect/TIR/IndexAnalysis.h"
#include "lib/Transforms/Passes.h"

namespace rx {
#define GEN_PASS_DEF_INSERTBOUNDSCHECKS
#include "lib/Transforms/Passes.h.inc"

namespace {

using sym::Expr;

class BoundsChecker {
public:
  BoundsChecker(tir::PrimFuncOp kernel, bool all)
      : kernel(kernel), all(all), builder(kernel.getContext()) {}

  void check(Operation *access, Value buffer, ValueRange position) {
    ArrayRef<Expr> shape = cast<tir::BufferType>(buffer.getType()).getShape();
    sym::Prover prover = indices.proverAt(access);
    for (auto [axis, value, size] : llvm::enumerate(position, shape)) {
      Expr index = indices.toExpr(value);
      if (prover.provesNonNegative(index) && prover.provesNonNegative(size - index - 1))
        continue;
      std::string where = " is out of range for axis " + std::to_string(axis) + " of " +
                          nameOf(buffer) + ", which has size ";
      if (!checkOnEntry(access, index, size, where) && (all || !index.isKnown()))
        checkAtAccess(access, value, size, where);
    }
  }

private:
  std::string nameOf(Value buffer) {
    auto argument = dyn_cast<BlockArgument>(buffer);
    return argument
               ? tir::describeParameter(kernel, tir::getParameters(kernel)[argument.getArgNumber()])
               : "a buffer in '" + kernel.getName().str() + "'";
  }

  bool checkOnEntry(Operation *access, Expr index, Expr size, const std::string &where) {
    SmallVector<tir::LoopAxis> axes = indices.axesAround(access);
    Expr low = tir::extremeValue(index, axes, false), high = tir::extremeValue(index, axes, true);
    // Positive only if every loop around the access runs.
    Expr runs = Expr::constant(kernel.getContext(), 1);
    for (const tir::LoopAxis &axis : axes)
      runs = sym::min(runs, axis.extent);
    if (!tir::isUnconditional(access) || !sym::allKnown({low, high, runs}) ||
        llvm::any_of(axes,
                     [&](const tir::LoopAxis &axis) { return sym::contains(runs, axis.index); }))
      return false;

    builder.setInsertionPointToStart(&kernel.getBody().front());
    for (auto [extreme, excess] : {std::pair(low, -low), std::pair(high, high - size + 1)}) {
      sym::Condition condition{sym::min(runs, excess), sym::Relation::AtMost, runs * 0, {}};
      condition.message << "index " << extreme << where << size;
      if (!sym::provesAtMost(condition.lhs, condition.rhs))
        builder.create<sym::CheckOp>(access->getLoc(), condition);
    }
    return true;
  }

  void checkAtAccess(Operation *access, Value index, Expr size, const std::string &where) {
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
  OpBuilder builder;
  tir::IndexAnalysis indices;
};

struct InsertBoundsChecks : impl::InsertBoundsChecksBase<InsertBoundsChecks> {
  using Base::Base;

  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<tir::PrimFuncOp>()) {
      BoundsChecker checker(kernel, all);
      // Vector accesses come from schedules, which keep within the scalar accesses' bounds.
      kernel.walk([&](Operation *op) {
        if (auto load = dyn_cast<tir::LoadOp>(op); load && !isa<VectorType>(load.getType()))
          checker.check(op, load.getBuffer(), load.getIndices());
        else if (auto store = dyn_cast<tir::StoreOp>(op);
                 store && !isa<VectorType>(store.getValue().getType()))
          checker.check(op, store.getBuffer(), store.getIndices());
      });
    }
  }
};

} // namespace
} // namespace rx
