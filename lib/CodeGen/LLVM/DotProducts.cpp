#include "lib/CodeGen/LLVM/DotProducts.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsX86.h"
#include "llvm/IR/PatternMatch.h"

namespace rx::codegen {

using namespace llvm::PatternMatch;

/// The vector whose lanes `first`, `first + 2` and so on make up `value`; or null.
static llvm::Value *everyOtherLane(llvm::Value *value, int first) {
  auto *shuffle = llvm::dyn_cast<llvm::ShuffleVectorInst>(value);
  if (!shuffle ||
      2 * shuffle->getShuffleMask().size() !=
          llvm::cast<llvm::FixedVectorType>(shuffle->getOperand(0)->getType())->getNumElements())
    return nullptr;
  for (auto [lane, picked] : llvm::enumerate(shuffle->getShuffleMask()))
    if (picked != first + 2 * static_cast<int>(lane))
      return nullptr;
  return shuffle->getOperand(0);
}

/// The vector whose adjacent lanes `sum` adds up; or null.
static llvm::Value *summedInPairs(llvm::Instruction &sum) {
  bool isSum = sum.getOpcode() == llvm::Instruction::Add ||
               (sum.getOpcode() == llvm::Instruction::FAdd && sum.hasAllowReassoc());
  llvm::Value *whole = isSum ? everyOtherLane(sum.getOperand(0), 0) : nullptr;
  return whole && whole == everyOtherLane(sum.getOperand(1), 1) ? whole : nullptr;
}

static void useDotProduct(llvm::Instruction &sum, llvm::Value *products, const Cpu &cpu) {
  namespace id = llvm::Intrinsic;
  llvm::Value *x = nullptr, *y = nullptr;
  auto haveHalves = [&] {
    return x->getType() == y->getType() && x->getType()->getScalarSizeInBits() == 16 &&
           sum.getType()->getScalarSizeInBits() == 32;
  };
  auto widened = [](llvm::Value *&bits) {
    return m_BitCast(m_Shl(m_ZExt(m_Value(bits)), m_SpecificInt(16)));
  };
  uint64_t bits = sum.getType()->getPrimitiveSizeInBits();
  llvm::IRBuilder<> builder(&sum);

  if (match(products, m_Mul(m_SExt(m_Value(x)), m_SExt(m_Value(y)))) && haveHalves()) {
    id::ID chosen = bits == 512 && cpu.has("avx512bw") ? id::x86_avx512_pmaddw_d_512
                    : bits == 256 && cpu.has("avx2")   ? id::x86_avx2_pmadd_wd
                    : bits == 128 && cpu.has("sse2")   ? id::x86_sse2_pmadd_wd
                                                       : id::ID();
    if (chosen)
      sum.replaceAllUsesWith(builder.CreateIntrinsic(chosen, {}, {x, y}));
    return;
  }
  llvm::Value *carried = nullptr;
  if (bits != 512 || !cpu.hasFastBFloat16() || !match(products, m_FMul(widened(x), widened(y))) ||
      !haveHalves() || !sum.hasOneUse() ||
      !match(sum.user_back(), m_FAdd(m_Value(carried), m_Specific(&sum))))
    return;
  builder.SetInsertPoint(sum.user_back());
  auto *halves = llvm::FixedVectorType::get(builder.getBFloatTy(), 32);
  sum.user_back()->replaceAllUsesWith(builder.CreateIntrinsic(
      id::x86_avx512bf16_dpbf16ps_512, {},
      {carried, builder.CreateBitCast(x, halves), builder.CreateBitCast(y, halves)}));
}

/// `sum` adds up `pairs` in pairs, and so the products of bytes in fours.
static void useByteProducts(llvm::Instruction &sum, llvm::Value *pairs, const Cpu &cpu) {
  namespace id = llvm::Intrinsic;
  auto *inner = llvm::dyn_cast<llvm::Instruction>(pairs);
  llvm::Value *products = inner ? summedInPairs(*inner) : nullptr;
  llvm::Value *x = nullptr, *y = nullptr, *carried = nullptr;
  uint64_t bits = sum.getType()->getPrimitiveSizeInBits();
  if (!products || !cpu.hasByteProducts() || bits != cpu.getVectorBits() ||
      !match(products, m_Mul(m_ZExt(m_Value(x)), m_SExt(m_Value(y)))) ||
      x->getType() != y->getType() || x->getType()->getScalarSizeInBits() != 8 ||
      sum.getType()->getScalarSizeInBits() != 32 || !sum.hasOneUse() ||
      !match(sum.user_back(), m_Add(m_Value(carried), m_Specific(&sum))))
    return;
  llvm::IRBuilder<> builder(sum.user_back());
  sum.user_back()->replaceAllUsesWith(builder.CreateIntrinsic(
      bits == 512 ? id::x86_avx512_vpdpbusd_512 : id::x86_avx512_vpdpbusd_256, {},
      {carried, builder.CreateBitCast(x, sum.getType()), builder.CreateBitCast(y, sum.getType())}));
}

void useDotProducts(llvm::Function &function, const Cpu &cpu) {
  for (llvm::Instruction &instruction : llvm::instructions(function))
    if (llvm::Value *products = summedInPairs(instruction)) {
      useByteProducts(instruction, products, cpu);
      useDotProduct(instruction, products, cpu);
    }
}

} // namespace rx::codegen
