#include "dialect/TIR/AccessAnalysis.h"

#include "lib/Dialect/TIR/Footprint.h"
#include "mlir/IR/Verifier.h"

namespace rx::tir {
namespace {

using sym::Expr;

/// Reads are compared with writes pair by pair, so past this many pairs they are left undecided.
constexpr size_t maxPairs = 4096;

bool isOwnLoop(Operation *op) { return isa<BlockOp, ReduceOp, ForOp>(op); }

/// The innermost block that holds both ops.
Block *commonBlock(Operation *a, Operation *b) {
  Block *block = a->getBlock();
  while (!block->findAncestorOpInBlock(*b))
    block = block->getParentOp()->getBlock();
  return block;
}

/// Whether a store goes where a variable of the kernel's own says.
bool followsCounter(Operation *write) {
  auto store = dyn_cast<StoreOp>(write);
  return store && llvm::any_of(store.getIndices(), [](Value index) {
           auto cast = index.getDefiningOp<arith::IndexCastOp>();
           auto load = cast ? cast.getIn().getDefiningOp<LoadOp>() : nullptr;
           return load && load.getBuffer().getDefiningOp<AllocOp>();
         });
}

class BufferAnalysis {
public:
  BufferAnalysis(Value root, function_ref<bool(CallOp, unsigned)> isCoveredBy)
      : context(root.getContext()), home(root.getParentBlock()),
        shape(cast<BufferType>(root.getType()).getShape()),
        footprints(collectFootprints(root, indices, isCoveredBy)) {
    for (const Footprint &footprint : footprints)
      if (footprint.writes)
        writes.push_back(&footprint);
  }

  BufferUse run() {
    BufferUse use;
    use.firstWrite = writes.empty() ? nullptr : writes[0]->op;
    // Where a vector lands is not known, and trying to prove anything of it only takes long.
    bool hasVectors =
        llvm::any_of(writes, [](const Footprint *write) { return !write->flat.length.isKnown(); });
    use.covered = isFullyWritten()             ? sym::Truth::Yes
                  : !hasVectors && leavesGap() ? sym::Truth::No
                                               : sym::Truth::Unknown;
    size_t pairs = 0;
    for (const Footprint &read : footprints) {
      if (read.writes || readsNothing(read))
        continue;
      pairs += writes.size();
      if (pairs <= maxPairs && followsItsWrites(read))
        continue;
      use.mayReadEarly = true;
      if (pairs <= maxPairs && precedesItsWrites(read)) {
        use.earlyRead = read.op;
        break;
      }
    }
    return use;
  }

private:
  /// The axes between `op` and its ancestor in `scope`; missing if anything else lies between.
  std::optional<SmallVector<LoopAxis>> axesWithin(Operation *op, Block *scope) {
    SmallVector<LoopAxis> axes;
    for (; op->getBlock() != scope; op = op->getParentOp()) {
      if (!isOwnLoop(op->getParentOp()))
        return std::nullopt;
      SmallVector<LoopAxis> outer = indices.axesOf(op->getParentOp());
      axes.insert(axes.begin(), outer.begin(), outer.end());
    }
    return axes;
  }

  /// What `write` surely writes in one run of `scope`.
  std::optional<Box> writtenWithin(const Footprint &write, Block *scope, Coordinates coordinates,
                                   const sym::Prover &prover) {
    std::optional<Box> box = write.in(coordinates);
    std::optional<SmallVector<LoopAxis>> axes = axesWithin(write.op, scope);
    return write.exact && box && axes ? sweep(*box, *axes, prover) : std::nullopt;
  }

  Box whole(Coordinates coordinates) {
    Expr zero = Expr::constant(context, 0);
    if (coordinates == Coordinates::Flat)
      return {{zero, sym::product(context, shape)}};
    return Box(llvm::map_range(shape, [&](Expr size) { return Span{zero, size}; }));
  }

  /// An empty buffer needs no writes, so its sizes may be taken as positive.
  sym::Prover assumingNonEmpty(sym::Prover prover) {
    for (Expr size : shape)
      prover.assumeNonNegative(size - 1);
    return prover;
  }

  bool isEmpty() { return sym::product(context, shape).isConstant(0); }

  /// Such a read must stay valid when a pass removes the writes of an empty loop before it.
  bool readsNothing(const Footprint &read) {
    return isEmpty() || llvm::any_of(indices.axesAround(read.op), [](const LoopAxis &axis) {
             return axis.extent.getConstant().value_or(1) <= 0;
           });
  }

  bool isFullyWritten() {
    if (isEmpty())
      return true;
    sym::Prover prover = assumingNonEmpty({});
    return llvm::any_of(std::array{Coordinates::Axes, Coordinates::Flat}, [&](auto coordinates) {
      SmallVector<Box> boxes;
      for (const Footprint *write : writes)
        if (std::optional<Box> box = writtenWithin(*write, home, coordinates, prover))
          boxes.push_back(*box);
      return covers(boxes, whole(coordinates), prover);
    });
  }

