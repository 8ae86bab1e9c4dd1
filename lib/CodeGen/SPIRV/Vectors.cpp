// The values of a shader that are not scalars: groups of words, and cooperative matrices.
#include "lib/CodeGen/SPIRV/Spirv.h"
#include "lib/Runtime/Vulkan/Shader.h"
#include "lib/Schedule/Gpu/Lanes.h"

namespace rx::vulkan {

using schedule::lanesOf;

uint32_t Spirv::typeOfVector(VectorType type) {
  if (type.getRank() == 1) {
    uint32_t words = bytesOf(type) / 4;
    return words == 1 ? typeOf(i32) : declare(Code::OpTypeVector, {typeOf(i32), words});
  }
  return declare(Code::OpTypeCooperativeMatrixKHR,
                 {typeOf(type.getElementType()), u32(word(spirv::Scope::Subgroup)).id,
                  u32(matrixSide).id, u32(matrixSide).id, u32(type.getDimSize(0) - 1).id});
}

Id Spirv::extract(Id vector, uint32_t lane) {
  auto type = cast<VectorType>(vector.type);
  uint32_t bit = lane * type.getElementTypeBitWidth();
  Id bits = bytesOf(type) == 4 ? Id{vector.id, i32}
                               : op(Code::OpCompositeExtract, i32, {vector, literal(bit / 32)});
  if (type.getElementTypeBitWidth() == 32)
    return bitcast(bits, type.getElementType());
  return resize(op(Code::OpShiftRightLogical, {bits, u32(bit % 32)}), type.getElementType());
}

Id Spirv::construct(ArrayRef<Id> lanes) {
  auto type = VectorType::get(static_cast<int64_t>(lanes.size()), lanes.front().type);
  uint32_t width = type.getElementTypeBitWidth();
  Ids words;
  for (auto [lane, value] : llvm::enumerate(lanes)) {
    Id bits = width == 32 ? bitcast(value, i32) : resize(value, i32);
    if (uint32_t shift = lane * width % 32)
      words.back() =
          op(Code::OpBitwiseOr, {words.back(), op(Code::OpShiftLeftLogical, {bits, u32(shift)})});
    else
      words.push_back(bits);
  }
  return words.size() == 1 ? Id{words[0].id, type} : op(Code::OpCompositeConstruct, type, words);
}

Pointer Spirv::wordOfVectors(Pointer array, Id index) {
  Id lanes = u32(lanesOf(array.type));
  return chain(array, i32,
               {op(Code::OpUDiv, {index, lanes}).id, op(Code::OpUMod, {index, lanes}).id});
}

Id Spirv::shuffleXor(Id value, Id mask) {
  features |= RX_VULKAN_SUBGROUPS;
  auto shuffle = [&](Id bits) {
    return op(Code::OpGroupNonUniformShuffleXor, bits.type,
              {u32(word(spirv::Scope::Subgroup)), bits, mask});
  };
  if (bytesOf(value.type) == 4)
    return shuffle(value);
  // Other widths would need another feature.
  Id bits = bitcast(value, i64), half = integer(i64, 32);
  Id low = resize(shuffle(resize(bits, i32)), i64);
  Id high = resize(shuffle(resize(op(Code::OpShiftRightLogical, {bits, half}), i32)), i64);
  return bitcast(op(Code::OpBitwiseOr, {low, op(Code::OpShiftLeftLogical, {high, half})}),
                 value.type);
}

/// A matrix has no type in MLIR that would serve, so a vector's first size stands for its use.
static Type matrixType(spirv::CooperativeMatrixUseKHR use, Type element) {
  return VectorType::get({static_cast<int64_t>(use) + 1, 1}, element);
}

void Spirv::useMatrices(uint32_t side, uint32_t subgroup) {
  matrixSide = side;
  features |= RX_VULKAN_MATRICES | rx_matrix_bits(side, subgroup);
}

Id Spirv::zeroMatrix() {
  Type type = matrixType(spirv::CooperativeMatrixUseKHR::MatrixAcc, f32);
  return {declare(Code::OpConstantComposite, {integer(f32, 0).id}, typeOf(type)), type};
}

Id Spirv::loadMatrix(bool isRight, Pointer array, Id offset, uint32_t lineLength, bool byColumns) {
  using Use = spirv::CooperativeMatrixUseKHR;
  int64_t lanes = lanesOf(array.type);
  Pointer first = element(array, op(Code::OpUDiv, {offset, u32(lanes)}));
  return op(Code::OpCooperativeMatrixLoadKHR,
            matrixType(isRight ? Use::MatrixB : Use::MatrixA, f16),
            {literal(first.id), u32(byColumns), u32(lineLength / lanes), literal(nonPrivate)});
}

void Spirv::storeMatrix(Id matrix, Pointer array, Id offset, uint32_t lineLength) {
  int64_t lanes = lanesOf(array.type);
  Pointer first = element(array, op(Code::OpUDiv, {offset, u32(lanes)}));
  write(body, Code::OpCooperativeMatrixStoreKHR,
        {first.id, matrix.id, u32(0).id, u32(lineLength / lanes).id, nonPrivate});
}

Id Spirv::multiplyMatrices(Id left, Id right, Id sum) {
  return op(Code::OpCooperativeMatrixMulAddKHR, sum.type, {left, right, sum});
}

} // namespace rx::vulkan
