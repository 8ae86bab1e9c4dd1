// An online softmax for the CPU. No score outlives its block of keys, and hidden blocks are
// skipped.
#pragma once

#include "lib/Analysis/OnlineSoftmax.h"
#include "lib/Dialect/TIR/Marks.h"
#include "lib/Target/Cpu.h"

namespace rx::schedule {

/// Sets the entries that `scheduleAttention` reads: a register tile of `rows` keys by `vectors` of
/// queries, a `chunk` of queries and so many `steps` of keys to take at a time, and the keys of one
/// task, `split`, for when the queries are few. With `pairs`, tiles multiply `bfloat16`.
void chooseAttention(const OnlineSoftmax &softmax, const Cpu &cpu, Hint &hint);

/// Whether the hint has those entries, and all the block has a vector form.
bool canScheduleAttention(const OnlineSoftmax &softmax, const Hint &hint);

/// Replaces the block, threads included.
void scheduleAttention(tir::BlockOp block, const Hint &hint);

} // namespace rx::schedule
