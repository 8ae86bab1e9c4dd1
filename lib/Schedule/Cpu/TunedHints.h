// The hints that a search has found. A module holds them by a key for each kernel, since its
// kernels come about only when it is compiled:
//
//   module attributes {tir.schedules = {"znver3/2/5f0c..." = [{lanes = 8, axis = 1}, {}]}}
#pragma once

#include "dialect/TIR/TIR.h"
#include "lib/Target/Cpu.h"

namespace rx::schedule {

constexpr StringLiteral tunedAttrName = "tir.schedules";

/// Puts the kernel's entry, if it has one, in place of the hints of its blocks and reductions.
/// Notes on the kernel what a search may vary.
void applyTunedHints(tir::PrimFuncOp kernel, DictionaryAttr tuned, const Cpu &cpu, int64_t threads);

} // namespace rx::schedule
