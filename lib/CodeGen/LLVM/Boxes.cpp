#include "lib/CodeGen/LLVM/Boxes.h"

#include "lib/CodeGen/LLVM/Functions.h"
#include "lib/CodeGen/SPIRV/Shaders.h"

namespace rx::codegen {

/// What the library holds goes to a device once, and what is filled in goes there in every call.
constexpr int64_t largestStoredSplat = 4096;

static APInt bitsOf(Attribute scalar) {
  auto real = dyn_cast<FloatAttr>(scalar);
  return real ? real.getValue().bitcastToAPInt() : cast<IntegerAttr>(scalar).getValue();
}

Value boxScalar(Emitter &b, TypedAttr value) {
  return b.callChecked("rx_new_scalar", b.pointerType,
                       {b.word(dtypeCode(value.getType())), b.word(bitsOf(value).getZExtValue())});
}

Value boxWord(Emitter &b, Value word) {
  return b.callChecked("rx_new_scalar", b.pointerType, {b.word(RX_INT64), word});
}

Value boxTuple(Emitter &b, ValueRange items) {
  return b.callChecked("rx_new_tuple", b.pointerType, {b.word(items.size()), b.spill(items)});
}

Value allocateArray(Emitter &b, sym::ArrayType type, bool zeroed) {
  Value dims = b.spill(b.evaluate(type.getDims()));
  return b.callChecked(b.library.vulkanDevice ? "rx_vulkan_new_array" : "rx_new_array",
                       b.pointerType,
                       {b.word(dtypeCode(type.getDType())), b.word(type.getDims().size()), dims,
                        b.word(zeroed), b.where()});
}

Value onHost(Emitter &b, Value box, bool written) {
  if (b.library.vulkanDevice)
    b.callChecked("rx_vulkan_on_host", b.wordType, {box, b.word(written)});
  return box;
}

static Value borrowArray(Emitter &b, sym::ArrayType type, Value data) {
  Value dims = b.spill(b.evaluate(type.getDims()));
  Value array = b.callChecked(
      "rx_borrow", b.pointerType,
      {b.word(dtypeCode(type.getDType())), b.word(type.getDims().size()), dims, data});
  if (b.library.vulkanDevice)
    b.callChecked("rx_vulkan_constant", b.wordType, array);
  return array;
}

Value boxConstant(Emitter &b, relax::ConstantOp constant) {
  auto elements = cast<DenseElementsAttr>(constant.getValue());
  sym::Dims shape;
  for (int64_t size : elements.getType().getShape())
    shape.push_back(sym::Expr::constant(b.getContext(), size));
  auto type = cast<sym::ArrayType>(relax::TensorType::get(shape, elements.getElementType()));
  // A splat may stand for more elements than a library should hold.
  if (elements.empty() ||
      (elements.isSplat() && elements.size() > (b.library.vulkanDevice ? largestStoredSplat : 1))) {
    Value array = allocateArray(b, type, false);
    if (!elements.empty()) {
      Value element = b.word(bitsOf(elements.getSplatValue<Attribute>()).getZExtValue());
      b.callPlain("rx_fill", {}, {onHost(b, array, /*written=*/true), b.spill(element)});
    }
    return array;
  }
  std::string unpacked;
  StringRef bytes(elements.getRawData().data(), elements.getRawData().size());
  if (elements.getElementType().isInteger(1)) {
    llvm::append_range(unpacked, elements.getValues<bool>());
    bytes = unpacked;
  } else if (elements.isSplat()) {
    for (int64_t index = 0; index < elements.size(); ++index)
      unpacked += bytes;
    bytes = unpacked;
  }
  return borrowArray(b, type, b.addressOf(b.library.addBytes(bytes, 64)));
}

Value boxWeight(Emitter &b, relax::WeightOp weight) {
  Value data =
      b.callRuntime("rx_weight_data", b.pointerType, b.word(b.library.weightIndex(weight)));
  return borrowArray(b, cast<sym::ArrayType>(weight.getType()), data);
}

Values loadArguments(Emitter &b, FunctionOpInterface function) {
  Values boxes;
  for (unsigned index = 0; index < function.getNumArguments(); ++index)
    boxes.push_back(b.loadField(b.pointerType, b.function.getArgument(1), index * sizeof(void *)));
  return boxes;
}

void checkOverlaps(Emitter &b, FunctionOpInterface function, ValueRange boxes) {
  SmallVector<tir::Parameter> parameters = tir::getParameters(function);
  auto isWritten = [](const tir::Parameter &each) { return each.access != tir::Access::Read; };
  if (parameters.size() < 2 || llvm::none_of(parameters, isWritten))
    return;
  SmallVector<std::string> names;
  for (const tir::Parameter &parameter : parameters) {
    names.push_back(isWritten(parameter) ? b.origin() + tir::describeParameter(function, parameter)
                                         : "");
    names.push_back(parameter.name.str());
  }
  b.callChecked("rx_check_overlaps", b.wordType,
                {b.spill(boxes), b.word(parameters.size()), b.strings(names)});
}

Value callGraph(Emitter &b, Operation *function, Value arguments) {
  LLVM::LLVMFuncOp code = b.library.codeOf(function);
  if (int64_t index = b.library.loadIndex(function); index >= 0)
    return b.callChecked("rx_loaded", b.pointerType, {b.word(index), b.addressOf(code)});
  return b.propagate(b.create<LLVM::CallOp>(code, ValueRange{b.context, arguments}).getResult());
}

static Value rootOf(Value operand) {
  if (!isa<tir::BufferType>(operand.getType()))
    return {};
  Value root = tir::rootBuffer(operand);
  auto cast = root.getDefiningOp<relax::MatchCastOp>();
  return cast ? rootOf(cast.getSource()) : root;
}

static Value elementsFor(Emitter &b, tir::PrimFuncOp kernel, Value box, tir::Access access) {
  bool written = access != tir::Access::Read;
  if (kernel->hasAttr(deviceAttrName))
    return b.callChecked("rx_vulkan_on_device", b.pointerType, {box, b.word(written)});
  return loadData(b, onHost(b, box, written));
}

void callKernel(Emitter &b, tir::PrimFuncOp kernel, ValueRange boxes, ValueRange operands) {
  Matcher matcher(b);
  SmallVector<KernelArgument> arguments;
  for (auto [index, parameter] : llvm::enumerate(tir::getParameters(kernel))) {
    Value operand = operands.empty() ? Value() : operands[index], box = boxes[index];
    sym::Dims dims = matcher.addBoxed(parameter.type, operand ? operand.getType() : Type(), box,
                                      tir::describeParameter(kernel, parameter));
    bool isArray = isa<tir::BufferType>(parameter.type);
    arguments.push_back({isArray ? elementsFor(b, kernel, box, parameter.access)
                                 : loadScalar(b, box, parameter.type),
                         dims, operand ? rootOf(operand) : Value()});
  }
  if (operands.empty())
    checkOverlaps(b, kernel, boxes);
  emitKernelCall(b, kernel, matcher, arguments);
  TypeRange types = operands.empty() ? TypeRange(kernel.getArgumentTypes()) : TypeRange(operands);
  b.callRuntime("rx_kernel_done", {}, b.word(b.library.addKernelCall(kernel, types, b.getLoc())));
}

/// The function that does the work of an exported one. If `needsDevice`, it runs with that open.
static LLVM::LLVMFuncOp enter(Library &library, LLVM::LLVMFuncOp exported, int64_t arguments,
                              bool needsDevice) {
  if (!needsDevice || !library.vulkanDevice)
    return exported;
  Emitter b(library, exported);
  LLVM::LLVMFuncOp inner = library.addFunction(exported.getName(), exported.getLoc(), b.pointerType,
                                               {b.pointerType, b.pointerType});
  b.create<LLVM::ReturnOp>(b.callRuntime("rx_vulkan_run", b.pointerType,
                                         {b.word(*library.vulkanDevice), b.addressOf(inner),
                                          exported.getArgument(1), b.word(arguments)}));
  return inner;
}

void emitEntryPoint(Library &library, FunctionOpInterface function) {
  LLVM::LLVMFuncOp exported =
      library.addExported(library.addEntryPoint(function), function.getLoc());
  Emitter b(library, enter(library, exported, function.getNumArguments(), /*needsDevice=*/true));
  // The messages name the parameter; the place of the fault is the caller's.
  b.setLoc(b.getUnknownLoc());
  auto kernel = dyn_cast<tir::PrimFuncOp>(*function);
  if (!kernel) {
    b.create<LLVM::ReturnOp>(callGraph(b, function, b.function.getArgument(1)));
    return;
  }
  Values boxes = loadArguments(b, kernel);
  callKernel(b, kernel, boxes, {});
  for (Value box : boxes)
    b.callRuntime("rx_release", {}, box);
  b.create<LLVM::ReturnOp>(boxTuple(b, {}));
}

static bool usesDevice(Library &library, relax::FuncOp function) {
  auto isOnDevice = [&](Operation *op) {
    auto name = op->getAttrOfType<FlatSymbolRefAttr>("callee");
    Operation *callee = name ? library.symbols.lookup(name.getValue()) : nullptr;
    bool isGraph = isa_and_nonnull<relax::FuncOp>(callee) && library.loadIndex(callee) < 0;
    return isa<relax::ToVDeviceOp>(op) || isGraph || (callee && callee->hasAttr(deviceAttrName));
  };
  return function.walk([&](Operation *op) { return WalkResult(failure(isOnDevice(op))); })
      .wasInterrupted();
}

void emitInitializer(Library &library) {
  Location location = library.source.getLoc();
  bool needsDevice = llvm::any_of(library.getLoadTimeFunctions(),
                                  [&](relax::FuncOp each) { return usesDevice(library, each); });
  LLVM::LLVMFuncOp exported = library.addExported("rx_initialize", location);
  if (library.vulkanDevice) {
    Emitter b(library, exported);
    StringRef needs(reinterpret_cast<const char *>(&library.shaderNeeds), sizeof(RxShader));
    b.callRuntime("rx_vulkan_require", {}, b.addressOf(library.addBytes(needs, 8)));
  }
  Emitter b(library, enter(library, exported, 0, needsDevice));
  for (relax::FuncOp function : library.getLoadTimeFunctions())
    callGraph(b, function, {});
  b.create<LLVM::ReturnOp>(boxTuple(b, {}));
}

} // namespace rx::codegen
