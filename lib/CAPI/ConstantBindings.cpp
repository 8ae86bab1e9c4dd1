// What `FoldConstant` needs to fold work on weights, whose elements only Python holds.
#include "lib/CAPI/Native.h"
#include "lib/Transforms/DeadCode.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/IRMapping.h"

namespace rx::python {
namespace {

using namespace relax;

/// A folded result is stored with the module, so it may not be much larger than its operands.
constexpr double mostGrowth = 8, freeElements = 1 << 12;

/// Negative unless every type has constant sizes, on a device that the compiler can compute on.
double countElements(TypeRange types) {
  double total = 0;
  for (auto symbolic : llvm::make_filter_range(types, llvm::IsaPred<sym::SymbolicType>)) {
    auto tensor = dyn_cast<relax::TensorType>(symbolic);
    VDeviceAttr device = tensor ? tensor.getDevice() : nullptr;
    if (!cast<sym::SymbolicType>(symbolic).hasRank() ||
        (device && device.getKind() != "cpu" && device.getKind() != "llvm"))
      return -1;
    double elements = tensor ? 1 : 0;
    for (sym::Expr dim : cast<sym::SymbolicType>(symbolic).getDims()) {
      if (!dim.getConstant())
        return -1;
      elements *= static_cast<double>(dim.getValue());
    }
    total += elements;
  }
  return total;
}

bool isSource(Operation *op) {
  return isa<WeightOp, ConstantOp, ScalarOp, ShapeOp, sym::ValueOp>(op);
}

bool isComputation(Operation *op, SymbolTable &symbols) {
  auto call = dyn_cast<CallTIROp>(op);
  if (!call)
    return op->hasTrait<Operator>() || isa<ReshapeOp>(op);
  auto kernel = symbols.lookup<tir::PrimFuncOp>(call.getCallee());
  return !kernel.isExternal() &&
         !kernel.walk([](tir::CallOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

/// The tensors that are computed from constants alone, and used by something that is not.
SmallVector<Value> findFoldable(ModuleOp module) {
  SymbolTable symbols(module);
  SetVector<Operation *> constant;
  auto isConstant = [&](Operation *op) { return constant.contains(op); };
  for (auto function : module.getOps<FuncOp>())
    function.walk([&](Operation *op) {
      double results = countElements(op->getResultTypes());
      if (results >= 0 &&
          llvm::all_of(op->getOperands(), [&](Value v) { return isConstant(v.getDefiningOp()); }) &&
          (isSource(op) ||
           (isComputation(op, symbols) &&
            results <= mostGrowth * countElements(op->getOperandTypes()) + freeElements)))
        constant.insert(op);
    });
  SmallVector<Value> foldable;
  for (Operation *op : constant)
    for (Value result : op->getResults())
      if (!isSource(op) && !llvm::all_of(result.getUsers(), isConstant))
        foldable.push_back(result);
  return foldable;
}

/// A module with the same kernels, whose public function `i` computes foldable value `i`.
MlirModule outlineFoldable(MlirModule source) {
  auto module = unwrap(source).cloneWithoutRegions();
  auto builder = OpBuilder::atBlockEnd(&module.getBodyRegion().emplaceBlock());
  for (auto kernel : unwrap(source).getOps<tir::PrimFuncOp>())
    cast<tir::PrimFuncOp>(builder.clone(*kernel)).setPrivate();
  SymbolTable symbols(module);
  for (Value value : findFoldable(unwrap(source))) {
    SetVector<Operation *> producers;
    producers.insert(value.getDefiningOp());
    for (size_t index = 0; index < producers.size(); ++index)
      for (Value operand : producers[index]->getOperands())
        producers.insert(operand.getDefiningOp());
    builder.clearInsertionPoint();
    auto function = builder.create<FuncOp>(value.getLoc(), "folded", ArrayRef<tir::Parameter>(),
                                           value.getType());
    function.setPublic();
    symbols.insert(function);
    builder.setInsertionPointToEnd(&function.getBody().front());
    IRMapping mapping;
    for (Operation *op : topologicalSort(producers))
      builder.clone(*op, mapping);
    builder.create<ReturnOp>(value.getLoc(), mapping.lookup(value));
  }
  return wrap(module);
}

/// Each entry is dense elements, a weight's name and digest, or None to keep the value.
void replaceFoldable(MlirModule handle, const py::list &entries) {
  ModuleOp module = unwrap(handle);
  for (auto [index, value] : llvm::enumerate(findFoldable(module))) {
    py::object entry = entries[index];
    if (entry.is_none())
      continue;
    OpBuilder builder(value.getDefiningOp());
    if (py::isinstance<Attribute>(entry)) {
      value.replaceAllUsesWith(builder.create<ConstantOp>(
          value.getLoc(), value.getType(), cast<ElementsAttr>(entry.cast<Attribute>())));
      continue;
    }
    auto [name, digest] = entry.cast<std::pair<std::string, std::string>>();
    value.replaceAllUsesWith(
        builder.create<WeightOp>(value.getLoc(), value.getType(), name, digest));
  }
  for (auto function : module.getOps<FuncOp>())
    eraseDeadOps(function);
}

} // namespace

void bindConstants(py::module_ &module) {
  module.def("outline_foldable", outlineFoldable);
  module.def("replace_foldable", replaceFoldable);
}

} // namespace rx::python
