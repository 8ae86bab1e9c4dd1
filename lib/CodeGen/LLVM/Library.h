// The module that code generation fills, and its description for the loader.
#pragma once

#include "dialect/Relax/Relax.h"
#include "lib/CodeGen/LLVM/Attributes.h"
#include "lib/Runtime/Vulkan/Shader.h"
#include "lib/Runtime/relax_runtime.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/JSON.h"

namespace rx::codegen {

RxDType dtypeCode(Type elementType);

/// A user's text as JSON, which must be valid UTF-8.
llvm::json::Value toJson(StringRef text);
llvm::json::Object describeType(Type type);

class Library {
public:
  explicit Library(ModuleOp source);

  /// An empty function. Its symbol only resembles `name`, so that it can clash with none other.
  LLVM::LLVMFuncOp addFunction(StringRef name, Location location, Type result,
                               ArrayRef<Type> arguments);
  LLVM::LLVMFuncOp addExported(const Twine &symbol, Location location);
  /// A function of the runtime or of libm. A null `result` is void.
  LLVM::LLVMFuncOp declare(StringRef symbol, Type result, TypeRange arguments);
  /// Read-only bytes, shared between equal requests.
  LLVM::GlobalOp addBytes(StringRef bytes, unsigned alignment);

  /// The code of a kernel or Relax function, which may not have been emitted yet.
  LLVM::LLVMFuncOp codeOf(Operation *function);
  bool hasCode(Operation *function) const { return code.contains(function); }
  /// A kernel's symbols, in the order of the arguments that follow its parameters.
  static sym::SymbolSet symbolsOf(tir::PrimFuncOp kernel);

  int64_t weightIndex(relax::WeightOp weight);
  /// Numbers a call of the host.
  int64_t addSite(llvm::json::Object site);
  /// Numbers a call of a kernel, for profiles.
  int64_t addKernelCall(tir::PrimFuncOp kernel, TypeRange arguments, Location location);
  void addShader(tir::PrimFuncOp kernel, StringRef schedule, const RxShader &header,
                 ArrayRef<uint32_t> code);
  /// The symbol under which the loader finds `function`.
  std::string addEntryPoint(FunctionOpInterface function);
  /// A pointer to the kernel's C function. The linker sets it, or for a shared library the loader.
  LLVM::GlobalOp addExternal(tir::PrimFuncOp kernel);
  /// Negative unless `function` is computed at load time.
  int64_t loadIndex(Operation *function) const;
  ArrayRef<relax::FuncOp> getLoadTimeFunctions() const { return loadTimeFunctions; }

  /// Replaces the contents of the source module.
  void finish();

  ModuleOp source;
  SymbolTable symbols;
  /// The index of the Vulkan device that the library uses, if any.
  std::optional<int64_t> vulkanDevice;
  /// What its shaders need together.
  RxShader shaderNeeds{};

private:
  OwningOpRef<ModuleOp> output;
  OpBuilder builder;
  unsigned symbolCount = 0;
  DenseMap<Operation *, LLVM::LLVMFuncOp> code;
  llvm::StringMap<LLVM::LLVMFuncOp> declarations;
  DenseMap<std::pair<StringAttr, unsigned>, LLVM::GlobalOp> globals;
  DenseMap<std::pair<StringAttr, Type>, int64_t> weightIndices;
  DenseMap<StringAttr, Attribute> digests;
  SmallVector<relax::FuncOp> loadTimeFunctions;
  DenseMap<Operation *, int64_t> loadIndices;
  SmallVector<std::pair<LLVM::GlobalOp, StringAttr>> externalPointers;
  llvm::json::Array entryPoints, externals, weights, sites, kernelCalls, shaders;
};

} // namespace rx::codegen
