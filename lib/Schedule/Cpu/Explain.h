#pragma once

#include "dialect/TIR/TIR.h"
#include "lib/Target/Cpu.h"

namespace rx::schedule {

/// Notes the paths that a block's hint takes, and why it misses faster ones.
void explainChoice(tir::BlockOp block, const Cpu &cpu);

} // namespace rx::schedule
