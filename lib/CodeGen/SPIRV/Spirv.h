// Writing one SPIR-V compute shader, word by word.
#pragma once

#include "dialect/TIR/TIR.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVEnums.h"
#include "llvm/ADT/SmallBitVector.h"

#include <map>

namespace rx::vulkan {

using Code = spirv::Opcode;
using Storage = spirv::StorageClass;

template <typename Enum>
uint32_t word(Enum value) {
  return static_cast<uint32_t>(value);
}

/// A bool, a signless integer, `f32`, `f64`, or a vector of 4 to 16 bytes, which is held as words.
struct Id {
  uint32_t id = 0;
  Type type;
  explicit operator bool() const { return id; }
};
using Ids = SmallVector<Id, 4>;

struct Pointer {
  uint32_t id = 0;
  /// Of the scalars or vectors that it leads to.
  Type type;
  Storage storage = Storage::Function;
};

/// The instructions of GLSL.std.450.
enum class Glsl : uint8_t {
  RoundEven = 2,
  Trunc = 3,
  FAbs = 4,
  SAbs = 5,
  Floor = 8,
  Ceil = 9,
  Sin = 13,
  Cos = 14,
  Pow = 26,
  Exp = 27,
  Log = 28,
  Exp2 = 29,
  Log2 = 30,
  Sqrt = 31,
  InverseSqrt = 32,
  UMin = 38,
  SMin = 39,
  UMax = 41,
  SMax = 42,
  Fma = 50,
  FindILsb = 73,
  UnpackHalf2x16 = 62
};

class Spirv {
public:
  explicit Spirv(MLIRContext *context);

  Id integer(Type type, uint64_t bits);
  Id u32(uint32_t value) { return integer(i32, value); }
  /// A number of the type of `other`.
  Id like(Id other, double value);

  Id op(Code code, Type result, ArrayRef<Id> operands);
  /// The result has the first operand's type.
  Id op(Code code, ArrayRef<Id> operands) { return op(code, operands[0].type, operands); }
  Id test(Code code, Id lhs, Id rhs) { return op(code, i1, {lhs, rhs}); }
  Id glsl(Glsl instruction, ArrayRef<Id> operands);
  /// Between `f32` and the bits of an `f16`. The second needs `roundsHalves`.
  Id unpackHalf(Id bits);
  Id packHalf(Id value);
  Id select(Id condition, Id yes, Id no) {
    return op(Code::OpSelect, yes.type, {condition, yes, no});
  }
  Id add(Id lhs, Id rhs) {
    return op(isa<FloatType>(lhs.type) ? Code::OpFAdd : Code::OpIAdd, {lhs, rhs});
  }
  Id multiply(Id lhs, Id rhs) {
    return op(isa<FloatType>(lhs.type) ? Code::OpFMul : Code::OpIMul, {lhs, rhs});
  }
  Id below(Id lhs, Id rhs) { return test(Code::OpULessThan, lhs, rhs); }
  Id both(Id lhs, Id rhs) { return test(Code::OpLogicalAnd, lhs, rhs); }
  Id bitcast(Id value, Type type) {
    return value.type == type ? value : op(Code::OpBitcast, type, value);
  }
  /// Between integers of any width, bools included.
  Id resize(Id value, Type type, bool isSigned = false);

  Id extract(Id vector, uint32_t lane);
  Id construct(ArrayRef<Id> lanes);
  /// The value of the invocation in this subgroup whose number differs in the bits of `mask`.
  Id shuffleXor(Id value, Id mask);

  /// It must precede the rest of these, and every access to shared memory.
  void useMatrices(uint32_t side, uint32_t subgroup);
  Id zeroMatrix();
  /// The offset and the length are in scalars.
  Id loadMatrix(bool isRight, Pointer array, Id offset, uint32_t lineLength, bool byColumns);
  void storeMatrix(Id matrix, Pointer array, Id offset, uint32_t lineLength);
  Id multiplyMatrices(Id left, Id right, Id sum);

