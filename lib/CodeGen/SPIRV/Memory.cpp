// A shader's arrays. One that is read or written in vectors is declared as groups of words, since
// SPIR-V has no casts of pointers.
#include "lib/CodeGen/SPIRV/ShaderEmitter.h"
#include "lib/CodeGen/Types/Types.h"

namespace rx::vulkan {

/// The most elements of a buffer that an invocation has to itself, and of one that a workgroup
/// shares. The device's own limit on the latter is checked when it gets the shader.
constexpr int64_t largestPrivateArray = 1024, largestSharedArray = 1 << 18;

static Type storedType(Value buffer) {
  return codegen::storageType(
      codegen::lowerType(cast<tir::BufferType>(buffer.getType()).getElementType()));
}

static int64_t lanesMovedBy(Operation *access) {
  return schedule::lanesOf(
      (isa<tir::LoadOp>(access) ? access->getResult(0) : access->getOperand(0)).getType());
}

void ShaderEmitter::bindBuffers(Operation *source) {
  llvm::MapVector<Value, bool> written;
  source->walk([&](Operation *op) {
    Value buffer = accessOf(op).first, root = buffer ? tir::rootBuffer(buffer) : Value();
    if (root && (!root.getDefiningOp() || isOnHost(root.getDefiningOp())))
      written[root] |= isa<tir::StoreOp>(op);
  });
  for (auto [root, isWritten] : written) {
    uint32_t binding = shader.buffers.size();
    arrays[root] = {buffer(storedType(root), binding, isWritten), binding, isWritten};
    shader.header.written |= uint64_t(isWritten) << binding % RX_SHADER_BUFFERS;
    shader.buffers.push_back(root);
  }
}

Type ShaderEmitter::chooseUnit(tir::AllocOp alloc, size_t droppedAxes) {
  Type element = storedType(alloc);
  int64_t lanes = 1;
  bool hasScalars = false;
  for (Operation *user : alloc->getUsers()) {
    ValueRange indices = accessOf(user).second;
    if (!accessOf(user).first)
      return element;
    int64_t own = lanesMovedBy(user);
    hasScalars |= own == 1 && !matrixLoads.contains(user);
    if (own > 1 && ((lanes > 1 && lanes != own) || !isPackable(element, own) ||
                    !facts.isAligned(alloc.getType().getShape().drop_front(droppedAxes),
                                     indices.drop_front(droppedAxes), own)))
      return element;
    lanes = std::max(lanes, own);
  }
  // Two invocations may write the halves of one word.
  bool isWord = element.getIntOrFloatBitWidth() == 32;
  return lanes == 1 || (hasScalars && !isWord) ? element : VectorType::get(lanes, element);
}

void ShaderEmitter::emitAlloc(tir::AllocOp alloc, uint32_t sharers, size_t droppedAxes) {
  int64_t length =
      sym::product(alloc.getContext(), alloc.getType().getShape().drop_front(droppedAxes))
          .getConstant()
          .value_or(-1);
  if (length < 0 || length > (sharers ? largestSharedArray : largestPrivateArray))
    return refuse(alloc, "a large or dynamic allocation inside a loop");
  Type unit = alloc.getZeroed() ? storedType(alloc) : chooseUnit(alloc, droppedAxes);
  if (auto vector = dyn_cast<VectorType>(unit))
    length = llvm::divideCeil(length, vector.getNumElements());
  Pointer memory =
      array(unit, std::max<int64_t>(length, 1), sharers ? Storage::Workgroup : Storage::Function);
  arrays[alloc] = {memory, 0, true, droppedAxes};
  if (alloc.getZeroed())
    loop(sharers ? invocation() : u32(0), u32(length), u32(sharers ? sharers : 1), {},
         [&](Id index, ArrayRef<Id>) {
           return store(element(memory, index), integer(memory.type, 0)), Ids();
         });
}

Id ShaderEmitter::loadElement(Pointer memory, Id flat) {
  auto vector = dyn_cast<VectorType>(memory.type);
  if (!vector)
    return load(element(memory, flat));
  return bitcast(load(wordOfVectors(memory, flat)), vector.getElementType());
}

void ShaderEmitter::storeElement(Pointer memory, Id flat, Id value) {
  if (isa<VectorType>(memory.type))
    store(wordOfVectors(memory, flat), bitcast(value, i32));
  else
    store(element(memory, flat), value.type == i1 ? resize(value, memory.type) : value);
}

Ids ShaderEmitter::emitAccess(Operation *access) {
  auto [view, allIndices] = accessOf(access);
  auto write = dyn_cast<tir::StoreOp>(access);
  if (write ? write.getMask() : cast<tir::LoadOp>(access).getMask())
    return refuse(access, "masked vectors"), Ids();
  if (hasRefused() || !arrays.contains(tir::rootBuffer(view)))
    return refuse(access, "a buffer of that kind"), Ids();
  Array memory = arrays.lookup(tir::rootBuffer(view));
  ArrayRef<sym::Expr> shape = view.getType().getShape().drop_front(memory.droppedAxes);
  ValueRange indices = allIndices.drop_front(memory.droppedAxes);
  Id value = write ? valueOf(write.getValue()) : Id(), flat;
  for (auto [index, extent] : llvm::zip(indices, shape))
    flat = flat ? add(multiply(flat, resize(size(extent), i32)), lowOf(index)) : lowOf(index);
  flat = !flat ? u32(0) : isSound.id ? select(load(isSound), flat, u32(0)) : flat;

  int64_t lanes = lanesMovedBy(access);
  Type type = lanes > 1 ? VectorType::get(lanes, storedType(view)) : storedType(view);
  auto byElements = [&] {
    Ids loaded;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Id at = lane ? add(flat, u32(lane)) : flat;
      if (write)
        storeElement(memory.pointer, at, lanes > 1 ? extract(value, lane) : value);
      else
        loaded.push_back(loadElement(memory.pointer, at));
    }
    return loaded.size() > 1 ? Ids{construct(loaded)} : loaded;
  };
  bool isGlobal = memory.pointer.storage == Storage::StorageBuffer;
  auto atOnce = [&] {
    Pointer vectors = isGlobal ? buffer(type, memory.binding, memory.isWritten) : memory.pointer;
    Pointer place = element(vectors, op(Code::OpUDiv, {flat, u32(lanes)}));
    return write ? (store(place, value), Ids()) : Ids{load(place)};
  };
  auto emit = [&] {
    if (lanes == 1 || (!isGlobal && memory.pointer.type != type))
      return byElements();
    if (facts.isAligned(shape, indices, lanes))
      return atOnce();
    return branch(test(Code::OpIEqual, op(Code::OpUMod, {flat, u32(lanes)}), u32(0)), atOnce,
                  byElements);
  };
  if (write && isSound.id)
    return when(load(isSound), [&] { emit(); }), Ids();
  Ids results = emit();
  if (!write && access->getResult(0).getType() == i1)
    return {test(Code::OpINotEqual, results[0], like(results[0], 0))};
  return results;
}

} // namespace rx::vulkan
