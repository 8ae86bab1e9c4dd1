#include "lib/CodeGen/LLVM/Dot.h"

#include "lib/CodeGen/Types/Types.h"
#include "lib/Target/DotInstructions.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/Cloning.h"

namespace rx::codegen {
namespace {

constexpr StringLiteral laneNames[] = {"s8", "u8", "s16", "u16", "bf16", "f16"};

std::string nameOf(Lane lhs, Lane rhs, VectorType sums) {
  unsigned sumBits = sums.getElementTypeBitWidth();
  return ("rx_dot." + laneNames[static_cast<int>(lhs)] + "." + laneNames[static_cast<int>(rhs)] +
          "." + Twine(sumBits * sums.getNumElements()) + "." + Twine(sumBits))
      .str();
}

Lane laneOf(Type element, bool isUnsigned) {
  if (isa<FloatType>(element))
    return element.isBF16() ? Lane::BF16 : Lane::F16;
  if (element.isInteger(8))
    return isUnsigned ? Lane::U8 : Lane::S8;
  return isUnsigned ? Lane::U16 : Lane::S16;
}

Value widen(ImplicitLocOpBuilder &b, Value bits, Lane lane) {
  Type type = bits.getType(), words = withElement(type, b.getI32Type());
  Type floats = withElement(type, b.getF32Type());
  switch (lane) {
  case Lane::S8:
  case Lane::S16:
    return b.create<arith::ExtSIOp>(words, bits);
  case Lane::U8:
  case Lane::U16:
    return b.create<arith::ExtUIOp>(words, bits);
  case Lane::BF16: {
    Value shift = b.create<arith::ConstantOp>(DenseElementsAttr::get(cast<VectorType>(words), 16));
    return b.create<arith::BitcastOp>(
        floats, b.create<arith::ShLIOp>(b.create<arith::ExtUIOp>(words, bits), shift));
  }
  case Lane::F16:
    return b.create<arith::ExtFOp>(
        floats, Value(b.create<arith::BitcastOp>(withElement(type, b.getF16Type()), bits)));
  }
  llvm_unreachable("every kind of lane has a case");
}

Value saturate(ImplicitLocOpBuilder &b, Value words, VectorType halves) {
  auto bound = [&](int32_t value) {
    return b.create<arith::ConstantOp>(
        DenseElementsAttr::get(cast<VectorType>(words.getType()), value));
  };
  Value capped = b.create<arith::MinSIOp>(words, bound(INT16_MAX));
  return b.create<arith::TruncIOp>(halves, b.create<arith::MaxSIOp>(capped, bound(INT16_MIN)));
}

void definePortably(LLVM::LLVMFuncOp function, Lane lhs, Lane rhs) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), &function.front());
  Value sums = function.getArgument(0), x = widen(b, function.getArgument(1), lhs),
        y = widen(b, function.getArgument(2), rhs);
  auto type = cast<VectorType>(sums.getType());
  bool isFloat = isa<FloatType>(type.getElementType());
  Value products = isFloat ? Value(b.create<arith::MulFOp>(x, y)) : b.create<arith::MulIOp>(x, y);
  int64_t group = cast<VectorType>(x.getType()).getNumElements() / type.getNumElements();
  auto termsAt = [&](int64_t step) -> Value {
    auto picks = llvm::map_to_vector(llvm::seq(type.getNumElements()),
                                     [&](int64_t lane) { return lane * group + step; });
    return b.create<vector::ShuffleOp>(products, products, picks);
  };
  auto add = [&](Value sum, Value terms) {
    return isFloat ? Value(b.create<arith::AddFOp>(sum, terms))
                   : b.create<arith::AddIOp>(sum, terms);
  };
  if (type.getElementType().isInteger(16))
    sums = add(sums, saturate(b, add(termsAt(0), termsAt(1)), type));
  else
    for (int64_t step = 0; step < group; ++step)
      sums = add(sums, termsAt(step));
  b.create<LLVM::ReturnOp>(sums);
}