  /// An upper bound on the number of elements that `write` ever writes.
  Expr countWritten(const Footprint &write) {
    SmallVector<LoopAxis> axes = indices.axesAround(write.op);
    Expr count = write.flat.length;
    bool dependsOnData = !write.flat.start.isKnown();
    for (Operation *op = write.op->getParentOp(); !isa<PrimFuncOp>(op); op = op->getParentOp())
      if (dependsOnData && !isOwnLoop(op) && !isa<scf::IfOp>(op))
        return Expr::unknown(context);
    for (const LoopAxis &axis : axes)
      if (dependsOnData || sym::contains(write.flat.start, axis.index))
        count = count * sym::max(extremeValue(axis.extent, axes, /*greatest=*/true), 0);
    return count;
  }

  /// The least and greatest index that `footprint` reaches on an axis, as `axes` run.
  std::pair<Expr, Expr> reach(Span span, ArrayRef<LoopAxis> axes) {
    return {extremeValue(span.start, axes, false), extremeValue(span.end() - 1, axes, true)};
  }

  /// Whether an element stays unwritten whenever the symbols are large. Small sizes prove nothing:
  /// one row is all of a buffer that has one row.
  bool leavesGap() {
    sym::SymbolSet symbols;
    // A compaction's result is only as large as its counter gets.
    if (llvm::none_of(writes, [](const Footprint *write) { return followsCounter(write->op); }))
      for (Expr size : shape)
        sym::collectSymbols(size, symbols);
    sym::Prover large;
    for (Expr symbol : symbols)
      large.assumeNonNegative(symbol - (1 << 12));
    // A size such as `128 - n` rules large symbols out, and anything would follow from them.
    if (llvm::any_of(shape, [&](Expr size) { return large.provesNonNegative(-size); }))
      large = sym::Prover();

    Expr unwritten = sym::product(context, shape);
    for (const Footprint *write : writes)
      unwritten = unwritten - countWritten(*write);
    if (writes.empty() || large.provesNonNegative(unwritten - 1))
      return true;

    for (auto [axis, size] : llvm::enumerate(shape)) {
      bool sparesFirst = true, sparesLast = true;
      for (const Footprint *write : writes) {
        if (!write->byAxes)
          return false;
        auto [low, high] = reach((*write->byAxes)[axis], indices.axesAround(write->op));
        sparesFirst = sparesFirst && large.provesNonNegative(low - 1);
        sparesLast = sparesLast && large.provesNonNegative(size - high - 2);
      }
      if (sparesFirst || sparesLast)
        return true;
    }
    return false;
  }

  bool followsItsWrites(const Footprint &read) {
    sym::Prover prover = assumingNonEmpty(indices.proverAt(read.op));
    return llvm::any_of(std::array{Coordinates::Axes, Coordinates::Flat}, [&](auto coordinates) {
      SmallVector<Box> boxes;
      for (const Footprint *write : writes)
        if (write < &read)
          if (auto box =
                  writtenWithin(*write, commonBlock(write->op, read.op), coordinates, prover))
            boxes.push_back(*box);
      std::optional<Box> wanted = read.in(coordinates);
      return covers(boxes, whole(coordinates), prover) ||
             (wanted && covers(boxes, *wanted, prover));
    });
  }

  /// Whether the first or the last run of `read` sees an element that no write has reached.
  bool precedesItsWrites(const Footprint &read) {
    return read.exact && llvm::any_of(std::array{false, true}, [&](bool lastRun) {
             return llvm::all_of(writes, [&](const Footprint *write) {
               return (write > &read && comesAfter(*write, read, lastRun)) ||
                      (isUnconditional(read.op) && misses(*write, read, lastRun));
             });
           });
  }

  /// Whether `axes` are not empty in just some iterations of the loops around `op`, as the inner
  /// loop of a triangular solve is in the first.
  bool runsEveryTime(ArrayRef<LoopAxis> axes, Operation *op) {
    sym::Prover prover;
    sym::SymbolSet loopIndices;
    for (const LoopAxis &outer : indices.axesAround(op))
      loopIndices.insert(outer.index);
    return llvm::all_of(axes, [&](const LoopAxis &axis) {
      auto limits = [&](Expr index) { return sym::contains(axis.extent, index); };
      return axis.extent.isKnown() &&
             (llvm::none_of(loopIndices, limits) || prover.provesNonNegative(axis.extent - 1));
    });
  }

