// The factors of a product in shared memory, and the sums that an invocation makes of them.
#pragma once

#include "lib/Schedule/Gpu/Lanes.h"
#include "lib/Schedule/Gpu/Workgroups.h"

namespace rx::schedule {

/// The `float16` or `bfloat16` that a factor is widened from, or else the factor.
Value narrowestOf(Value factor);

/// Whether each `count` points of these axes, from a multiple of it on, differ only in the
/// innermost.
bool staysInLine(ArrayRef<BlockArgument> axes, int64_t count);

/// An invocation's points along one side of a tile. They come in runs of four, which the
/// invocations along that side have in turn.
struct Patch {
  int64_t invocations, size;
  Value own = {};

  int64_t width() const { return invocations * size; }
  int64_t run() const { return size % 4 ? 1 : 4; }
  Value positionOf(WorkgroupBuilder &builder, Value index) const;
  /// From a line of a panel.
  Values read(WorkgroupBuilder &builder, Value panel, Value line) const;
};

/// Adds the products of so many lines of two panels, from the given ones on, to a patch of sums.
Values addProducts(WorkgroupBuilder &builder, const Patch &rows, Value left, Value leftLine,
                   const Patch &columns, Value right, Value rightLine, int64_t lines,
                   ValueRange sums);

/// Calls `emit` for `values.size()` points of the axes, from `first` on, as far as they exist. Each
/// call gets some lanes, and their values.
void forLanes(WorkgroupBuilder &builder, const IRMapping &mapping, ArrayRef<BlockArgument> axes,
              Value first, ValueRange values, function_ref<void(Lanes &, ValueRange)> emit);

/// So many points of a factor at so many steps. What lies beyond the factor is zero.
class Panel {
public:
  /// A line is a step, unless it is `forMatrices`: then it keeps the factor's order and type.
  Panel(WorkgroupBuilder &builder, const Slice &factor, ArrayRef<BlockArgument> pointAxes,
        int64_t width, ArrayRef<BlockArgument> stepAxes, int64_t steps, bool forMatrices = false);
  /// Of 32-bit elements, or at most of 16-bit ones for matrices.
  static int64_t bytesOf(int64_t width, int64_t steps, bool forMatrices = false);

  /// An invocation's share of it, as `put` takes it.
  Values fetch(const IRMapping &mapping, Value own, Value firstPoint, Value firstStep);
  void put(Value own, ValueRange pieces);
  WorkgroupBuilder::Registers allocateShare();

  Value buffer;
  /// Whether a line of the buffer is a point.
  bool hasPointsFirst() const { return forMatrices && alongSteps; }

private:
  struct Place {
    Value point, step, exists;
  };
  int64_t countPieces() const { return llvm::divideCeil(width * steps / run, b.invocations); }
  Place placeOf(Value own, int64_t piece);
  Value fetchRun(IRMapping mapping, Value point, Value step, int64_t count,
                 function_ref<Value()> otherwise);

  WorkgroupBuilder &b;
  const Slice source;
  const SmallVector<BlockArgument> pointAxes, stepAxes;
  const int64_t width, steps;
  const bool forMatrices, alongSteps;
  const Type type;
  /// How many neighbours in memory an invocation fetches at once.
  int64_t run = 1;
};

} // namespace rx::schedule
