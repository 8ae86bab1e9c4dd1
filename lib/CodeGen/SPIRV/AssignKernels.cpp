#include "lib/CodeGen/SPIRV/Passes.h"
#include "lib/CodeGen/SPIRV/Shaders.h"
#include "lib/Dialect/TIR/Marks.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <map>

namespace rx::vulkan {

#define GEN_PASS_DEF_ASSIGNKERNELS
#include "lib/CodeGen/SPIRV/Passes.h.inc"

relax::VDeviceAttr deviceOf(Type type) {
  auto array = dyn_cast<sym::ArrayType>(type);
  return array ? dyn_cast_or_null<relax::VDeviceAttr>(array.getPlacement()) : nullptr;
}

SetVector<int64_t> devicesUsedBy(ModuleOp module) {
  SetVector<int64_t> indices;
  module.walk([&](Operation *op) {
    if (auto index = op->getAttrOfType<IntegerAttr>(deviceAttrName);
        index && isa<tir::PrimFuncOp>(op))
      indices.insert(index.getValue().getSExtValue());
    if (auto copy = dyn_cast<relax::ToVDeviceOp>(op); copy && isVulkan(copy.getDevice()))
      indices.insert(copy.getDevice().getIndex());
  });
  return indices;
}

namespace {

relax::VDeviceAttr deviceAmong(TypeRange types) {
  for (Type type : types)
    if (relax::VDeviceAttr device = deviceOf(type))
      return device;
  return nullptr;
}

struct AssignKernels : impl::AssignKernelsBase<AssignKernels> {
  using Base::Base;

  std::string findLack(tir::PrimFuncOp kernel) {
    OwningOpRef<tir::PrimFuncOp> trial = kernel.clone();
    mark(*trial, 0);
    schedule::chooseGpuSchedule(*trial);
    schedule::applyGpuSchedule(*trial);
    Shaders shaders = emitShaders(*trial);
    if (!shaders.lack.empty())
      return shaders.lack;
    for (const Shader &shader : shaders.list) {
      constexpr uint32_t types = RX_VULKAN_8_BIT | RX_VULKAN_16_BIT | RX_VULKAN_FLOAT64;
      if (uint32_t missing = shader.header.features & types & ~features)
        return missing & RX_VULKAN_FLOAT64  ? "float64"
               : missing & RX_VULKAN_16_BIT ? "16-bit types"
                                            : "bool or 8-bit types";
      if (shader.header.buffers + !!shader.header.assertions > buffers)
        return "more than " + std::to_string(buffers) + " buffers in a shader";
    }
    return "";
  }

  /// The index of the device that runs `kernel` for `user`; negative for the CPU.
  int64_t choose(tir::PrimFuncOp kernel, relax::VDeviceAttr pinned, Operation *user) {
    int64_t index = !pinned ? device : isVulkan(pinned) ? pinned.getIndex() : -1;
    if (index < 0 || kernel->hasAttr(deviceAttrName))
      return -1;
    auto [entry, isNew] = lacks.try_emplace(kernel);
    if (isNew)
      entry->second = findLack(kernel);
    std::string name = "'" + kernel.getName().str() + "'",
                place = "vulkan:" + std::to_string(index);
    if (entry->second.empty() && (pinned || isParallel(kernel)))
      return index;
    if (pinned) {
      emitError(user->getLoc()) << name << " is placed on " << place << ", which does not support "
                                << entry->second;
      signalPassFailure();
    } else if (isNew) {
      emitRemark(user->getLoc()) << name << " runs on the CPU, because "
                                 << (entry->second.empty()
                                         ? "its loops run in order"
                                         : place + " does not support " + entry->second);
    }
    return -1;
  }

  /// What the CPU's schedules would act on goes, and they then leave the kernel alone.
  void mark(tir::PrimFuncOp kernel, int64_t index) {
    Builder builder(kernel);
    kernel.walk([](Operation *op) {
      for (StringRef name : {hintAttrName, vectorizeAttrName, tensorizeAttrName, unrollAttrName})
        op->removeAttr(name);
    });
    kernel->setAttr(deviceAttrName, builder.getI64IntegerAttr(index));
    bool roundsHalves = features & RX_VULKAN_FLOAT16;
    schedule::Gpu{invocations, sharedBytes, cores, subgroup, matrix, roundsHalves}.attachTo(kernel);
    kernel->setAttr(scheduledAttrName, builder.getUnitAttr());
    if (!this->schedule)
      kernel->setAttr(plainAttrName, builder.getUnitAttr());
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable symbols(module);
    lacks.clear();
    std::map<std::pair<Operation *, int64_t>, tir::PrimFuncOp> copies;
    DenseSet<Operation *> calledOnHost;
    for (auto function : llvm::to_vector(module.getOps<FunctionOpInterface>())) {
      function.walk([&](Operation *call) {
        if (!isa<relax::CallTIROp, relax::CallTIRInplaceOp, tir::CallOp>(call))
          return;
        auto kernel = symbols.lookup<tir::PrimFuncOp>(
            call->getAttrOfType<FlatSymbolRefAttr>("callee").getValue());
        relax::VDeviceAttr pinned = deviceAmong(call->getResultTypes());
        pinned = pinned ? pinned : deviceAmong(call->getOperandTypes());
        // A model is then compiled and saved without its device.
        bool isAtLoad = !pinned && function->hasAttr(relax::RelaxDialect::atLoadAttrName);
        int64_t index =
            isa<relax::FuncOp>(function) && !isAtLoad ? choose(kernel, pinned, call) : -1;
        if (index < 0) {
          calledOnHost.insert(kernel);
          return;
        }
        tir::PrimFuncOp &copy = copies[{kernel, index}];
        if (!copy) {
          copy = kernel.clone();
          copy.setPrivate();
          copy.setName(kernel.getName().str() + "_vulkan");
          symbols.insert(copy, kernel->getIterator());
          mark(copy, index);
        }
        call->setAttr("callee", FlatSymbolRefAttr::get(copy));
      });
    }
    for (auto kernel : module.getOps<tir::PrimFuncOp>())
      if (kernel.isPublic() && !kernel.isExternal() && !calledOnHost.contains(kernel))
        if (int64_t index = choose(kernel, deviceAmong(kernel.getArgumentTypes()), kernel);
            index >= 0)
          mark(kernel, index);
  }

  DenseMap<Operation *, std::string> lacks;
};

} // namespace
} // namespace rx::vulkan
