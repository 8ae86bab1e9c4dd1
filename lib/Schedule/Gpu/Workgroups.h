// The primitives that lay a block over workgroups. They write bound loops (see Marks.h).
#pragma once

#include "lib/Analysis/Contraction.h"
#include "lib/Dialect/TIR/Marks.h"
#include "lib/Schedule/Loops/LoopBuilder.h"

namespace rx::schedule {

/// Shaders count in 32 bits, with room for a last, partial workgroup.
constexpr int64_t mostPoints = (int64_t(1) << 31) - 1;

/// On the outermost bound loop: the name of the primitive that wrote it.
constexpr StringLiteral shaderAttrName = "pragma_shader";

/// The block's one reduction, if the invocations of a workgroup may share its terms; otherwise
/// null.
tir::ReduceOp findSharableReduction(tir::BlockOp block);
/// Gives each point a workgroup, whose invocations take the terms in turn and merge them in a tree.
void reduceInWorkgroups(tir::BlockOp block, int64_t invocations);

/// A contraction's axes by the factors that they move: `a` alone, `b` alone, and both or neither.
struct TileAxes {
  explicit TileAxes(const Contraction &contraction);
  SmallVector<BlockArgument> rows, columns, batch;
};

bool canTileInWorkgroups(const Contraction &contraction, const Hint &hint);
/// Gives each tile of the result a workgroup, which stages both factors in shared memory.
void tileInWorkgroups(const Contraction &contraction, const Hint &hint);

/// Whether some load of the slice walks through memory as `axis` does.
bool runsAlong(const Slice &slice, BlockArgument axis);
sym::Expr countPoints(MLIRContext *context, ArrayRef<BlockArgument> axes);

class WorkgroupBuilder : public LoopBuilder {
public:
  explicit WorkgroupBuilder(tir::BlockOp block) : LoopBuilder(block), block(block) {}

  /// The bodies get an index of 32 bits, in which a GPU is much faster.
  void forEachGroup(sym::Expr count, StringRef name, function_ref<void(Value)> body);
  void forEachInvocation(int64_t count, function_ref<void(Value)> body);

  Value word(int64_t value) { return create<arith::ConstantIntOp>(value, 32); }
  /// The kernel fails before its shader runs if the size is too large for that.
  Value word(sym::Expr size);
  Value toWord(Value index) { return createOrFold<arith::IndexCastOp>(getI32Type(), index); }
  Value toIndex(Value word) { return create<arith::IndexCastUIOp>(getIndexType(), word); }
  Value remainder(Value a, Value b) { return createOrFold<arith::RemUIOp>(a, b); }
  Value below(Value a, Value b) {
    return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult, a, b);
  }
  /// Maps the axes to the point that comes `flat`th in row-major order.
  void mapPoint(IRMapping &mapping, ArrayRef<BlockArgument> axes, Value flat);

  /// Clones the block's body, with `results` for those of its reduction.
  void emitEpilogue(IRMapping mapping, tir::ReduceOp reduce,
                    function_ref<Values(ValueRange inits)> results);

private:
  tir::ForOp bind(Value count, StringRef to, function_ref<void(Value)> body);

  tir::BlockOp block;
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
