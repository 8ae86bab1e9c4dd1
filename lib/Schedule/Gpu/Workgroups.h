// The primitives that lay a block over workgroups. They write bound loops (see Marks.h) in front of
// the block, and leave it to the caller to erase that.
#pragma once

#include "lib/Analysis/Contraction.h"
#include "lib/Analysis/OnlineSoftmax.h"
#include "lib/Dialect/TIR/Marks.h"
#include "lib/Schedule/Gpu/Gpu.h"
#include "lib/Schedule/Loops/LoopBuilder.h"

namespace rx::schedule {

/// Shaders count in 32 bits, with room for a last, partial workgroup.
constexpr int64_t mostPoints = (int64_t(1) << 31) - 1;

/// On the outermost bound loop: the name of the primitive that wrote it.
constexpr StringLiteral shaderAttrName = "pragma_shader";
/// On a buffer of sums that subgroups hold as cooperative matrices: how many of them lie side by
/// side.
constexpr StringLiteral matricesAttrName = "pragma_matrices";
/// On a block: hints to try in turn where the sizes are too small for the one before.
constexpr StringLiteral smallerAttrName = "tir.schedule.smaller";
/// On a block that only moves data: its one reader is to do that instead.
constexpr StringLiteral inlineAttrName = "tir.schedule.inline";

/// A condition on sizes: one where it holds, and zero elsewhere. Each version of a block has so
/// many times its workgroups, and those with none are not dispatched.
using Indicator = sym::Expr;
inline Indicator reaches(sym::Expr size, int64_t least) {
  return sym::min(sym::max(size - (least - 1), 0), 1);
}
inline Indicator negated(Indicator condition) { return -condition + 1; }

/// The block's one reduction, if the invocations of a workgroup may share its terms; otherwise
/// null.
tir::ReduceOp findSharableReduction(tir::BlockOp block);
/// Gives each `lanes` points a workgroup, whose invocations take the terms in turn. If that makes
/// fewer than `tasks`, long reductions go in parts of `split` terms, which a second shader merges.
void reduceInWorkgroups(tir::BlockOp block, const Hint &hint);
/// Gives a workgroup to each point of a block that `mergeRows` made.
void runRowsInWorkgroups(tir::BlockOp rows, int64_t invocations);

/// Rewrites the block so that each invocation has `lanes` neighbours along the last axis.
void spreadPoints(tir::BlockOp block, const Hint &hint);
/// The block that alone reads what this one writes, if it could compute that itself.
tir::BlockOp findOnlyReader(tir::BlockOp producer);
void inlineIntoReader(tir::BlockOp producer);

/// A contraction's axes by the factors that they move: `a` alone, `b` alone, and both or neither.
struct TileAxes {
  explicit TileAxes(const Contraction &contraction);
  SmallVector<BlockArgument> rows, columns, batch;
};

bool canTileInWorkgroups(const Contraction &contraction, const Hint &hint);
int64_t sharedBytesOfTiles(const Contraction &contraction, const Hint &hint);
/// Whether the sizes make `tasks` such tiles, and have `chunk` rows and columns.
Indicator suitsTiles(const Contraction &contraction, const Hint &hint);
/// Gives each tile of the result a workgroup, which stages both factors in shared memory.
void tileInWorkgroups(const Contraction &contraction, const Hint &hint, Indicator taken);

bool canAttendInWorkgroups(const OnlineSoftmax &softmax, const Hint &hint);
int64_t sharedBytesOfAttention(const Hint &hint);
Indicator suitsAttention(const OnlineSoftmax &softmax, const Hint &hint);
/// Gives each tile of queries a workgroup, which takes it through the keys a block at a time.
void attendInWorkgroups(const OnlineSoftmax &softmax, const Hint &hint, Indicator taken);

/// Whether some load of the slice walks through memory as `axis` does.
bool runsAlong(const Slice &slice, BlockArgument axis);
/// The last axis that may have more than one index; null if there is none.
BlockArgument innermostOf(ArrayRef<BlockArgument> axes);
sym::Expr countPoints(MLIRContext *context, ArrayRef<BlockArgument> axes);

class WorkgroupBuilder : public LoopBuilder {
public:
  WorkgroupBuilder(tir::BlockOp block, int64_t invocations)
      : LoopBuilder(block), block(block), invocations(invocations) {}

  /// The bodies get an index of 32 bits, in which a GPU is much faster.
  void forEachGroup(sym::Expr count, StringRef name, function_ref<void(Value)> body);
  /// A phase for the first so many invocations, or all of them.
  void forEachInvocation(int64_t count, function_ref<void(Value)> body);
  void forEachInvocation(function_ref<void(Value)> body) { forEachInvocation(invocations, body); }
  /// A loop that the driver is asked to unroll.
  Values foldUnrolled(int64_t count, ValueRange inits,
                      function_ref<Values(Value, ValueRange)> body);

  /// So many values that each invocation keeps from one phase to the next.
  struct Registers {
    Value buffer;
    int64_t count;
    Type type;
  };
  Registers allocateRegisters(int64_t count, Type type);
  /// These two go in a phase of all the invocations.
  Values read(const Registers &registers);
  void write(const Registers &registers, ValueRange values);

  Value word(int64_t value) { return create<arith::ConstantIntOp>(value, 32); }
  /// The kernel fails before its shader runs if the size is too large for that.
  Value word(sym::Expr size);
  Value toWord(Value index) { return createOrFold<arith::IndexCastOp>(getI32Type(), index); }
  Value toIndex(Value word) { return create<arith::IndexCastUIOp>(getIndexType(), word); }
  Value remainder(Value a, Value b) { return createOrFold<arith::RemUIOp>(a, b); }
  Value below(Value a, Value b) {
    return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult, a, b);
  }
  /// `a`, or the last number below `end`.
  Value clamp(Value a, Value end) { return createOrFold<arith::MinUIOp>(a, sub(end, word(1))); }
  /// Maps the axes to the point that comes `flat`th in row-major order.
  void mapPoint(IRMapping &mapping, ArrayRef<BlockArgument> axes, Value flat);

  mutable tir::BlockOp block;
  const int64_t invocations;

private:
  tir::ForOp bind(Value count, StringRef to, function_ref<void(Value)> body);
  Values placeOf(const Registers &registers, int64_t index);

  Value invocation;
  DenseSet<sym::Expr> checked;
};

SmallVector<tir::PrimFuncOp> findGpuKernels(ModuleOp module);

/// Both passes of this folder, on one kernel.
void chooseGpuSchedule(tir::PrimFuncOp kernel);
void applyGpuSchedule(tir::PrimFuncOp kernel);

/// Whether all the kernel's work is in blocks and bound loops, with only allocations and sizes
/// between them. Any other kernel is one shader with one invocation.
bool isParallel(tir::PrimFuncOp kernel);
/// Whether `op` is or holds a bound loop.
bool holdsBoundLoop(Operation *op);

} // namespace rx::schedule
