#include "lib/Target/Cpu.h"

#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/SubtargetFeature.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <unistd.h>

namespace rx {

static bool initializeTargets() {
  LLVMInitializeX86TargetInfo(), LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC(), LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo(), LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC(), LLVMInitializeAArch64AsmPrinter();
  return true;
}

FailureOr<Cpu> Cpu::lookup(StringRef name, Location location) {
  [[maybe_unused]] static const bool initialized = initializeTargets();
  bool isArm = name.consume_front("aarch64:");
  std::string triple = isArm ? "aarch64-unknown-linux-gnu" : llvm::sys::getProcessTriple(), error;
  const llvm::Target *target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (!target || !(isArm || llvm::Triple(triple).getArch() == llvm::Triple::x86_64))
    return emitError(location) << "there is no back end for " << triple;

  Cpu cpu;
  llvm::SubtargetFeatures features;
  if (isArm) {
    if (!llvm::AArch64::parseCpu(name))
      return emitError(location) << "unknown AArch64 CPU '" << name
                                 << "'; try generic or cortex-a76";
  } else if (name == "native") {
    name = llvm::sys::getHostCPUName();
    if (int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0)
      cpu.cacheBytes = bytes;
    for (const auto &feature : llvm::sys::getHostCPUFeatures())
      features.AddFeature(feature.getKey(), feature.getValue());
  } else if (llvm::X86::parseArchX86(name, /*Only64Bit=*/true) == llvm::X86::CK_None) {
    return emitError(location) << "unknown CPU '" << name
                               << "'; try native, x86-64-v3 (AVX2) or x86-64-v4 (AVX-512)";
  }
  cpu.machine.reset(target->createTargetMachine(triple, name, features.getString(), {},
                                                llvm::Reloc::PIC_, std::nullopt,
                                                llvm::CodeGenOptLevel::Default));
  return cpu;
}

std::unique_ptr<llvm::TargetMachine> Cpu::createMachine() const {
  return std::unique_ptr<llvm::TargetMachine>(machine->getTarget().createTargetMachine(
      machine->getTargetTriple().str(), machine->getTargetCPU(), machine->getTargetFeatureString(),
      machine->Options, machine->getRelocationModel(), std::nullopt, machine->getOptLevel()));
}

std::vector<std::string> Cpu::getFeatures() const {
  const llvm::MCSubtargetInfo &info = *machine->getMCSubtargetInfo();
  std::vector<std::string> names;
  for (const llvm::SubtargetFeatureKV &feature : info.getAllProcessorFeatures())
    if (info.hasFeature(feature.Value))
      names.emplace_back(feature.Key);
  return names;
}

bool Cpu::has(StringRef feature) const {
  const llvm::MCSubtargetInfo &info = *machine->getMCSubtargetInfo();
  ArrayRef<llvm::SubtargetFeatureKV> all = info.getAllProcessorFeatures();
  const auto *found = llvm::lower_bound(all, feature);
  return found != all.end() && found->Key == feature && info.hasFeature(found->Value);
}

StringRef Cpu::getName() const { return machine->getTargetCPU(); }

unsigned Cpu::getVectorBits() const { return has("avx512f") ? 512 : has("avx") ? 256 : 128; }

unsigned Cpu::getVectorRegisters() const { return has("avx512f") || has("neon") ? 32 : 16; }

} // namespace rx
