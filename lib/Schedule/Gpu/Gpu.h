// What a schedule knows of the device that it is for.
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx::schedule {

/// The defaults are what every device has.
struct Gpu {
  /// The most of one workgroup.
  int64_t invocations = 128, sharedBytes = 16384;
  /// How many workgroups run side by side, at one each.
  int64_t cores = 32;
  /// The size of a subgroup, and the side of a cooperative matrix. Zero if they are not to be used.
  int64_t subgroup = 0, matrix = 0;
  /// One, if it rounds to `float16` by itself.
  int64_t halves = 0;

  /// From the attribute `tir.vulkan_device` of the kernel around `op`.
  static Gpu of(Operation *op);
  void attachTo(tir::PrimFuncOp kernel) const;
};

} // namespace rx::schedule
