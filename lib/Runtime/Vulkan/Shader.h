// How a library holds a shader: what the compiler and the runtime agree on.
#pragma once

#include <stdint.h>

/// What a shader may need beyond Vulkan 1.2 with 64-bit integers.
enum {
  RX_VULKAN_8_BIT = 1,
  RX_VULKAN_16_BIT = 2,
  RX_VULKAN_FLOAT64 = 4,
  /// Conversions to `float16` that round as IEEE 754 does.
  RX_VULKAN_FLOAT16 = 8,
  /// Shuffles within subgroups that are full.
  RX_VULKAN_SUBGROUPS = 16,
  /// Square cooperative matrices of `float16`, with sums in `float32`.
  RX_VULKAN_MATRICES = 32,
  RX_VULKAN_FEATURES = 63
};

/// What a shader with matrices adds to its features. Both numbers are powers of two.
static inline uint16_t rx_matrix_bits(uint32_t side, uint32_t subgroup) {
  return (uint16_t)(__builtin_ctz(side) << 8 | __builtin_ctz(subgroup) << 12);
}

enum {
  /// Every device has 128 bytes of push constants. The first 8 hold the dispatch's number within
  /// its batch and its count of workgroups.
  RX_SHADER_ARGUMENTS = 15,
  RX_SHADER_BUFFERS = 64,
  RX_ASSERTION_VALUES = 14
};

/// Written by the first invocation whose assertion fails.
typedef struct RxShaderStatus {
  /// Counted from one; zero while all is well.
  uint32_t dispatch;
  uint32_t assertion;
  int64_t values[RX_ASSERTION_VALUES];
} RxShaderStatus;

/// Followed by the SPIR-V, and then for each assertion a byte that counts its values and the pieces
/// of its message. A shader with assertions binds the status after its buffers.
typedef struct RxShader {
  uint16_t features, invocations;
  uint32_t buffers, arguments, assertions, sharedBytes, codeBytes;
  /// A bit for each buffer.
  uint64_t written;
} RxShader;
