// How a block's points are spread over workgroups and their invocations.
#include "lib/CodeGen/SPIRV/BoundLoops.h"
#include "lib/CodeGen/Types/Types.h"
#include "lib/Schedule/Loops/BlockedSum.h"

namespace rx::vulkan {
namespace {

/// The largest workgroup that every device has.
constexpr uint32_t groupSize = 128;
constexpr uint32_t reductionSize = 64;
/// An invocation keeps 4 by 4 sums in registers, and a workgroup takes 16 terms at a time.
constexpr uint32_t patch = 4, tileRows = 32, tileColumns = 64, tileDepth = 16;
/// Tiles sum so many terms in order, and then compensate as any other sum does at each step.
constexpr uint32_t blockDepth = 512;

struct Axes {
  SmallVector<BlockArgument> values;
  sym::Dims extents;

  /// A negative extent counts as zero.
  sym::Expr points(MLIRContext *context) const {
    return sym::product(context, llvm::map_to_vector(extents, [](sym::Expr extent) {
                          return sym::max(extent, 0);
                        }));
  }
  void bind(ShaderEmitter &b, Id flat) const { b.bindPoint(values, extents, flat); }
};

template <typename Loop>
Axes axesOf(Loop loop) {
  return {llvm::to_vector(loop.getAxes()), loop.getDomain()};
}

/// Whether some load behind `value` walks through memory as `axis` does.
bool runsAlong(Value value, Value axis) {
  return llvm::any_of(sourcesOf(value), [&](Value source) {
    auto load = source.getDefiningOp<tir::LoadOp>();
    return load && !load.getIndices().empty() && sourcesOf(load.getIndices().back()).contains(axis);
  });
}

/// A block's only reduction, whose terms the invocations of a workgroup may share out.
struct Fold {
  tir::ReduceOp reduce;
  Operation *combine;
  Value term;

  static std::optional<Fold> match(tir::BlockOp block) {
    auto reductions = llvm::to_vector(block.getOps<tir::ReduceOp>());
    if (reductions.size() != 1 || reductions[0].getNumResults() != 1 ||
        reductions[0].getAxes().empty())
      return std::nullopt;
    tir::ReduceOp reduce = reductions[0];
    // No invocation may leave before a barrier, or read what it should have written first.
    WalkResult unfit = block.walk([&](Operation *op) {
      bool isEarly = isa<tir::StoreOp>(op) &&
                     block.getBody()->findAncestorOpInBlock(*op)->isBeforeInBlock(reduce);
      return isEarly || isa<tir::AssertOp, tir::AllocOp>(op) ? WalkResult::interrupt()
                                                             : WalkResult::advance();
    });
    using namespace arith;
    Value carried = reduce.getCarried()[0];
    Operation *combine = reduce.getBody()->getTerminator()->getOperand(0).getDefiningOp();
    if (unfit.wasInterrupted() || !carried.hasOneUse() || *carried.user_begin() != combine ||
        !isa<AddFOp, AddIOp, MulFOp, MulIOp, MaximumFOp, MinimumFOp, MaxSIOp, MinSIOp, MaxUIOp,
             MinUIOp>(combine) ||
        !carried.getType().isIntOrFloat() || carried.getType().getIntOrFloatBitWidth() < 32)
      return std::nullopt;
    return Fold{reduce, combine, combine->getOperand(combine->getOperand(0) == carried)};
  }

  Id termAt(ShaderEmitter &b, Id step) const {
    return b.scoped([&] { return axesOf(reduce).bind(b, step), Ids{b.valueOf(term)}; })[0];
  }

  Id merge(ShaderEmitter &b, Id lhs, Id rhs) const {
    return b.scoped([&] {
      b.bind(combine->getOperand(0), lhs);
      b.bind(combine->getOperand(1), rhs);
      return Ids{b.valueOf(combine->getResult(0))};
    })[0];
  }
};

/// A sum of `left[batch, row, k] * right[batch, k, column]`, whatever computes the factors.
struct Product {
  Value left, right;
  Axes batch, rows, columns;

