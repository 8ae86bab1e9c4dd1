// The optional attributes that say how a kernel is to run. Without them, it computes the same.
#pragma once

#include "dialect/TIR/TIR.h"

namespace rx {

using tir::Hint;
using tir::hintAttrName;
using tir::mostUnrolledCopies;

/// What a user's schedule leaves on loops, for any processor. The first two go on a `tir.block`,
/// and the second may give a tile's rows and vectors.
constexpr StringLiteral vectorizeAttrName = "tir.schedule.vectorize",
                        tensorizeAttrName = "tir.schedule.tensorize",
                        unrollAttrName = "tir.schedule.unroll";
/// On a kernel whose loops the user has chosen. Nothing fuses, packs or reorders it.
constexpr StringLiteral scheduledAttrName = "tir.is_scheduled";

/// On a reduction of products of bytes: a promise that those of steps 0 and 1 of its last axis
/// together fit in 16 bits, and so do those of steps 2 and 3.
constexpr StringLiteral pairsFitAttrName = "tir.pairs_fit";

inline bool isTile(DenseI64ArrayAttr sizes) {
  return sizes.size() == 2 && sizes[0] >= 1 && sizes[0] <= 16 && sizes[1] >= 1 && sizes[1] <= 8;
}

/// On a kernel that runs on a Vulkan device: that device's index.
constexpr StringLiteral deviceAttrName = "tir.vulkan";
/// On such a kernel, if it is to have neither tiles nor workgroup reductions.
constexpr StringLiteral plainAttrName = "tir.vulkan_plain";

/// On a `tir.for`: "blockIdx.x" to "threadIdx.z".
constexpr StringLiteral bindingAttrName = "pragma_thread_binding";
/// On a `tir.alloc` in loops bound to threads, all of which would fill it alike. They read only
/// what they have filled.
constexpr StringLiteral sharedAttrName = "pragma_shared";

inline bool bindsTo(Attribute binding, StringRef family) {
  auto name = dyn_cast_or_null<StringAttr>(binding);
  return name && name.getValue().starts_with(family);
}
inline bool bindsGroups(Attribute binding) { return bindsTo(binding, "blockIdx."); }
inline bool bindsThreads(Attribute binding) { return bindsTo(binding, "threadIdx."); }

} // namespace rx
