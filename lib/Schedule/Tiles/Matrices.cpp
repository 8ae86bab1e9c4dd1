#include "lib/Schedule/Tiles/Matrices.h"

namespace rx::schedule {

void multiplyMatrices(LoopBuilder &b, const MatrixProduct &p, Value condition,
                      function_ref<void()> inVectors) {
  ArrayRef<sym::Expr> shape = p.b.getType().getShape();
  auto branch = b.create<scf::IfOp>(condition, /*withElseRegion=*/true);
  branch->setAttr(eitherSideAttrName, b.getUnitAttr());
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  b.foldNest({p.rows, b.index(shape[1])}, {}, [&](ValueRange at, ValueRange) {
    Value before = b.loadVector(p.sums, at, 1);
    Value start = b.create<arith::SelectOp>(p.resumes, before, b.zero(before.getType()));
    Values total = b.fold(b.index(shape[0]), start, [&](Value step, ValueRange sum) {
      Value lhs = b.loadVector(p.a, {at[0], step, b.index(0)}, shape[2].getValue());
      Value rhs = b.loadVector(p.b, {step, at[1], b.index(0)}, shape[2].getValue());
      return Values{b.create<tir::DotOp>(cast<VectorType>(start.getType()), sum.front(), lhs, rhs,
                                         p.isLhsUnsigned, p.isRhsUnsigned)};
    });
    b.create<tir::StoreOp>(total.front(), p.sums, at);
    return Values();
  });
  b.setInsertionPointToStart(branch.elseBlock());
  inVectors();
}

} // namespace rx::schedule
