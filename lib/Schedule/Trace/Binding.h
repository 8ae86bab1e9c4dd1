// The hints that lay a kernel's loops over a GPU. Without them, it computes the same.
#pragma once

#include "mlir/IR/BuiltinAttributes.h"

namespace rx::schedule {

/// On a `tir.for`: "blockIdx.x" to "threadIdx.z".
constexpr llvm::StringLiteral bindingAttrName = "pragma_thread_binding";
/// On a `tir.alloc` in loops bound to threads, all of which would fill it alike. They read only
/// what they have filled.
constexpr llvm::StringLiteral sharedAttrName = "pragma_shared";

inline bool bindsTo(mlir::Attribute binding, llvm::StringRef family) {
  auto name = mlir::dyn_cast_or_null<mlir::StringAttr>(binding);
  return name && name.getValue().starts_with(family);
}
inline bool bindsGroups(mlir::Attribute binding) { return bindsTo(binding, "blockIdx."); }
inline bool bindsThreads(mlir::Attribute binding) { return bindsTo(binding, "threadIdx."); }

} // namespace rx::schedule
