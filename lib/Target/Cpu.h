// The processor that code is generated for.
#pragma once

#include "mlir/IR/Location.h"
#include "mlir/Support/LLVM.h"

#include <memory>

namespace llvm {
class TargetMachine;
}

namespace rx {

/// For a processor that is only named.
constexpr int64_t usualCacheBytes = 512 << 10;

class Cpu {
public:
  /// `name` is `native` or one of LLVM's, such as `x86-64-v3` or, after `aarch64:`, `cortex-a76`.
  /// Emits an error for any other.
  static mlir::FailureOr<Cpu> lookup(llvm::StringRef name, mlir::Location location);

  /// LLVM's names for the instruction sets that it has.
  std::vector<std::string> getFeatures() const;
  bool has(llvm::StringRef feature) const;
  /// Whether it sums products of `bfloat16` pairs faster than those of `float32`.
  bool hasFastBFloat16() const;
  /// Whether it sums four products of an unsigned and a signed byte in one instruction.
  bool hasByteProducts() const;
  llvm::StringRef getName() const;
  /// The bytes of the cache that one core has to itself.
  int64_t getCacheBytes() const { return cacheBytes; }
  unsigned getVectorBits() const;
  unsigned getVectorRegisters() const;
  llvm::TargetMachine &getMachine() const { return *machine; }
  /// Another machine like that one.
  std::unique_ptr<llvm::TargetMachine> createMachine() const;

private:
  std::shared_ptr<llvm::TargetMachine> machine;
  int64_t cacheBytes = usualCacheBytes;
};

} // namespace rx
