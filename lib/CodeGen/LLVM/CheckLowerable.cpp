#include "lib/Analysis/ExternalKernels.h"
#include "lib/CodeGen/LLVM/Arithmetic.h"
#include "lib/CodeGen/LLVM/Attributes.h"
#include "lib/CodeGen/LLVM/PackedCalls.h"
#include "lib/CodeGen/LLVM/Passes.h"
#include "lib/CodeGen/SPIRV/Passes.h"
#include "lib/CodeGen/SPIRV/Shaders.h"
#include "llvm/ADT/StringSet.h"

namespace rx::codegen {

#define GEN_PASS_DEF_CHECKLOWERABLE
#include "lib/CodeGen/LLVM/Passes.h.inc"

namespace {

bool isGraphOp(Operation *op) {
  using namespace relax;
  if (auto constant = dyn_cast<ConstantOp>(op))
    return isa<DenseIntOrFPElementsAttr>(constant.getValue());
  return isa<IfOp, LoopOp, DataflowOp, YieldOp, ReturnOp, CallOp, MatchCastOp, WeightOp, ScalarOp,
             ShapeOp, ShapeOfOp, TensorToShapeOp, ReshapeOp, TupleOp, TupleItemOp, ToTensorOp,
             ToBufferOp, ToVDeviceOp, CallPackedOp, CallDPSPackedOp, PrintOp, AssertOp, ClosureOp,
             InvokeOp, DynamicCastOp, ItemOp, sym::ValueOp, sym::CheckOp, tir::AllocOp, tir::ViewOp,
             tir::CallOp>(op);
}

bool isKernelOp(Operation *op) {
  return (isa_and_nonnull<tir::TIRDialect>(op->getDialect()) && !isa<tir::PrimFuncOp>(op)) ||
         isa<scf::IfOp, scf::WhileOp, scf::ConditionOp, scf::YieldOp, sym::ValueOp, sym::CheckOp>(
             op) ||
         isArithmetic(op);
}

bool isKernelType(Type type) {
  if (auto vector = dyn_cast<VectorType>(type))
    return vector.getRank() == 1 && !vector.isScalable() && vector.getNumElements() <= 1024 &&
           isKernelType(vector.getElementType());
  return tir::isElementType(type) || isa<IndexType, tir::BufferType, sym::DimType>(type);
}

/// Why no value of this type can be compiled; empty if one can.
std::string findTypeProblem(Type type, bool inKernel) {
  std::string problem;
  if (auto tuple = dyn_cast<TupleType>(type))
    for (Type item : tuple)
      if (problem.empty())
        problem = findTypeProblem(item, inKernel);
  llvm::raw_string_ostream stream(problem);
  if (inKernel && !isKernelType(type))
    stream << "a kernel cannot compute with values of type " << type;
  if (auto array = dyn_cast<sym::ArrayType>(type))
    if (auto device = dyn_cast_or_null<relax::VDeviceAttr>(array.getPlacement()))
      if (device.getKind() != "cpu" && device.getKind() != "llvm" && !vulkan::isVulkan(device))
        stream << "there is no back end for device kind '" << device.getKind().getValue() << "'";
  return problem;
}

/// Why `callee` cannot be called as a C function; empty if it can, or has a body.
StringRef findExternalProblem(Operation *callee) {
  StringAttr symbol = externalSymbolOf(callee);
  if (!symbol)
    return "";
  StringRef name = symbol.getValue();
  if (name.empty() || llvm::isDigit(name[0]) || name.starts_with("rx_") ||
      !llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; }))
    return "must be named like a C function, and not start with 'rx_'";
  SmallVector<tir::Parameter> parameters = tir::getParameters(cast<tir::PrimFuncOp>(callee));
  auto isHalf = [](Type type) { return type.isF16() || type.isBF16(); };
  if (llvm::any_of(parameters, [&](auto &parameter) { return isHalf(parameter.type); }))
    return "cannot take a 16-bit float as a scalar";
  if (externalResultOf(callee) != ExternalResult::Value)
    return "";
  auto result = parameters.empty() ? nullptr : dyn_cast<tir::BufferType>(parameters.back().type);
  if (!result || !result.getShape().empty() || parameters.back().access != tir::Access::Out ||
      isHalf(result.getElementType()))
    return "returns a value, so its last parameter must be an 'out' buffer without axes, and of "
           "no 16-bit float";
  return "";
}