  static std::optional<Product> match(tir::BlockOp block, const Fold &fold) {
    auto multiply = fold.term.getDefiningOp<arith::MulFOp>();
    if (!multiply || !isa<arith::AddFOp>(fold.combine))
      return std::nullopt;
    Product product{multiply.getLhs(), multiply.getRhs(), {}, {}, {}};
    SetVector<Value> left = sourcesOf(product.left), right = sourcesOf(product.right);
    bool endsInRow = false;
    for (auto [axis, extent] : llvm::zip(block.getAxes(), block.getDomain())) {
      Axes &axes = left.contains(axis) == right.contains(axis) ? product.batch
                   : left.contains(axis)                       ? product.rows
                                                               : product.columns;
      axes.values.push_back(axis);
      axes.extents.push_back(extent);
      endsInRow = &axes == &product.rows;
    }
    // Neighbouring invocations have neighbouring columns, and should store side by side.
    if (endsInRow) {
      std::swap(product.left, product.right);
      std::swap(product.rows, product.columns);
    }
    return product;
  }
};

void emitPoints(ShaderEmitter &b, tir::BlockOp block) {
  Axes axes = axesOf(block);
  sym::Expr points = axes.points(block.getContext());
  Id point = b.add(b.multiply(b.enterGroup(sym::ceilDiv(points, groupSize)), b.u32(groupSize)),
                   b.invocation());
  b.exitIf(b.test(Code::OpUGreaterThanEqual, point, b.count(points)));
  axes.bind(b, point);
  b.emitBlock(*block.getBody());
  b.finishShader("points", groupSize);
}

/// One workgroup for each point. Its invocations take terms in turn, and merge them in a tree.
void emitReduction(ShaderEmitter &b, tir::BlockOp block, Fold fold) {
  Axes axes = axesOf(block);
  axes.bind(b, b.enterGroup(axes.points(block.getContext())));
  Id lane = b.invocation(), steps = b.count(axesOf(fold.reduce).points(block.getContext()));
  Pointer partial =
      b.array(codegen::lowerType(fold.term.getType()), reductionSize, Storage::Workgroup);
  b.when(b.below(lane, steps), [&] {
    Ids own =
        b.sumLoop(b.add(lane, b.u32(reductionSize)), steps, reductionSize, fold.termAt(b, lane),
                  schedule::findRunningSums(fold.reduce), [&](Id step, ArrayRef<Id> sum) {
                    return Ids{fold.merge(b, sum[0], fold.termAt(b, step))};
                  });
    b.store(b.element(partial, lane), own[0]);
  });
  for (uint32_t half = reductionSize / 2; half; half /= 2) {
    b.barrier();
    Id partner = b.add(lane, b.u32(half));
    b.when(b.both(b.below(lane, b.u32(half)), b.below(partner, steps)), [&] {
      Pointer own = b.element(partial, lane);
      b.store(own, fold.merge(b, b.load(own), b.load(b.element(partial, partner))));
    });
  }
  b.exitIf(b.below(b.u32(0), lane));
  Id start = b.valueOf(fold.reduce.getInits()[0]);
  Id total = fold.merge(b, start, b.load(b.element(partial, b.u32(0))));
  b.bind(fold.reduce.getResult(0), b.select(b.below(b.u32(0), steps), total, start));
  b.emitBlock(*block.getBody());
  b.finishShader("reduction", reductionSize);
}

/// One factor's part of a tile, in shared memory.
struct Panel {
  Value factor;
  const Axes &axes;
  uint32_t width;
  Id first, total;
  Pointer memory;

  /// The padding spreads a column over the banks.
  Pointer at(ShaderEmitter &b, Id step, Id position) const {
    return b.element(memory, b.add(b.multiply(step, b.u32(width + 1)), position));
  }

