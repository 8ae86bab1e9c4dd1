#include "lib/CodeGen/LLVM/Library.h"

#include "lib/Analysis/ExternalKernels.h"
#include "lib/CodeGen/LLVM/Arithmetic.h"
#include "lib/CodeGen/LLVM/Explanation.h"
#include "lib/CodeGen/SPIRV/Passes.h"
#include "llvm/Support/Base64.h"

namespace rx::codegen {

RxDType dtypeCode(Type type) {
  if (isa<FloatType>(type))
    return type.isF16()    ? RX_FLOAT16
           : type.isBF16() ? RX_BFLOAT16
           : type.isF32()  ? RX_FLOAT32
                           : RX_FLOAT64;
  if (type.isInteger(1))
    return RX_BOOL;
  int first = type.isUnsignedInteger() ? RX_UINT8 : RX_INT8;
  return RxDType(first + llvm::Log2_64(tir::elementBytes(type)));
}

llvm::json::Value toJson(StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
}

llvm::json::Object describeType(Type type) {
  if (auto tuple = dyn_cast<TupleType>(type)) {
    llvm::json::Array items;
    for (Type item : tuple)
      items.push_back(describeType(item));
    return llvm::json::Object{{"kind", "tuple"}, {"items", std::move(items)}};
  }
  if (isa<relax::ObjectType, relax::FuncType>(type))
    return llvm::json::Object{{"kind", "object"}};
  auto symbolic = dyn_cast<sym::SymbolicType>(type);
  if (!symbolic || isa<sym::DimType>(type))
    return llvm::json::Object{{"kind", "scalar"},
                              {"dtype", symbolic ? "int64" : tir::dtypeName(type)}};
  llvm::json::Object description{{"kind", isa<relax::AnyTensorType>(type) ? "tensor" : "shape"}};
  if (auto array = dyn_cast<sym::ArrayType>(type)) {
    description["kind"] = isa<tir::BufferType>(type) ? "buffer" : "tensor";
    description["dtype"] = tir::dtypeName(array.getDType());
  }
  if (symbolic.hasRank())
    description["shape"] = llvm::json::Array(llvm::map_range(symbolic.getDims(), [](sym::Expr dim) {
      return dim.getConstant() ? llvm::json::Value(dim.getValue()) : toJson(toString(dim));
    }));
  return description;
}

Library::Library(ModuleOp source)
    : source(source), symbols(source), output(ModuleOp::create(source.getLoc())),
      builder(OpBuilder::atBlockEnd(output->getBody())) {
  for (auto function : source.getOps<relax::FuncOp>())
    if (function->hasAttr(relax::RelaxDialect::atLoadAttrName) && !function.getNumArguments() &&
        !function.getImpure())
      loadTimeFunctions.push_back(function);
  for (auto [index, function] : llvm::enumerate(loadTimeFunctions))
    loadIndices[function] = static_cast<int64_t>(index);
  for (int64_t index : vulkan::devicesUsedBy(source))
    vulkanDevice = index;
}

LLVM::LLVMFuncOp Library::addFunction(StringRef name, Location location, Type result,
                                      ArrayRef<Type> arguments) {
  std::string symbol = name.take_front(80).str();
  std::replace_if(symbol.begin(), symbol.end(), [](char c) { return !llvm::isAlnum(c); }, '_');
  auto function = builder.create<LLVM::LLVMFuncOp>(
      location, "rx." + symbol + "." + std::to_string(symbolCount++),
      LLVM::LLVMFunctionType::get(result, arguments), LLVM::Linkage::Internal);
  function.addEntryBlock(builder);
  return function;
}

LLVM::LLVMFuncOp Library::addExported(const Twine &symbol, Location location) {
  Type pointer = builder.getType<LLVM::LLVMPointerType>();
  auto function = builder.create<LLVM::LLVMFuncOp>(
      location, symbol.str(), LLVM::LLVMFunctionType::get(pointer, {pointer, pointer}));
  function.addEntryBlock(builder);
  return function;
}

LLVM::LLVMFuncOp Library::declare(StringRef symbol, Type result, TypeRange arguments) {
  LLVM::LLVMFuncOp &function = declarations[symbol];
  if (!function)
    function = builder.create<LLVM::LLVMFuncOp>(
        builder.getUnknownLoc(), symbol,
        LLVM::LLVMFunctionType::get(result ? result : builder.getType<LLVM::LLVMVoidType>(),
                                    llvm::to_vector(arguments)));
  return function;
}

LLVM::GlobalOp Library::addBytes(StringRef bytes, unsigned alignment) {
  StringAttr value = builder.getStringAttr(bytes);
  LLVM::GlobalOp &global = globals[{value, alignment}];
  if (!global)
    global = builder.create<LLVM::GlobalOp>(
        builder.getUnknownLoc(), LLVM::LLVMArrayType::get(builder.getI8Type(), bytes.size()),
        /*isConstant=*/true, LLVM::Linkage::Private, "rx.bytes." + std::to_string(symbolCount++),
        value, alignment);
  return global;
}

sym::SymbolSet Library::symbolsOf(tir::PrimFuncOp kernel) {
  sym::SymbolSet symbols;
  sym::collectSymbols(TypeRange(kernel.getArgumentTypes()), symbols);
  return symbols;
}

LLVM::LLVMFuncOp Library::codeOf(Operation *function) {
  LLVM::LLVMFuncOp &result = code[function];
  if (result)
    return result;
  Type pointer = builder.getType<LLVM::LLVMPointerType>(), word = builder.getI64Type();
  StringRef name = SymbolTable::getSymbolName(function);
  auto kernel = dyn_cast<tir::PrimFuncOp>(function);
  if (!kernel) {
    result = addFunction(name, function->getLoc(), pointer, {pointer, pointer});
    // It only calls the runtime and kernels, so optimising it would cost time and gain none.
    result.setOptimizeNone(true);
  } else {
    SmallVector<Type> arguments{pointer};
    llvm::append_range(arguments, llvm::map_range(kernel.getArgumentTypes(), lowerType));
    arguments.append(symbolsOf(kernel).size(), word);
    result = addFunction(name, function->getLoc(), word, arguments);
    for (auto [index, type] : llvm::enumerate(kernel.getArgumentTypes()))
      if (isa<tir::BufferType>(type))
        result.setArgAttr(index + 1, LLVM::LLVMDialect::getNoAliasAttrName(),
                          builder.getUnitAttr());
  }
  result.setNoInline(true);
  return result;
}

int64_t Library::weightIndex(relax::WeightOp weight) {
  auto [entry, isNew] =
      weightIndices.try_emplace({weight.getNameAttr(), weight.getType()}, weights.size());
  digests[weight.getNameAttr()] = StringAttr::get(weight.getDigest(), weight.getType());
  if (isNew)
    weights.push_back(llvm::json::Object{{"name", toJson(weight.getName())},
                                         {"type", describeType(weight.getType())},
                                         {"digest", toJson(weight.getDigest())},
                                         {"only_at_load", true}});
  if (loadIndex(weight->getParentOfType<FunctionOpInterface>()) < 0)
    (*weights[entry->second].getAsObject())["only_at_load"] = false;
  return entry->second;
}

int64_t Library::addSite(llvm::json::Object site) {
  sites.push_back(std::move(site));
  return sites.size() - 1;
}

int64_t Library::addKernelCall(tir::PrimFuncOp kernel, TypeRange arguments, Location location) {
  std::string shapes;
  for (Type type : llvm::make_filter_range(arguments, llvm::IsaPred<sym::ArrayType>))
    shapes += (shapes.empty() ? "" : " ") + sym::toString(cast<sym::SymbolicType>(type).getDims());
  kernelCalls.push_back(llvm::json::Array{toJson(kernel.getName()),
                                          toJson(relax::describeOrigin(location)), toJson(shapes)});
  return static_cast<int64_t>(kernelCalls.size()) - 1;
}

void Library::addShader(tir::PrimFuncOp kernel, StringRef schedule, const RxShader &header,
                        ArrayRef<uint32_t> code) {
  shaderNeeds.features |= header.features;
  shaderNeeds.invocations =
      std::max<uint16_t>(shaderNeeds.invocations, llvm::PowerOf2Ceil(header.invocations));
  shaderNeeds.buffers = std::max(shaderNeeds.buffers, header.buffers + !!header.assertions);
  shaderNeeds.sharedBytes = std::max(shaderNeeds.sharedBytes, header.sharedBytes);
  StringRef bytes(reinterpret_cast<const char *>(code.data()), code.size() * sizeof(uint32_t));
  shaders.push_back(
      llvm::json::Array{toJson(kernel.getName()), schedule, llvm::encodeBase64(bytes)});
}

static llvm::json::Array describeParameters(FunctionOpInterface function) {
  llvm::json::Array parameters;
  for (const tir::Parameter &parameter : tir::getParameters(function))
    parameters.push_back(llvm::json::Object{{"name", toJson(parameter.name)},
                                            {"access", stringifyAccess(parameter.access)},
                                            {"type", describeType(parameter.type)}});
  return parameters;
}

std::string Library::addEntryPoint(FunctionOpInterface function) {
  std::string symbol = "rx_entry_" + std::to_string(entryPoints.size());
  entryPoints.push_back(llvm::json::Object{{"name", toJson(function.getName())},
                                           {"symbol", symbol},
                                           {"kernel", isa<tir::PrimFuncOp>(function)},
                                           {"parameters", describeParameters(function)}});
  return symbol;
}

LLVM::GlobalOp Library::addExternal(tir::PrimFuncOp kernel) {
  std::string pointer = "rx_external_" + std::to_string(externals.size());
  llvm::json::Array sizes;
  for (sym::Expr symbol : symbolsOf(kernel))
    sizes.push_back(toJson(symbol.getName()));
  externals.push_back(llvm::json::Object{{"symbol", toJson(externalSymbolOf(kernel))},
                                         {"pointer", pointer},
                                         {"parameters", describeParameters(kernel)},
                                         {"sizes", std::move(sizes)}});
  if (auto result = kernel->getAttrOfType<StringAttr>(externalResultAttrName))
    externals.back().getAsObject()->try_emplace("returns", toJson(result.getValue()));
  auto global = builder.create<LLVM::GlobalOp>(
      kernel.getLoc(), builder.getType<LLVM::LLVMPointerType>(), /*isConstant=*/false,
      LLVM::Linkage::External, pointer, Attribute());
  externalPointers.emplace_back(global, externalSymbolOf(kernel));
  return global;
}

int64_t Library::loadIndex(Operation *function) const {
  auto found = loadIndices.find(function);
  return found == loadIndices.end() ? -1 : found->second;
}

void Library::finish() {
  // Last, so that a function of libm that has such a name is declared with its own type.
  for (auto [global, symbol] : externalPointers) {
    LLVM::LLVMFuncOp function = declare(symbol, {}, {});
    function.setLinkage(LLVM::Linkage::ExternWeak);
    auto inner = OpBuilder::atBlockEnd(&global.getInitializerRegion().emplaceBlock());
    inner.create<LLVM::ReturnOp>(global.getLoc(),
                                 inner.create<LLVM::AddressOfOp>(global.getLoc(), function));
  }
  std::string interface;
  llvm::raw_string_ostream(interface) << llvm::json::Value(
      llvm::json::Object{{"functions", std::move(entryPoints)},
                         {"externals", std::move(externals)},
                         {"weights", std::move(weights)},
                         {"sites", std::move(sites)},
                         {"vulkan_device", vulkanDevice},
                         {"shaders", std::move(shaders)},
                         {"kernel_calls", std::move(kernelCalls)},
                         {"explanation", explainKernels(source)},
                         {"loaded", static_cast<int64_t>(loadTimeFunctions.size())}});
  // Their parser fills this in, and text must read back as what was printed.
  for (auto function : output->getOps<LLVM::LLVMFuncOp>())
    function.setUnnamedAddr(LLVM::UnnamedAddr::None);
  for (auto global : output->getOps<LLVM::GlobalOp>())
    global.setUnnamedAddr(LLVM::UnnamedAddr::None);
  source.getBodyRegion().takeBody(output->getBodyRegion());
  source->removeAttr(relax::RelaxDialect::devicesAttrName);
  auto named = llvm::map_to_vector(
      digests, [](auto entry) { return NamedAttribute(entry.first, entry.second); });
  source->setAttr(weightsAttrName, builder.getDictionaryAttr(named));
  source->setAttr(interfaceAttrName, builder.getStringAttr(interface));
}

} // namespace rx::codegen