  Pointer variable(Id initial);
  /// In `Function` or `Workgroup` storage.
  Pointer array(Type element, uint32_t length, Storage storage);
  /// A binding may be seen as several types.
  Pointer buffer(Type element, uint32_t binding, bool written);
  /// Two 32-bit words, and then so many of 64 bits.
  Pointer record(Storage storage, uint32_t words, uint32_t binding = 0);
  Pointer field(Pointer record, uint32_t index);
  Pointer element(Pointer array, Id index);
  /// The same for a word in an array of vectors of words.
  Pointer wordOfVectors(Pointer array, Id index);
  Id load(Pointer pointer);
  void store(Pointer pointer, Id value);
  /// Stores `value` if the word is zero, and returns what it was.
  Id claim(Pointer word, Id value);
  Id builtin(spirv::BuiltIn name, std::optional<uint32_t> axis = std::nullopt);
  /// For shared memory and, with `andBuffers`, for the buffers that the shader writes too.
  void barrier(bool andBuffers = false);

  Ids branch(Id condition, function_ref<Ids()> yes, function_ref<Ids()> no);
  void when(Id condition, function_ref<void()> body);
  /// Ends the invocation.
  void exitIf(Id condition, function_ref<void()> before = nullptr);
  /// A 64-bit index is signed, and a 32-bit one unsigned.
  Ids loop(Id begin, Id end, Id step, ArrayRef<Id> inits, function_ref<Ids(Id, ArrayRef<Id>)> body,
           bool unroll = false);
  /// The same, where each iteration adds to the carried `sums` from nearly zero, and its part joins
  /// the total as in Kahan's summation.
  Ids sumLoop(Id end, ArrayRef<Id> inits, const llvm::SmallBitVector &sums,
              function_ref<Ids(Id, ArrayRef<Id>)> body);

  std::vector<uint32_t> finish(uint32_t invocations);

  const Type i1, i16, i32, i64, f16, f32;
  uint32_t features = 0, sharedBytes = 0;
  /// Whether the device may be left to round to `f16`.
  bool roundsHalves = false;

  /// Keeps a driver from simplifying the arithmetic that gave `result`.
  Id keepExact(Id result);

private:
  using Words = std::vector<uint32_t>;
  static void write(Words &section, Code code, ArrayRef<uint32_t> operands);
  /// `total + part`, and what rounding leaves out of that.
  std::pair<Id, Id> addCompensated(Id total, Id part);
  static Id literal(uint32_t value) { return {value, {}}; }
  static uint32_t bytesOf(Type type);
  uint32_t typeOf(Type type);
  uint32_t typeOfVector(VectorType type);
  /// A type or, with `type`, a constant. Equal ones are one.
  uint32_t declare(Code code, Words operands, uint32_t type = 0);
  uint32_t declareVariable(uint32_t type, Storage storage);
  uint32_t declareBlock(ArrayRef<uint32_t> members, ArrayRef<uint32_t> offsets);
  void decorate(uint32_t id, spirv::Decoration decoration, ArrayRef<uint32_t> operands = {});
  Pointer chain(Pointer base, Type type, ArrayRef<uint32_t> indices);
  void label(uint32_t id) { write(body, Code::OpLabel, id); }

  static constexpr uint32_t glslId = 1, mainId = 2;
  static constexpr auto nonPrivate = static_cast<uint32_t>(spirv::MemoryAccess::NonPrivatePointer);
  uint32_t nextId = 3, matrixSide = 0;
  /// Whether a barrier orders accesses to buffers.
  bool isCoherent = false;
  Words decorations, declarations, locals, body, globals, writtenBuffers;
  std::map<Words, uint32_t> declared;
  DenseMap<uint32_t, uint32_t> bufferTypes;
  DenseMap<std::pair<Type, uint32_t>, uint32_t> buffers;
  std::map<spirv::BuiltIn, uint32_t> builtins;
};

} // namespace rx::vulkan
