// What `FoldConstant` needs to fold work on weights, whose elements only Python holds.
#include "lib/Analysis/Constants.h"
#include "lib/CAPI/Native.h"
#include "lib/Rewrite/DeadCode.h"
#include "mlir/IR/IRMapping.h"

namespace rx::python {
namespace {

using namespace relax;

/// Whether this machine can compute the op, without external code.
bool canRunHere(Operation *op, SymbolTable &symbols) {
  for (auto tensor :
       llvm::make_filter_range(op->getResultTypes(), llvm::IsaPred<relax::TensorType>))
    if (VDeviceAttr device = cast<relax::TensorType>(tensor).getDevice())
      if (device.getKind() != "cpu" && device.getKind() != "llvm")
        return false;
  auto call = dyn_cast<CallTIROp>(op);
  auto kernel = call ? symbols.lookup<tir::PrimFuncOp>(call.getCallee()) : nullptr;
  return !kernel ||
         (!kernel.isExternal() &&
          !kernel.walk([](tir::CallOp) { return WalkResult::interrupt(); }).wasInterrupted());
}

/// The tensors that are computed from constants alone, and used by something that is not.
SmallVector<Value> findFoldable(ModuleOp module) {
  SymbolTable symbols(module);
  DenseSet<Operation *> constant = findConstantOps(
      module, [&](Operation *op) { return isWorthKeeping(op) && canRunHere(op, symbols); });
  auto isConstant = [&](Operation *op) { return constant.contains(op); };
  SmallVector<Value> foldable;
  module.walk([&](Operation *op) {
    if (isConstant(op) && (op->hasTrait<Operator>() || isa<ReshapeOp, CallTIROp>(op)))
      for (Value result : op->getResults())
        if (!llvm::all_of(result.getUsers(), isConstant))
          foldable.push_back(result);
  });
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
    builder.clearInsertionPoint();
    auto function = builder.create<FuncOp>(value.getLoc(), "folded", ArrayRef<tir::Parameter>(),
                                           value.getType());
    function.setPublic();
    symbols.insert(function);
    builder.setInsertionPointToEnd(&function.getBody().front());
    IRMapping mapping;
    for (Operation *op : collectProducers(value))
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
