#include "lib/CodeGen/Boxes.h"

#include "lib/CodeGen/Functions.h"

namespace rx::codegen {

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
  return b.callChecked("rx_new_array", b.pointerType,
                       {b.word(dtypeCode(type.getDType())), b.word(type.getDims().size()), dims,
                        b.word(zeroed), b.where()});
}

static Value borrowArray(Emitter &b, sym::ArrayType type, Value data) {
  Value dims = b.spill(b.evaluate(type.getDims()));
  return b.callChecked(
      "rx_borrow", b.pointerType,
      {b.word(dtypeCode(type.getDType())), b.word(type.getDims().size()), dims, data});
}

Value boxConstant(Emitter &b, relax::ConstantOp constant) {
  auto elements = cast<DenseElementsAttr>(constant.getValue());
  sym::Dims shape;
  for (int64_t size : elements.getType().getShape())
    shape.push_back(sym::Expr::constant(b.getContext(), size));
  auto type = cast<sym::ArrayType>(relax::TensorType::get(shape, elements.getElementType()));
  // A splat may stand for more elements than a library should hold.
  if (elements.empty() || (elements.isSplat() && elements.size() > 1)) {
    Value array = allocateArray(b, type, false);
    if (!elements.empty()) {
      Value element = b.word(bitsOf(elements.getSplatValue<Attribute>()).getZExtValue());
      b.callPlain("rx_fill", {}, {array, b.spill(element)});
    }
    return array;
  }
  std::string unpacked;
  StringRef bytes(elements.getRawData().data(), elements.getRawData().size());
  if (elements.getElementType().isInteger(1)) {
    llvm::append_range(unpacked, elements.getValues<bool>());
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
  for (auto [written, box] : llvm::zip(parameters, boxes)) {
    if (written.access == tir::Access::Read)
      continue;
    for (auto [other, otherBox] : llvm::zip(parameters, boxes)) {
      if (&other == &written || !isa<sym::ArrayType, TupleType>(other.type))
        continue;
      Value overlaps = b.callPlain("rx_overlaps", b.wordType, {box, otherBox});
      b.require(b.compare(Predicate::eq, overlaps, b.word(0)),
                describeOverlap(function, written, other));
    }
  }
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

void callKernel(Emitter &b, tir::PrimFuncOp kernel, ValueRange boxes, ValueRange operands) {
  Matcher matcher(b);
  SmallVector<KernelArgument> arguments;
  for (auto [index, parameter] : llvm::enumerate(tir::getParameters(kernel))) {
    Value operand = operands.empty() ? Value() : operands[index], box = boxes[index];
    sym::Dims dims = matcher.addBoxed(parameter.type, operand ? operand.getType() : Type(), box,
                                      tir::describeParameter(kernel, parameter));
    bool isArray = isa<tir::BufferType>(parameter.type);
    arguments.push_back({isArray ? loadData(b, box) : loadScalar(b, box, parameter.type), dims,
                         operand ? rootOf(operand) : Value()});
  }
  if (operands.empty())
    checkOverlaps(b, kernel, boxes);
  emitKernelCall(b, kernel, matcher, arguments);
  TypeRange types = operands.empty() ? TypeRange(kernel.getArgumentTypes()) : TypeRange(operands);
  b.callRuntime("rx_kernel_done", {}, b.word(b.library.addKernelCall(kernel, types, b.getLoc())));
}

void emitEntryPoint(Library &library, FunctionOpInterface function) {
  Emitter b(library, library.addExported(library.addEntryPoint(function), function.getLoc()));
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

void emitInitializer(Library &library) {
  Emitter b(library, library.addExported("rx_initialize", library.source.getLoc()));
  for (relax::FuncOp function : library.getLoadTimeFunctions())
    callGraph(b, function, {});
  b.create<LLVM::ReturnOp>(boxTuple(b, {}));
}

} // namespace rx::codegen
