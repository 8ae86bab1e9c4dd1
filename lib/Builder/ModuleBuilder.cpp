#include "lib/Builder/ModuleBuilder.h"

#include "dialect/TIR/AccessAnalysis.h"
#include "lib/Analysis/ExternalKernels.h"
#include "lib/Analysis/StructuralEqual.h"
#include "mlir/IR/Verifier.h"

namespace rx {

/// Deriving an op's types reads its parts, so their numbers are checked first. Users choose them in
/// `R.operation` and `relax.Call`.
static bool hasItsParts(const OperationState &state, ArrayRef<int32_t> segments) {
  using namespace OpTrait;
  OperationName name = state.name;
  size_t operands = state.operands.size();
  std::pair<bool, size_t> counts[] = {
      {name.hasTrait<ZeroOperands>(), 0},       {name.hasTrait<OneOperand>(), 1},
      {name.hasTrait<NOperands<2>::Impl>(), 2}, {name.hasTrait<NOperands<3>::Impl>(), 3},
      {name.hasTrait<NOperands<4>::Impl>(), 4}, {name.hasTrait<NOperands<5>::Impl>(), 5}};
  bool hasSegments = segments.size() == 2 && segments[0] >= 0 && segments[1] >= 0 &&
                     size_t(segments[0]) + size_t(segments[1]) == operands;
  return llvm::none_of(counts,
                       [&](auto count) { return count.first && count.second != operands; }) &&
         (operands || !name.hasTrait<AtLeastNOperands<1>::Impl>()) &&
         (hasSegments || !name.hasTrait<AttrSizedOperandSegments>()) &&
         state.regions.empty() == name.hasTrait<ZeroRegions>() &&
         (state.types.size() < 2 || !name.hasTrait<OneResult>()) &&
         (!state.types.empty() || !name.hasTrait<AtLeastNResults<1>::Impl>());
}

Block *ModuleBuilder::add(FunctionOpInterface function) {
  table().insert(function);
  return &function.getFunctionBody().front();
}

Block *ModuleBuilder::beginFunction(StringRef name, ArrayRef<tir::Parameter> parameters,
                                    Type result, bool impure, Location location) {
  builder.clearInsertionPoint();
  auto function = builder.create<relax::FuncOp>(location, name, parameters, result);
  function.setImpure(impure);
  return add(function);
}

LogicalResult ModuleBuilder::finishFunction(Block *body, Value result, bool inferResult,
                                            bool inferPurity, Location location) {
  auto function = cast<relax::FuncOp>(body->getParentOp());
  OpBuilder::atBlockEnd(body).create<relax::ReturnOp>(location, result);
  if (inferResult) {
    Type type = relax::eraseSymbols(result.getType(), relax::symbolsBoundIn(function.getBody()));
    function.setType(builder.getFunctionType(function.getArgumentTypes(), type));
  }
  if (inferPurity && relax::findVisibleEffect(function)) {
    function.setImpure(true);
    function.walk([&](relax::CallOp call) {
      if (call.getCallee() == function.getName())
        call.setImpure(true);
    });
  }
  relax::attachSymbolOperands(function);
  return verify(function);
}

Block *ModuleBuilder::beginKernel(StringRef name, ArrayRef<tir::Parameter> parameters,
                                  Location location) {
  builder.clearInsertionPoint();
  auto kernel = builder.create<tir::PrimFuncOp>(location, name, parameters);
  kernel.getBody().front().clear();
  return add(kernel);
}

LogicalResult ModuleBuilder::finishKernel(Block *body, const llvm::BitVector &undeclared) {
  auto kernel = cast<tir::PrimFuncOp>(body->getParentOp());
  OpBuilder::atBlockEnd(body).create<tir::ReturnOp>(kernel.getLoc());
  if (undeclared.any() && failed(tir::inferAccess(kernel, undeclared)))
    return failure();
  return verify(kernel);
}

StringRef ModuleBuilder::shareKernel(StringRef name) {
  auto kernel = table().lookup<tir::PrimFuncOp>(name);
  SmallVector<tir::PrimFuncOp, 1> &candidates = kernels[structuralHash(kernel)];
  for (tir::PrimFuncOp candidate : candidates) {
    if (!findDifference(candidate, kernel)) {
      table().erase(kernel);
      return candidate.getName();
    }
  }
  if (tir::PrimFuncOp equal = sharesPrivateKernels ? findPrivateEqual(kernel) : nullptr) {
    table().erase(kernel);
    return equal.getName();
  }
  candidates.push_back(kernel);
  return kernel.getName();
}

/// The first by name, so that the order of the module makes no difference.
tir::PrimFuncOp ModuleBuilder::findPrivateEqual(tir::PrimFuncOp kernel) {
  tir::PrimFuncOp found;
  for (auto other : module.getOps<tir::PrimFuncOp>())
    if (other != kernel && other.isPrivate() && (!found || other.getName() < found.getName()) &&
        !findDifference(other, kernel))
      found = other;
  return found;
}

void ModuleBuilder::setParameters(Block *body, ArrayRef<tir::Parameter> parameters,
                                  ValueRange values) {
  for (Value value : values)
    value.replaceAllUsesWith(body->addArgument(value.getType(), value.getLoc()));
  body->eraseArguments(0, values.size());
  tir::setParameters(cast<FunctionOpInterface>(body->getParentOp()), parameters);
}

Operation *ModuleBuilder::draft(Block *parent, StringRef name, ArrayRef<Arguments> regions,
                                Location location) {
  OperationState state(location, name);
  for (const Arguments &arguments : regions) {
    Block &body = state.addRegion()->emplaceBlock();
    for (auto [type, at] : arguments)
      body.addArgument(type, at);
  }
  return OpBuilder::atBlockEnd(parent).create(state);
}

FailureOr<Operation *> ModuleBuilder::create(Block *parent, OperationState &state,
                                             ArrayRef<int32_t> segments, Operation *standIn) {
  if (!segments.empty())
    state.addAttribute("operandSegmentSizes", builder.getDenseI32ArrayAttr(segments));
  if (standIn) {
    for (Region &region : standIn->getRegions())
      state.addRegion()->takeBody(region);
    standIn->erase();
  }
  bool isDerived = state.name.hasInterface<relax::DerivesTypes>();
  if (isDerived && !hasItsParts(state, segments))
    return emitError(state.location)
           << "'" << state.name << "' is given a wrong number of operands, results or regions";

  builder.setInsertionPointToEnd(parent);
  Operation *op = isDerived ? relax::createDerived(builder, state, symbols).value_or(nullptr)
                            : builder.create(state);
  if (!op || failed(verifyNewOp(op)))
    return failure();
  return op;
}

LogicalResult ModuleBuilder::verifyNewOp(Operation *op) {
  // A terminator is verified with the op around it, which is only a draft so far.
  if (op->hasTrait<OpTrait::IsTerminator>())
    return success();
  if (failed(op->getName().verifyInvariants(op)))
    return failure();
  if (auto user = dyn_cast<SymbolUserOpInterface>(op);
      user && failed(user.verifySymbolUses(symbols)))
    return failure();
  auto dataflow = dyn_cast<relax::DataflowOp>(op->getParentOp());
  return dataflow && !relax::isValueOnly(op) ? dataflow.verifyRegions() : success();
}

LogicalResult ModuleBuilder::rename(StringRef name, StringRef newName) {
  keepExternalSymbol(table().lookup(name), newName);
  return table().rename(table().lookup(name), newName);
}

} // namespace rx