  /// The whole workgroup fetches it, with neighbouring invocations on neighbouring elements.
  void fetch(ShaderEmitter &b, const Axes &depth, Id start, Id steps) const {
    bool alongDepth = axes.values.empty() || !runsAlong(factor, axes.values.back());
    Id run = b.u32(alongDepth ? tileDepth : width), zero = b.integer(memory.type, 0);
    for (uint32_t done = 0; done < width * tileDepth; done += groupSize) {
      Id index = b.add(b.invocation(), b.u32(done));
      Id step = b.op(Code::OpUMod, {index, run}), position = b.op(Code::OpUDiv, {index, run});
      if (!alongDepth)
        std::swap(step, position);
      Id point = b.add(first, position), term = b.add(start, step);
      auto compute = [&] {
        return axes.bind(b, point), depth.bind(b, term), Ids{b.valueOf(factor)};
      };
      Ids value = b.branch(
          b.both(b.below(point, total), b.below(term, steps)), [&] { return b.scoped(compute); },
          [&] { return Ids{zero}; });
      b.store(at(b, step, position), value[0]);
    }
  }
};

void emitTiles(ShaderEmitter &b, tir::BlockOp block, Fold fold, const Product &product) {
  MLIRContext *context = block.getContext();
  Type type = fold.term.getType();
  sym::Expr height = product.rows.points(context), width = product.columns.points(context);
  sym::Expr down = sym::ceilDiv(height, tileRows), across = sym::ceilDiv(width, tileColumns);
  Id group = b.enterGroup(product.batch.points(context) * down * across);
  auto makePanel = [&](Value factor, const Axes &axes, uint32_t size, sym::Expr tiles) {
    Id count = tiles.isConstant(0) ? b.u32(1) : b.count(tiles);
    Id first = b.multiply(b.op(Code::OpUMod, {group, count}), b.u32(size));
    group = b.op(Code::OpUDiv, {group, count});
    return Panel{factor,
                 axes,
                 size,
                 first,
                 b.count(axes.points(context)),
                 b.array(type, (size + 1) * tileDepth, Storage::Workgroup)};
  };
  Panel right = makePanel(product.right, product.columns, tileColumns, across);
  Panel left = makePanel(product.left, product.rows, tileRows, down);
  product.batch.bind(b, group);

  Id lanes = b.u32(tileColumns / patch);
  auto rowOf = [&](Id index) {
    return b.add(b.op(Code::OpUDiv, {b.invocation(), lanes}),
                 b.multiply(index, b.u32(tileRows / patch)));
  };
  auto columnOf = [&](Id index) {
    return b.add(b.op(Code::OpUMod, {b.invocation(), lanes}), b.multiply(index, lanes));
  };
  auto accumulate = [&](Id step, ArrayRef<Id> sums) {
    Ids rows, columns, next;
    for (uint32_t index = 0; index < patch; ++index) {
      rows.push_back(b.load(left.at(b, step, rowOf(b.u32(index)))));
      columns.push_back(b.load(right.at(b, step, columnOf(b.u32(index)))));
    }
    for (auto [index, sum] : llvm::enumerate(sums))
      next.push_back(b.glsl(Glsl::Fma, {rows[index / patch], columns[index % patch], sum}));
    return next;
  };
  Axes depth = axesOf(fold.reduce);
  Id steps = b.count(depth.points(context));
  Ids zeros(size_t(patch) * patch, b.integer(type, 0));
  auto takeTile = [&](Id start, ArrayRef<Id> before) {
    left.fetch(b, depth, start, steps);
    right.fetch(b, depth, start, steps);
    b.barrier();
    Ids after(before);
    for (uint32_t step = 0; step < tileDepth; ++step)
      after = accumulate(b.u32(step), after);
    b.barrier();
    return after;
  };
  auto takeBlock = [&](Id start, ArrayRef<Id> before) {
    Id end = b.glsl(Glsl::UMin, {b.add(start, b.u32(blockDepth)), steps});
    return b.loop(start, end, tileDepth, before, takeTile);
  };
  Ids sums = schedule::mayNeedBlocks(depth.extents, blockDepth)
                 ? b.sumLoop(b.u32(0), steps, blockDepth, zeros,
                             llvm::SmallBitVector(zeros.size(), true), takeBlock)
                 : b.loop(b.u32(0), steps, tileDepth, zeros, takeTile);

  Pointer results = b.array(type, sums.size(), Storage::Function);
  for (auto [index, sum] : llvm::enumerate(sums))
    b.store(b.element(results, b.u32(index)), sum);
  b.loop(b.u32(0), b.u32(sums.size()), 1, {}, [&](Id index, ArrayRef<Id>) {
    Id row = b.add(left.first, rowOf(b.op(Code::OpUDiv, {index, b.u32(patch)})));
    Id column = b.add(right.first, columnOf(b.op(Code::OpUMod, {index, b.u32(patch)})));
    b.when(b.both(b.below(row, left.total), b.below(column, right.total)), [&] {
      product.rows.bind(b, row);
      product.columns.bind(b, column);
      b.bind(fold.reduce.getResult(0),
             b.add(b.valueOf(fold.reduce.getInits()[0]), b.load(b.element(results, index))));
      b.emitBlock(*block.getBody());
    });
    return Ids();
  });
  b.finishShader("tiles", groupSize);
}

bool asksForCooperativeFetch(tir::ReduceOp reduce) {
  for (Operation *op = reduce; op; op = op->getParentOp())
    if (Attribute hint = op->getAttr("meta_schedule.cooperative_fetch"))
      return !matchPattern(hint, m_Zero());
  return false;
}

void emitScheduled(ShaderEmitter &b, tir::BlockOp block) {
  std::optional<Fold> fold = Fold::match(block);
  if (!fold || block->getParentOp()->hasAttr(plainAttrName))
    return emitPoints(b, block);
  auto mayReach = [&](const Axes &axes, int64_t least) {
    return axes.points(block.getContext()).getConstant().value_or(least) >= least;
  };
  Axes depth = axesOf(fold->reduce);
  std::optional<Product> product = Product::match(block, *fold);
  if (product &&
      (asksForCooperativeFetch(fold->reduce) ||
       (mayReach(product->rows, 8) && mayReach(product->columns, 16) && mayReach(depth, 8))))
    return emitTiles(b, block, *fold, *product);
  // An invocation to a point is better if the points keep the device busy and lie side by side.
  bool isContiguous = runsAlong(fold->term, depth.values.back());
  if ((isContiguous && mayReach(depth, 32)) ||
      (!mayReach(axesOf(block), 4096) && mayReach(depth, 256)))
    return emitReduction(b, block, *fold);
  emitPoints(b, block);
}

} // namespace

bool isParallel(tir::PrimFuncOp kernel) {
  return llvm::all_of(kernel.getOps(), [](Operation &op) {
    if (isa<tir::ForOp>(op))
      return !op.getNumResults() && holdsBoundLoop(&op);
    auto view = dyn_cast<tir::ViewOp>(op);
    return view ? !view.getOffset()
                : isa<tir::BlockOp, tir::AllocOp, sym::CheckOp>(op) ||
                      (isMemoryEffectFree(&op) && !op.getNumRegions());
  });
}

Shaders emitShaders(tir::PrimFuncOp kernel) {
  Shaders shaders;
  if (kernel.isExternal()) {
    shaders.lack = "external code";
  } else if (isParallel(kernel)) {
    for (Operation &op : kernel.getOps()) {
      if (!isa<tir::BlockOp, tir::ForOp>(op))
        continue;
      ShaderEmitter b(&op, shaders.list.emplace_back(), shaders.lack);
      if (auto block = dyn_cast<tir::BlockOp>(op))
        emitScheduled(b, block);
      else
        emitBoundLoops(b, cast<tir::ForOp>(op));
    }
  } else {
    ShaderEmitter b(kernel, shaders.list.emplace_back(), shaders.lack);
    b.enterGroup(sym::Expr::constant(kernel.getContext(), 1));
    b.emitBlock(kernel.getBody().front());
    b.finishShader("serial", 1);
  }
  return shaders;
}

} // namespace rx::vulkan