/// A module that came lowered may give the name to any function.
bool takesVectorsOf(const llvm::Function &function, unsigned bits) {
  return function.arg_size() == 3 && function.getReturnType() == function.getArg(0)->getType() &&
         llvm::all_of(function.args(), [&](const llvm::Argument &argument) {
           return isa<llvm::FixedVectorType>(argument.getType()) &&
                  argument.getType()->getPrimitiveSizeInBits() == bits;
         });
}

/// Hides a sum from LLVM, which would otherwise regroup a chain of them and move it to where it
/// ends. All the products of an unrolled tile would then be alive at once.
llvm::Value *keepInPlace(llvm::IRBuilder<> &b, llvm::Value *sum) {
  auto *type = llvm::FunctionType::get(sum->getType(), sum->getType(), /*isVarArg=*/false);
  llvm::CallInst *call =
      b.CreateCall(llvm::InlineAsm::get(type, "", "=v,0", /*hasSideEffects=*/true), sum);
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  call->addFnAttr(llvm::Attribute::WillReturn);
  return call;
}

void defineAs(llvm::Function &function, const DotInstruction &instruction, bool isSwapped) {
  function.deleteBody();
  llvm::IRBuilder<> b(llvm::BasicBlock::Create(function.getContext(), "", &function));
  llvm::Value *sums = function.getArg(0);
  SmallVector<llvm::Value *> operands{function.getArg(1 + isSwapped),
                                      function.getArg(2 - isSwapped)};
  for (llvm::Value *&factor : operands) {
    if (instruction.form == DotInstruction::AccumulatesWords)
      factor = b.CreateBitCast(factor, sums->getType());
    else if (instruction.lhs == Lane::BF16)
      factor = b.CreateBitCast(
          factor, llvm::FixedVectorType::get(b.getBFloatTy(), instruction.vectorBits / 16));
  }
  bool accumulates = instruction.form != DotInstruction::Products;
  if (accumulates)
    operands.insert(operands.begin(), sums);
  llvm::Value *result = b.CreateIntrinsic(
      sums->getType(), llvm::Function::lookupIntrinsicID(instruction.intrinsic), operands);
  b.CreateRet(accumulates ? result : keepInPlace(b, b.CreateAdd(sums, result)));
}

} // namespace

Value emitDot(Emitter &b, tir::DotOp dot, ValueRange operands) {
  Type element = dot.getLhs().getType().getElementType();
  Lane lhs = laneOf(element, dot.getLhsUnsigned()), rhs = laneOf(element, dot.getRhsUnsigned());
  LLVM::LLVMFuncOp function =
      b.library.declare(nameOf(lhs, rhs, dot.getType()), dot.getType(), operands.getTypes());
  if (function.isExternal()) {
    OpBuilder builder(function);
    function.addEntryBlock(builder);
    function.setLinkage(LLVM::Linkage::Internal);
    definePortably(function, lhs, rhs);
  }
  return b.create<LLVM::CallOp>(function, operands).getResult();
}

void selectDotInstructions(llvm::Module &module, const Cpu &cpu) {
  for (llvm::Function &function : llvm::make_early_inc_range(module)) {
    SmallVector<StringRef> parts;
    function.getName().split(parts, '.');
    unsigned bits = 0, sumBits = 0;
    if (parts.size() != 5 || parts[0] != "rx_dot" || parts[3].getAsInteger(10, bits) ||
        parts[4].getAsInteger(10, sumBits) || !takesVectorsOf(function, bits))
      continue;
    auto named = [](StringRef name) {
      return static_cast<Lane>(llvm::find(laneNames, name) - laneNames);
    };
    if (const DotInstruction *found =
            findDotInstruction(cpu, named(parts[1]), named(parts[2]), bits, sumBits))
      defineAs(function, *found, found->lhs != named(parts[1]));
    // The module may be split before LLVM's own inliner runs.
    for (llvm::User *user : llvm::make_early_inc_range(function.users())) {
      llvm::InlineFunctionInfo unused;
      if (auto *call = dyn_cast<llvm::CallBase>(user))
        llvm::InlineFunction(*call, unused);
    }
    if (function.use_empty())
      function.eraseFromParent();
  }
}

} // namespace rx::codegen
