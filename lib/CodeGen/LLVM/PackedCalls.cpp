#include "lib/CodeGen/LLVM/PackedCalls.h"

#include "dialect/TIR/AccessAnalysis.h"

namespace rx::codegen {

using namespace relax;

bool isWritable(Value value) {
  if (!isa<tir::BufferType>(value.getType()))
    return false;
  Value root = tir::rootBuffer(value);
  if (auto cast = root.getDefiningOp<MatchCastOp>())
    return isWritable(cast.getSource());
  auto parameter = dyn_cast<BlockArgument>(root);
  auto function = parameter ? dyn_cast<FuncOp>(parameter.getOwner()->getParentOp()) : nullptr;
  return !function ||
         tir::accessAt(function.getAccess(), parameter.getArgNumber()) != tir::Access::Read;
}

tir::PrimFuncOp findPackedKernel(Operation *op, const SymbolTable &symbols) {
  if (!isa<CallPackedOp, CallDPSPackedOp>(op))
    return nullptr;
  auto kernel = symbols.lookup<tir::PrimFuncOp>(op->getAttrOfType<StringAttr>("name"));
  return kernel && kernel.isPublic() ? kernel : nullptr;
}

std::string findPackedProblem(Operation *op, tir::PrimFuncOp kernel) {
  auto plain = dyn_cast<CallPackedOp>(op);
  ValueRange arguments = plain ? plain.getArgs() : cast<CallDPSPackedOp>(op).getArgs();
  size_t count = arguments.size() + (plain ? 0 : op->getNumResults());
  std::string name = "the kernel '" + kernel.getName().str() + "'";
  if (count != kernel.getNumArguments())
    return name + " has " + std::to_string(kernel.getNumArguments()) + " parameters, not " +
           std::to_string(count);
  if (plain && plain.getType() != TupleType::get(op->getContext()))
    return name + " returns nothing; call_dps_packed gives what it writes";
  for (auto [argument, parameter] : llvm::zip(arguments, tir::getParameters(kernel)))
    if (parameter.access != tir::Access::Read && !isWritable(argument))
      return tir::describeParameter(kernel, parameter) +
             " is written, so it needs a buffer that may be written, or to be a result";
  return "";
}

} // namespace rx::codegen
