// The constant factor of a contraction, in the order in which its tiles read it.
//
// A factor that is one value, perhaps widened, is stored as `[n / columns, k, n % columns]`. One
// that is decoded has such a buffer for each field (see Decoding.h), with `k` divided by the steps
// that share a value, and with fields of a few bits joined along `k` into words.
#pragma once

#include "lib/Schedule/Tiles/TiledContraction.h"

namespace rx::schedule {

/// One more parameter of a contraction: what `kernel` makes of some of the others.
struct Packing {
  tir::PrimFuncOp kernel;
  SmallVector<unsigned> sources;
  /// If it is the one source itself, in panels: whether that has its columns first.
  std::optional<bool> copiesColumnsFirst = {};
};

/// Makes the contraction read `b` from new parameters of its kernel, if that depends only on the
/// parameters that are `constant`. The packings' kernels are in no module yet.
SmallVector<Packing> packFactor(const TiledContraction &contraction,
                                const std::vector<bool> &constant, const Cpu &cpu);

} // namespace rx::schedule
