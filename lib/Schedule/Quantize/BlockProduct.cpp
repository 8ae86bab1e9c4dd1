#include "lib/Schedule/Quantize/BlockProduct.h"

#include "lib/Dialect/TIR/Marks.h"
#include "lib/Schedule/Tiles/BlockContraction.h"

namespace rx::schedule {
namespace {

/// The least magnitude whose unit has a finite inverse.
constexpr float leastMagnitude = 0x1p-118;

/// Each has the row axes, and then one for the blocks.
struct RoundedRows {
  Value bytes, units;
  /// `unit * sum(bytes)`, times the matrix's zero if it has one. Null if nothing needs it.
  Value sums;
};

Values joined(ValueRange first, ValueRange second) {
  Values both(first);
  llvm::append_range(both, second);
  return both;
}

RoundedRows roundRows(const Contraction &c, const BlockMatrix &matrix, bool limitsPairs,
                      const CallSite &site) {
  KernelDraft draft(site.location);
  KernelWriter b(draft);
  int64_t blockSteps = matrix.parts.blockSteps, steps = matrix.formula.countSteps();
  auto elementAt = [&](ValueRange block, Value within) {
    Value step = b.add(b.mul(block.back(), blockSteps), within);
    IRMapping axes;
    axes.map(c.rowAxes, block),
        axes.map(matrix.formula.step, b.clampIndex(step, steps, blockSteps));
    Value element = b.copy(matrix.formula.draft, c.a.value, axes);
    return steps % blockSteps ? b.select(b.less(step, b.index(steps)), element, b.real(0))
                              : element;
  };
  sym::Dims blocks;
  for (BlockArgument axis : c.rowAxes)
    blocks.push_back(c.block.getDomain()[axis.getArgNumber()]);
  blocks.push_back(b.expr(matrix.countBlocks()));
  sym::Dims elements = blocks;
  elements.push_back(b.expr(blockSteps));
  Value bytes = b.output(elements, b.getI8Type(), site),
        units = b.output(blocks, b.getF32Type(), site);
  Value inverses = b.allocate(blocks, b.getF32Type());

  Values at = b.enter(blocks);
  Value least = b.word(llvm::bit_cast<int32_t>(leastMagnitude));
  Value largest =
      b.reduce(blockSteps / (1 + limitsPairs), least, [&](ValueRange step, ValueRange most) {
         Value first = elementAt(at, b.mul(step.front(), 1 + limitsPairs)),
               own = b.magnitudeOf(first);
         if (limitsPairs) {
           Value second = elementAt(at, b.add(b.mul(step.front(), 2), 1));
           own =
               b.max(b.max(own, b.magnitudeOf(second)), b.magnitudeOf(b.addNumbers(first, second)));
         }
         return Values{b.max(most.front(), own)};
       }).front();
  b.store(b.times(b.fromBits(largest), b.real(1.0 / INT8_MAX)), units, at);
  b.store(b.over(b.real(INT8_MAX), b.fromBits(largest)), inverses, at);

  at = b.enter(elements);
  ValueRange block = ValueRange(at).drop_back();
  Value byte =
      b.round(b.times(elementAt(block, at.back()), b.create<tir::LoadOp>(inverses, block)));
  b.store(b.convertInteger(byte, b.getI8Type()), bytes, at);

  if (matrix.parts.zero != 0 || matrix.parts.offset) {
    at = b.enter(blocks);
    Value total = b.reduce(blockSteps, b.word(0), [&](ValueRange step, ValueRange sum) {
                     Value own = b.create<tir::LoadOp>(bytes, joined(at, step));
                     return Values{b.add(sum.front(), b.convertInteger(own, b.getI32Type()))};
                   }).front();
    Value factor = b.real(matrix.parts.offset ? 1 : matrix.parts.zero);
    b.store(b.times(b.times(b.toFloat(total), factor), b.create<tir::LoadOp>(units, at)),
            b.output(blocks, b.getF32Type(), site), at);
  }
  ResultRange results = site.call(draft, "quantize").getResults();
  return {results[0], results[1], results.size() > 2 ? Value(results[2]) : Value()};
}

} // namespace

void multiplyInBlocks(const Contraction &c, const BlockMatrix &matrix, bool limitsPairs,
                      const CallSite &site) {
  RoundedRows rows = roundRows(c, matrix, limitsPairs, site);
  const ScaledCode &parts = matrix.parts;
  KernelWriter b(matrix.formula.draft);
  b.setInsertionPoint(c.reduce);
  auto addBlock = [&](ValueRange block, ValueRange carried) {
    Values at = joined(ArrayRef(c.rowAxes), block);
    auto addProduct = [&](ValueRange step, ValueRange sum) {
      Value byte = b.read(rows.bytes, joined(at, b.add(b.mul(step[0], stepsInRound), step[1])));
      Value code = matrix.readCode(b, c.column, block.front(), step[0], step[1]);
      return Values{b.add(sum.front(), b.mul(b.convertInteger(byte, b.getI32Type()), code))};
    };
    Value integers =
        b.reduce({parts.blockSteps / stepsInRound, stepsInRound}, b.word(0), addProduct).front();
    if (limitsPairs)
      integers.getDefiningOp()->setAttr(pairsFitAttrName, b.getUnitAttr());
    Value term = b.times(b.toFloat(integers), b.read(rows.units, at));
    if (parts.zero != 0)
      term = b.addNumbers(term, b.read(rows.sums, at));
    term = b.times(term, matrix.readSteady(b, parts.scale, c.column, block.front()));
    if (parts.offset)
      term = b.addNumbers(term, b.times(matrix.readSteady(b, parts.offset, c.column, block.front()),
                                        b.read(rows.sums, at)));
    return Values{b.addNumbers(carried.front(), term)};
  };
  Value total = b.reduce(matrix.countBlocks(), b.real(0), addBlock).front();
  if (parts.unit)
    total = b.times(total, matrix.readSteady(b, parts.unit, c.column, b.index(0)));
  if (Value init = c.reduce.getInits().front(); !matchPattern(init, m_AnyZeroFloat()))
    total = b.addNumbers(init, total);
  c.reduce.getResult(0).replaceAllUsesWith(total);
  c.reduce.erase();
}

} // namespace rx::schedule