  /// For a write later in the text: whether no earlier iteration of a shared loop can matter.
  bool comesAfter(const Footprint &write, const Footprint &read, bool lastRun) {
    Block *shared = commonBlock(write.op, read.op);
    bool sharesLoop = false, sharesForeignLoop = false;
    for (Operation *op = shared->getParentOp(); !isa<PrimFuncOp>(op); op = op->getParentOp()) {
      sharesLoop |= !isa<scf::IfOp>(op);
      sharesForeignLoop |= !isa<scf::IfOp>(op) && !isOwnLoop(op);
    }
    std::optional<SmallVector<LoopAxis>> inner = axesWithin(read.op, shared);
    if (!sharesLoop || (!lastRun && inner && runsEveryTime(*inner, read.op)))
      return true;
    // Each iteration updates an element of its own.
    Expr offset = read.flat.start;
    return !sharesForeignLoop && offset.isKnown() && offset == write.flat.start &&
           llvm::all_of(indices.axesAround(&shared->front()),
                        [&](const LoopAxis &axis) { return sym::contains(offset, axis.index); });
  }

  /// Whether `write` never touches an element that the first or last run of `read` reads.
  bool misses(const Footprint &write, const Footprint &read, bool lastRun) {
    if (!write.byAxes || !read.byAxes || !runsEveryTime(indices.axesAround(read.op), read.op))
      return false;
    sym::Substitution run;
    sym::Prover prover = assumingNonEmpty(indices.proverAt(read.op));
    SmallVector<LoopAxis> writeAxes = indices.axesAround(write.op);
    for (const LoopAxis &axis : indices.axesAround(read.op)) {
      Expr index = lastRun ? sym::substitute(axis.extent - 1, run) : Expr::constant(context, 0);
      run[axis.index] = index;
    }
    // Before the first run of the read, the loops that both share are in their first iteration.
    if (!lastRun)
      llvm::erase_if(writeAxes, [&](const LoopAxis &axis) { return run.contains(axis.index); });
    for (auto [written, wanted] : llvm::zip(*write.byAxes, *read.byAxes)) {
      auto [low, high] = reach(written, writeAxes);
      Expr element = lastRun ? wanted.end() - 1 : wanted.start;
      if (prover.provesNonNegative(sym::substitute(low - element - 1, run)) ||
          prover.provesNonNegative(sym::substitute(element - high - 1, run)))
        return true;
    }
    return false;
  }

  MLIRContext *context;
  Block *home;
  ArrayRef<Expr> shape;
  IndexAnalysis indices;
  SmallVector<Footprint> footprints;
  SmallVector<const Footprint *> writes;
};

/// A store or a call that may write the buffer; null if there is none.
Operation *findWrite(Value buffer) {
  Operation *write = nullptr;
  forEachUse(buffer, [&](OpOperand &use) {
    if (hasEffect<MemoryEffects::Write>(use.getOwner(), use.get()))
      write = use.getOwner();
  });
  return write;
}

} // namespace

BufferUse analyzeBuffer(Value root, function_ref<bool(CallOp, unsigned)> isCoveredBy) {
  return BufferAnalysis(root, isCoveredBy).run();
}

LogicalResult inferAccess(PrimFuncOp kernel, const llvm::BitVector &undeclared) {
  auto modes = llvm::map_to_vector(getParameters(kernel), [](auto &p) { return p.access; });
  auto assign = [&](function_ref<Access(Value)> modeOf) {
    for (unsigned index : undeclared.set_bits())
      if (isa<BufferType>(kernel.getArgument(index).getType()))
        modes[index] = modeOf(kernel.getArgument(index));
    kernel.setAccessAttr(getAccessArray(kernel.getContext(), modes));
  };
  assign([](Value) { return Access::InOut; });
  if (failed(mlir::verify(kernel)))
    return failure();
  assign([](Value buffer) {
    if (!findWrite(buffer))
      return Access::Read;
    BufferUse use = analyzeBuffer(buffer);
    return use.earlyRead || use.covered == sym::Truth::No ? Access::InOut : Access::Out;
  });
  return success();
}

LogicalResult verifyAccess(PrimFuncOp kernel) {
  for (auto [buffer, parameter] : llvm::zip(kernel.getArguments(), getParameters(kernel))) {
    auto refuse = [&, &parameter = parameter](Operation *op, StringRef problem) {
      InFlightDiagnostic error = emitError(op ? op->getLoc() : parameter.location)
                                 << describeParameter(kernel, parameter) << " is '"
                                 << stringifyAccess(parameter.access) << "', but " << problem;
      error.attachNote(parameter.location) << "declare it 'inout' if that is intended";
      return error;
    };
    if (parameter.access == Access::Read) {
      if (Operation *write = findWrite(buffer))
        return refuse(write, isa<StoreOp>(write) ? "this store writes it" : "this call writes it");
    } else if (parameter.access == Access::Out) {
      BufferUse use = analyzeBuffer(buffer);
      if (use.earlyRead)
        return refuse(use.earlyRead, "is read here before it is written");
      if (use.covered == sym::Truth::No)
        return refuse(use.firstWrite,
                      use.firstWrite ? "is left partly unwritten" : "is never written");
    }
  }
  return success();
}

} // namespace rx::tir
