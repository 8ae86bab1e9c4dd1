// Indices that are provably out of bounds.
#include "dialect/TIR/AccessAnalysis.h"
#include "dialect/TIR/IndexAnalysis.h"
#include "lib/Dialect/Sym/Polynomial.h"

namespace rx::tir {

using sym::Expr;

/// A value of `index` that is surely reached and is provably outside `[0, size)`; otherwise null.
static Expr findStrayValue(Expr index, Expr size, ArrayRef<LoopAxis> axes,
                           const sym::Prover &prover) {
  auto strays = [&](Expr value) {
    return prover.provesNonNegative(-value - 1) || prover.provesNonNegative(value - size);
  };
  Expr low = extremeValue(index, axes, false), high = extremeValue(index, axes, true);
  if (low.isKnown() && high.isKnown())
    return strays(low) ? low : strays(high) ? high : Expr();
  sym::SymbolSet symbols;
  sym::collectSymbols(index, symbols);
  auto isAxis = [&](Expr symbol) {
    return llvm::any_of(axes, [&](const LoopAxis &axis) { return axis.index == symbol; });
  };
  if (!index.isKnown() || !size.getConstant() || !llvm::all_of(symbols, isAxis))
    return {};

  // An index without evident extremes, such as a remainder, is tried in its first iterations.
  constexpr int64_t iterations = 128;
  auto moving = llvm::to_vector(llvm::make_filter_range(
      llvm::reverse(axes), [&](const LoopAxis &axis) { return symbols.contains(axis.index); }));
  for (int64_t iteration = 0; iteration < iterations; ++iteration) {
    llvm::SmallDenseMap<Expr, int64_t> point;
    int64_t rest = iteration;
    for (const LoopAxis &axis : moving) {
      int64_t extent = axis.extent.getConstant().value_or(1);
      point[axis.index] = rest % extent;
      rest /= extent;
    }
    if (rest)
      break;
    std::optional<int64_t> value = sym::evaluate(index, [&](Expr axis) { return point.at(axis); });
    if (value && (*value < 0 || *value >= size.getValue()))
      return Expr::constant(index.getContext(), *value);
  }
  return {};
}

/// Whether the loop runs unless a size is zero. One over whole vectors of a row does not.
static bool runsForAnySize(const LoopAxis &axis) {
  Expr least =
      sym::replaceAtoms(axis.extent, [](Expr atom) { return atom.isSymbol() ? atom + 1 : Expr(); });
  return sym::Prover().provesNonNegative(least - 1);
}

/// The indices that were tried already, each with its size and its block.
using Tried = DenseSet<std::tuple<Expr, Expr, Block *>>;

static LogicalResult verifyIndices(Operation *access, Value buffer, ValueRange position,
                                   IndexAnalysis &indices, Tried &tried) {
  if (!isUnconditional(access))
    return success();
  SmallVector<LoopAxis> axes = indices.axesAround(access);
  for (const LoopAxis &axis : axes) {
    // In a loop that never runs, or only for some outer indices, the extremes may not be reached.
    auto limits = [&](const LoopAxis &other) { return sym::contains(other.extent, axis.index); };
    if (sym::provesAtMost(axis.extent, Expr::constant(access->getContext(), 0)) ||
        llvm::any_of(axes, limits))
      return success();
  }
  ArrayRef<Expr> shape = cast<BufferType>(buffer.getType()).getShape();
  // A vector may start in a later row than its other indices name.
  bool isVector = llvm::any_of(access->getResultTypes(), llvm::IsaPred<VectorType>);
  for (auto [axis, value, size] : llvm::enumerate(position, shape)) {
    if (isVector && axis && axis + 1 == shape.size())
      continue;
    Expr index = indices.toExpr(value);
    if (!tried.insert({index, size, access->getBlock()}).second ||
        llvm::any_of(axes,
                     [&, size = size](auto &a) { return a.index == index && a.extent == size; }))
      continue;
    Expr stray = findStrayValue(index, size, axes, indices.proverAt(access));
    // Callers may check the sizes against a short buffer, and so keep such a loop from running.
    Expr largest = Expr::constant(access->getContext(), std::numeric_limits<int32_t>::max());
    if (!stray || (sym::provesAtMost(size, largest) && !llvm::all_of(axes, runsForAnySize)))
      continue;
    InFlightDiagnostic error = emitError(access->getLoc())
                               << "index out of bounds: it reaches " << toString(stray)
                               << " on axis " << axis << " of ";
    if (auto argument = dyn_cast<BlockArgument>(buffer))
      error << "'"
            << getParameters(access->getParentOfType<PrimFuncOp>())[argument.getArgNumber()]
                   .name.getValue()
            << "', ";
    return error << "a buffer of shape " << sym::toString(shape);
  }
  return success();
}

LogicalResult verifyBounds(PrimFuncOp kernel) {
  IndexAnalysis indices;
  Tried tried;
  LogicalResult result = success();
  kernel.walk([&](Operation *op) {
    if (auto load = dyn_cast<LoadOp>(op); load && !load.getMask())
      result = verifyIndices(op, load.getBuffer(), load.getIndices(), indices, tried);
    else if (auto store = dyn_cast<StoreOp>(op); store && !store.getMask())
      result = verifyIndices(op, store.getBuffer(), store.getIndices(), indices, tried);
    // What follows a run-time check may never be reached.
    bool stops = failed(result) || isa<AssertOp, sym::CheckOp>(op);
    return stops ? WalkResult::interrupt() : WalkResult::advance();
  });
  return result;
}

} // namespace rx::tir
