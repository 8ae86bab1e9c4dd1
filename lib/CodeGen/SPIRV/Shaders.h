// A kernel as compute shaders.
#pragma once

#include "lib/Dialect/TIR/Marks.h"
#include "lib/Runtime/Vulkan/Shader.h"
#include "lib/Schedule/Gpu/Workgroups.h"

#include <variant>

namespace rx::vulkan {

using schedule::holdsBoundLoop;
using schedule::isParallel;
using schedule::mostPoints;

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

Shaders emitShaders(tir::PrimFuncOp kernel);

} // namespace rx::vulkan
