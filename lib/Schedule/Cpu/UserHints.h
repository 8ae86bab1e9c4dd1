// What users say about a schedule: the `meta_schedule` hints, and the marks of `tir.Schedule`.
#pragma once

#include "lib/Dialect/TIR/Marks.h"

namespace rx {
class Cpu;
}

namespace rx::schedule {

/// Whether a `meta_schedule` hint on the block, or on anything around it, speaks of its schedule.
bool hasUserHint(tir::BlockOp block);
/// Makes blocks of the hinted `tir.for`s whose iterations are independent.
void exposeHintedLoops(tir::PrimFuncOp kernel);
/// Changes the schedule that was chosen for a block as its hints say, or remarks on why not.
void followUserHints(tir::BlockOp block, const Cpu &cpu, Hint &hint);
/// Turns the marks for vectors and tiles into schedules for this processor.
void scheduleMarkedBlocks(tir::PrimFuncOp kernel, const Cpu &cpu, int64_t threads);

} // namespace rx::schedule