void findVulkanProblems(ModuleOp module, SymbolTable &symbols,
                        function_ref<void(Operation *, const Twine &)> refuse) {
  SetVector<int64_t> devices = vulkan::devicesUsedBy(module);
  if (devices.size() > 1)
    refuse(module, "a module can use one Vulkan device, but this uses vulkan:" + Twine(devices[0]) +
                       " and vulkan:" + Twine(devices[1]));
  for (auto kernel : module.getOps<tir::PrimFuncOp>()) {
    if (Attribute index = kernel->getAttr(deviceAttrName)) {
      std::string lack =
          isa<IntegerAttr>(index) ? vulkan::emitShaders(kernel).lack : "a device without an index";
      if (!lack.empty())
        refuse(kernel, "the Vulkan back end does not support " + lack);
    }
    kernel.walk([&](tir::CallOp call) {
      if (symbols.lookup(call.getCallee())->hasAttr(deviceAttrName))
        refuse(call, "a kernel cannot call the Vulkan kernel '" + call.getCallee() + "'");
    });
  }
}

struct CheckLowerable : impl::CheckLowerableBase<CheckLowerable> {
  void runOnOperation() override {
    llvm::StringSet<> reported;
    findUnlowerable(getOperation(), [&](Operation *op, const Twine &problem) {
      if (reported.insert(problem.str()).second)
        emitError(op->getLoc(), problem);
      signalPassFailure();
    });
    markAllAnalysesPreserved();
  }
};

} // namespace

void findUnlowerable(ModuleOp module, function_ref<void(Operation *, const Twine &)> refuse) {
  if (module->hasAttr(interfaceAttrName))
    return;
  SymbolTable symbols(module);
  findVulkanProblems(module, symbols, refuse);
  for (Operation &function : module.getOps()) {
    bool inKernel = isa<tir::PrimFuncOp>(function);
    if (!inKernel && !isa<relax::FuncOp>(function)) {
      refuse(&function,
             "'" + function.getName().getStringRef() + "' is not a function or a kernel");
      continue;
    }
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      auto lacksRank = [](Type type) {
        return isa<sym::SymbolicType>(type) && !cast<sym::SymbolicType>(type).hasRank();
      };
      if (op->hasTrait<relax::Operator>() && (llvm::any_of(op->getOperandTypes(), lacksRank) ||
                                              llvm::any_of(op->getResultTypes(), lacksRank)))
        refuse(op, "'" + op->getName().getStringRef() +
                       "' cannot be compiled for an unknown rank; give the rank with match_cast");
      else if (op != &function && !(inKernel ? isKernelOp(op) : isGraphOp(op)))
        refuse(op, "'" + op->getName().getStringRef() +
                       (inKernel ? "' is not supported in a kernel"
                                 : "' should have been lowered before code generation"));
      tir::PrimFuncOp callee = findPackedKernel(op, symbols);
      if (std::string problem = callee ? findPackedProblem(op, callee) : ""; !problem.empty())
        refuse(op, op->getName().stripDialect() + ": " + problem);
      if (auto call = dyn_cast<tir::CallOp>(op))
        callee = symbols.lookup<tir::PrimFuncOp>(call.getCallee());
      if (StringRef problem = callee ? findExternalProblem(callee) : ""; !problem.empty())
        refuse(op, "the external kernel '" + callee.getName() + "' " + problem);
      SmallVector<Type> types(op->getResultTypes());
      for (Region &region : op->getRegions())
        llvm::append_range(types, region.getArgumentTypes());
      for (Type type : types)
        if (std::string problem = findTypeProblem(type, inKernel); !problem.empty())
          refuse(op, problem);
    });
  }
}

} // namespace rx::codegen
