#include "lib/CodeGen/SPIRV/Spirv.h"

#include "lib/Runtime/Vulkan/Shader.h"
#include "mlir/IR/TypeUtilities.h"

namespace rx::vulkan {

using spirv::Decoration;

static void appendString(std::vector<uint32_t> &words, StringRef text) {
  size_t start = words.size();
  words.resize(start + text.size() / 4 + 1);
  llvm::copy(text, reinterpret_cast<char *>(&words[start]));
}

Spirv::Spirv(MLIRContext *context)
    : i1(IntegerType::get(context, 1)), i16(IntegerType::get(context, 16)),
      i32(IntegerType::get(context, 32)), i64(IntegerType::get(context, 64)),
      f16(Float16Type::get(context)), f32(Float32Type::get(context)) {}

void Spirv::write(Words &section, Code code, ArrayRef<uint32_t> operands) {
  section.push_back((operands.size() + 1) << 16 | word(code));
  llvm::append_range(section, operands);
}

uint32_t Spirv::declare(Code code, Words operands, uint32_t type) {
  Words key = operands;
  key.insert(key.end(), {word(code), type});
  auto [entry, isNew] = declared.try_emplace(key, nextId);
  if (isNew) {
    operands.insert(operands.begin(), nextId++);
    if (type)
      operands.insert(operands.begin(), type);
    write(declarations, code, operands);
  }
  return entry->second;
}

uint32_t Spirv::bytesOf(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return (vector ? vector.getNumElements() : 1) * tir::elementBytes(getElementTypeOrSelf(type));
}

uint32_t Spirv::typeOf(Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    return typeOfVector(vector);
  uint32_t width = type.getIntOrFloatBitWidth();
  features |= type.isF64()   ? RX_VULKAN_FLOAT64
              : type.isF16() ? 0
              : width == 16  ? RX_VULKAN_16_BIT
              : width == 8   ? RX_VULKAN_8_BIT
                             : 0;
  if (isa<FloatType>(type))
    return declare(Code::OpTypeFloat, {width});
  return width == 1 ? declare(Code::OpTypeBool, {}) : declare(Code::OpTypeInt, {width, 0});
}

Id Spirv::integer(Type type, uint64_t bits) {
  unsigned width = type.getIntOrFloatBitWidth();
  bits &= llvm::maxUIntN(width);
  if (width == 1)
    return {declare(bits ? Code::OpConstantTrue : Code::OpConstantFalse, {}, typeOf(type)), type};
  Words words{llvm::Lo_32(bits)};
  if (width == 64)
    words.push_back(llvm::Hi_32(bits));
  return {declare(Code::OpConstant, words, typeOf(type)), type};
}

Id Spirv::like(Id other, double value) {
  if (!isa<FloatType>(other.type))
    return integer(other.type, static_cast<int64_t>(value));
  return integer(other.type, other.type.isF64()
                                 ? llvm::bit_cast<uint64_t>(value)
                                 : llvm::bit_cast<uint32_t>(static_cast<float>(value)));
}

Id Spirv::op(Code code, Type result, ArrayRef<Id> operands) {
  Words words{typeOf(result), nextId++};
  for (Id operand : operands)
    words.push_back(operand.id);
  write(body, code, words);
  return {words[1], result};
}

Id Spirv::glsl(Glsl instruction, ArrayRef<Id> operands) {
  Ids all{{glslId, {}}, {word(instruction), {}}};
  llvm::append_range(all, operands);
  return op(Code::OpExtInst, operands[0].type, all);
}

Id Spirv::keepExact(Id result) {
  decorate(result.id, spirv::Decoration::NoContraction);
  return result;
}

std::pair<Id, Id> Spirv::addCompensated(Id total, Id part) {
  auto exact = [&](Code code, Id lhs, Id rhs) { return keepExact(op(code, {lhs, rhs})); };
  Id sum = exact(Code::OpFAdd, total, part);
  Id lost = exact(Code::OpFSub, part, exact(Code::OpFSub, sum, total));
  Id isFinite = test(Code::OpFOrdLessThan, glsl(Glsl::FAbs, lost), like(lost, INFINITY));
  return {sum, select(isFinite, lost, like(lost, 0))};
}

Ids Spirv::sumLoop(Id end, ArrayRef<Id> inits, const llvm::SmallBitVector &sums,
                   function_ref<Ids(Id, ArrayRef<Id>)> emit) {
  // What an iteration carries, and then the total of each sum.
  Ids state(inits);
  for (unsigned index : sums.set_bits())
    state.push_back(std::exchange(state[index], like(inits[index], 0)));
  state = loop(u32(0), end, u32(1), state, [&](Id iteration, ArrayRef<Id> before) {
    Ids after = emit(iteration, before.take_front(inits.size()));
    for (unsigned index : sums.set_bits()) {
      auto [total, lost] = addCompensated(before[after.size()], after[index]);
      after[index] = lost;
      after.push_back(total);
    }
    return after;
  });
  for (size_t index = sums.size(); index-- > 0;)
    if (sums[index])
      state[index] = state.pop_back_val();
  return state;
}

Id Spirv::packHalf(Id value) {
  features |= RX_VULKAN_FLOAT16;
  return bitcast(keepExact(op(Code::OpFConvert, f16, value)), i16);
}

Id Spirv::unpackHalf(Id bits) {
  Id wide = resize(bits, i32);
  uint32_t type = declare(Code::OpTypeVector, {typeOf(f32), 2}), pair = nextId++;
  write(body, Code::OpExtInst, {type, pair, glslId, word(Glsl::UnpackHalf2x16), wide.id});
  return op(Code::OpCompositeExtract, f32, {{pair, {}}, {0, {}}});
}

Id Spirv::resize(Id value, Type type, bool isSigned) {
  if (value.type == type)
    return value;
  if (value.type == i1)
    return select(value, integer(type, isSigned ? -1 : 1), integer(type, 0));
  if (type == i1)
    return test(Code::OpINotEqual, op(Code::OpBitwiseAnd, {value, like(value, 1)}), like(value, 0));
  return op(isSigned ? Code::OpSConvert : Code::OpUConvert, type, value);
}

uint32_t Spirv::declareVariable(uint32_t type, Storage storage) {
  uint32_t pointer = declare(Code::OpTypePointer, {word(storage), type}), id = nextId++;
  write(storage == Storage::Function ? locals : declarations, Code::OpVariable,
        {pointer, id, word(storage)});
  if (storage != Storage::Function)
    globals.push_back(id);
  return id;
}

void Spirv::decorate(uint32_t id, Decoration decoration, ArrayRef<uint32_t> operands) {
  Words words{id, word(decoration)};
  llvm::append_range(words, operands);
  write(decorations, Code::OpDecorate, words);
}

uint32_t Spirv::declareBlock(ArrayRef<uint32_t> members, ArrayRef<uint32_t> offsets) {
  Words words{nextId++};
  llvm::append_range(words, members);
  write(declarations, Code::OpTypeStruct, words);
  decorate(words[0], Decoration::Block);
  for (auto [index, offset] : llvm::enumerate(offsets))
    write(decorations, Code::OpMemberDecorate,
          {words[0], word(index), word(Decoration::Offset), offset});
  return words[0];
}

Pointer Spirv::variable(Id initial) {
  Pointer pointer{declareVariable(typeOf(initial.type), Storage::Function), initial.type};
  store(pointer, initial);
  return pointer;
}

Pointer Spirv::array(Type element, uint32_t length, Storage storage) {
  if (storage == Storage::Workgroup)
    sharedBytes += length * std::max<uint32_t>(4, bytesOf(element));
  uint32_t type = declare(Code::OpTypeArray, {typeOf(element), u32(length).id});
  return {declareVariable(type, storage), element, storage};
}

Pointer Spirv::buffer(Type element, uint32_t binding, bool written) {
  uint32_t &id = buffers[{element, binding}];
  if (id)
    return {id, element, Storage::StorageBuffer};
  uint32_t &block = bufferTypes[typeOf(element)];
  if (!block) {
    uint32_t elements = declare(Code::OpTypeRuntimeArray, {typeOf(element)});
    decorate(elements, Decoration::ArrayStride, bytesOf(element));
    block = declareBlock(elements, 0);
  }
  id = declareVariable(block, Storage::StorageBuffer);
  decorate(id, Decoration::DescriptorSet, 0);
  decorate(id, Decoration::Binding, binding);
  decorate(id, written ? Decoration::Aliased : Decoration::NonWritable);
  if (written)
    writtenBuffers.push_back(id);
  return {id, element, Storage::StorageBuffer};
}

Pointer Spirv::record(Storage storage, uint32_t words, uint32_t binding) {
  Words members(2, typeOf(i32)), offsets{0, 4};
  for (uint32_t index = 0; index < words; ++index) {
    members.push_back(typeOf(i64));
    offsets.push_back(8 + 8 * index);
  }
  uint32_t id = declareVariable(declareBlock(members, offsets), storage);
  if (storage == Storage::StorageBuffer) {
    decorate(id, Decoration::DescriptorSet, 0);
    decorate(id, Decoration::Binding, binding);
  }
  return {id, {}, storage};
}

Pointer Spirv::chain(Pointer base, Type type, ArrayRef<uint32_t> indices) {
  Words words{declare(Code::OpTypePointer, {word(base.storage), typeOf(type)}), nextId++, base.id};
  llvm::append_range(words, indices);
  write(body, Code::OpAccessChain, words);
  return {words[1], type, base.storage};
}

Pointer Spirv::field(Pointer record, uint32_t index) {
  return chain(record, index < 2 ? i32 : i64, u32(index).id);
}

Pointer Spirv::element(Pointer array, Id index) {
  if (array.storage == Storage::StorageBuffer)
    return chain(array, array.type, {u32(0).id, index.id});
  return chain(array, array.type, index.id);
}

// Matrices bring Vulkan's memory model, in which barriers order only the accesses that say so. Such
// a shader reads no buffer that it writes.
Id Spirv::load(Pointer pointer) {
  Ids operands{literal(pointer.id)};
  if (matrixSide && pointer.storage == Storage::Workgroup)
    operands.push_back(literal(nonPrivate));
  return op(Code::OpLoad, pointer.type, operands);
}

void Spirv::store(Pointer pointer, Id value) {
  Words operands{pointer.id, value.id};
  if (matrixSide && pointer.storage != Storage::Function)
    operands.push_back(nonPrivate);
  write(body, Code::OpStore, operands);
}

Id Spirv::claim(Pointer target, Id value) {
  Id relaxed = u32(0);
  return op(Code::OpAtomicCompareExchange, i32,
            {{target.id, {}}, u32(word(spirv::Scope::Device)), relaxed, relaxed, value, u32(0)});
}

Id Spirv::builtin(spirv::BuiltIn name, std::optional<uint32_t> axis) {
  uint32_t &id = builtins[name];
  if (!id) {
    uint32_t type = axis ? declare(Code::OpTypeVector, {typeOf(i32), 3}) : typeOf(i32);
    id = declareVariable(type, Storage::Input);
    decorate(id, Decoration::BuiltIn, word(name));
  }
  Pointer variable{id, i32, Storage::Input};
  return load(axis ? chain(variable, i32, u32(*axis).id) : variable);
}

void Spirv::barrier(bool andBuffers) {
  using Semantics = spirv::MemorySemantics;
  uint32_t scope = u32(word(spirv::Scope::Workgroup)).id;
  Semantics semantics = Semantics::AcquireRelease | Semantics::WorkgroupMemory;
  if (andBuffers)
    semantics = semantics | Semantics::UniformMemory;
  if (matrixSide)
    semantics = semantics | Semantics::MakeAvailable | Semantics::MakeVisible;
  isCoherent |= andBuffers;
  write(body, Code::OpControlBarrier, {scope, scope, u32(word(semantics)).id});
}

Ids Spirv::branch(Id condition, function_ref<Ids()> yes, function_ref<Ids()> no) {
  uint32_t first = nextId++, second = nextId++, merge = nextId++;
  write(body, Code::OpSelectionMerge, {merge, 0});
  write(body, Code::OpBranchConditional, {condition.id, first, second});
  SmallVector<Pointer> results;
  label(first);
  for (Id value : yes())
    results.push_back(variable(value));
  write(body, Code::OpBranch, merge);
  label(second);
  for (auto [result, value] : llvm::zip(results, no()))
    store(result, value);
  write(body, Code::OpBranch, merge);
  label(merge);
  return Ids(llvm::map_range(results, [&](Pointer result) { return load(result); }));
}

void Spirv::when(Id condition, function_ref<void()> emit) {
  branch(condition, [&] { return emit(), Ids(); }, [] { return Ids(); });
}

void Spirv::exitIf(Id condition, function_ref<void()> before) {
  uint32_t exit = nextId++, merge = nextId++;
  write(body, Code::OpSelectionMerge, {merge, 0});
  write(body, Code::OpBranchConditional, {condition.id, exit, merge});
  label(exit);
  if (before)
    before();
  write(body, Code::OpReturn, {});
  label(merge);
}

Ids Spirv::loop(Id begin, Id end, Id step, ArrayRef<Id> inits,
                function_ref<Ids(Id, ArrayRef<Id>)> emit, bool unroll) {
  Pointer counter = variable(begin);
  auto carried = llvm::map_to_vector(inits, [&](Id value) { return variable(value); });
  auto current = [&] {
    return Ids(llvm::map_range(carried, [&](Pointer at) { return load(at); }));
  };
  uint32_t header = nextId++, iteration = nextId++, latch = nextId++, merge = nextId++;
  write(body, Code::OpBranch, header);
  label(header);
  Id index = load(counter);
  Id more = test(index.type == i64 ? Code::OpSLessThan : Code::OpULessThan, index, end);
  write(body, Code::OpLoopMerge,
        {merge, latch, word(unroll ? spirv::LoopControl::Unroll : spirv::LoopControl::None)});
  write(body, Code::OpBranchConditional, {more.id, iteration, merge});
  label(iteration);
  for (auto [place, value] : llvm::zip(carried, emit(index, current())))
    store(place, value);
  write(body, Code::OpBranch, latch);
  label(latch);
  store(counter, add(index, step));
  write(body, Code::OpBranch, header);
  label(merge);
  return current();
}

std::vector<uint32_t> Spirv::finish(uint32_t invocations) {
  using spirv::Capability;
  using spirv::ExecutionMode;
  uint32_t none = declare(Code::OpTypeVoid, {}), signature = declare(Code::OpTypeFunction, {none});
  uint32_t entry = nextId++;
  constexpr uint32_t magic = 0x07230203, version = 0x10500;
  Words words{magic, version, 0, nextId, 0};
  auto need = [&](bool needed, std::initializer_list<Capability> capabilities) {
    for (Capability capability : capabilities)
      if (needed)
        write(words, Code::OpCapability, word(capability));
  };
  need(true, {Capability::Shader, Capability::Int64, Capability::SignedZeroInfNanPreserve});
  need(features & RX_VULKAN_8_BIT, {Capability::Int8, Capability::StorageBuffer8BitAccess});
  need(features & RX_VULKAN_16_BIT, {Capability::Int16, Capability::StorageBuffer16BitAccess});
  need(features & RX_VULKAN_FLOAT64, {Capability::Float64});
  need(features & (RX_VULKAN_FLOAT16 | RX_VULKAN_MATRICES), {Capability::Float16});
  need(features & RX_VULKAN_FLOAT16, {Capability::RoundingModeRTE, Capability::DenormPreserve});
  need(features & (RX_VULKAN_SUBGROUPS | RX_VULKAN_MATRICES), {Capability::GroupNonUniform});
  need(features & RX_VULKAN_SUBGROUPS, {Capability::GroupNonUniformShuffle});
  need(matrixSide, {Capability::CooperativeMatrixKHR, Capability::VulkanMemoryModel});
  if (matrixSide) {
    Words name;
    appendString(name, "SPV_KHR_cooperative_matrix");
    write(words, Code::OpExtension, name);
  }
  for (uint32_t id : isCoherent && !matrixSide ? writtenBuffers : Words())
    decorate(id, Decoration::Coherent);
  Words import{glslId}, entryPoint{word(spirv::ExecutionModel::GLCompute), mainId};
  appendString(import, "GLSL.std.450");
  write(words, Code::OpExtInstImport, import);
  write(words, Code::OpMemoryModel,
        {word(spirv::AddressingModel::Logical),
         word(matrixSide ? spirv::MemoryModel::Vulkan : spirv::MemoryModel::GLSL450)});
  appendString(entryPoint, "main");
  llvm::append_range(entryPoint, globals);
  write(words, Code::OpEntryPoint, entryPoint);
  write(words, Code::OpExecutionMode, {mainId, word(ExecutionMode::LocalSize), invocations, 1, 1});
  write(words, Code::OpExecutionMode, {mainId, word(ExecutionMode::SignedZeroInfNanPreserve), 32});
  if (features & RX_VULKAN_FLOAT64)
    write(words, Code::OpExecutionMode,
          {mainId, word(ExecutionMode::SignedZeroInfNanPreserve), 64});
  if (features & RX_VULKAN_FLOAT16)
    for (ExecutionMode mode : {ExecutionMode::SignedZeroInfNanPreserve,
                               ExecutionMode::RoundingModeRTE, ExecutionMode::DenormPreserve})
      write(words, Code::OpExecutionMode, {mainId, word(mode), 16});
  llvm::append_range(words, llvm::concat<uint32_t>(decorations, declarations));
  write(words, Code::OpFunction, {none, mainId, 0, signature});
  write(words, Code::OpLabel, entry);
  llvm::append_range(words, llvm::concat<uint32_t>(locals, body));
  write(words, Code::OpReturn, {});
  write(words, Code::OpFunctionEnd, {});
  return words;
}

} // namespace rx::vulkan
