// A kernel as compute shaders.
#pragma once

#include "lib/Dialect/TIR/Marks.h"
#include "lib/Runtime/Vulkan/Shader.h"

#include <variant>

namespace rx::vulkan {

/// Shaders count in 32 bits, with room for a last, partial workgroup.
constexpr int64_t mostPoints = (int64_t(1) << 31) - 1;

struct Shader {
  /// The block or loop that it computes, or the kernel if it is all of it.
  Operation *source = nullptr;
  StringRef schedule;
  sym::Expr groups;
  /// Parameters and allocations, in the order of their bindings.
  SmallVector<Value> buffers;
  /// Sizes, and the kernel's scalar parameters.
  SmallVector<std::variant<sym::Expr, Value>> arguments;
  /// What must not exceed `mostPoints`.
  SmallVector<sym::Expr> counts;
  RxShader header{};
  std::vector<uint32_t> code;
  std::string messages;
};

struct Shaders {
  SmallVector<Shader, 0> list;
  /// What the kernel needs that Vulkan lacks. The list means nothing unless this is empty.
  std::string lack;
};

/// Whether all the kernel's work is in blocks and bound loops, with only allocations and sizes
/// between them. Any other kernel is one shader with one invocation.
bool isParallel(tir::PrimFuncOp kernel);
Shaders emitShaders(tir::PrimFuncOp kernel);

} // namespace rx::vulkan
