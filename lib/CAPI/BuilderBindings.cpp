// Creating ops, one checked step at a time. Python decides which ops; it holds no rule about them.
#include "dialect/TIR/AccessAnalysis.h"
#include "lib/Analysis/ExternalKernels.h"
#include "lib/Analysis/KnownElements.h"
#include "lib/Analysis/StructuralEqual.h"
#include "lib/CAPI/Handles.h"
#include "lib/CAPI/Linking.h"
#include "lib/Legalize/Arithmetic.h"
#include "mlir/IR/Verifier.h"

namespace rx::python {
namespace {

/// The end of a block at some moment.
struct Position {
  Block *block;
  Operation *last;
};

/// Name, type, mode and location.
using ParameterSpec = std::tuple<std::string, Type, std::string, Location>;

Operation *lastOp(Block *block) { return block->empty() ? nullptr : &block->back(); }

SmallVector<tir::Parameter> toParameters(ArrayRef<ParameterSpec> specs) {
  return llvm::map_to_vector(specs, [](const ParameterSpec &spec) {
    auto &[name, type, access, location] = spec;
    return tir::Parameter{StringAttr::get(type.getContext(), name), type,
                          tir::symbolizeAccess(access).value(), location};
  });
}

/// Deriving an op's types reads its parts, so their numbers are checked first. Users choose them in
/// `R.operation` and `relax.Call`.
bool hasItsParts(const OperationState &state, ArrayRef<int32_t> segments) {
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

class ModuleBuilder {
public:
  explicit ModuleBuilder(py::object owner)
      : owner(owner), module(unwrap(owner.cast<MlirModule>())), builder(module.getContext()) {}

  BlockHandle beginFunction(const std::string &name, const std::vector<ParameterSpec> &specs,
                            Type result, bool impure, Location location) {
    builder.clearInsertionPoint();
    auto function = builder.create<relax::FuncOp>(location, name, toParameters(specs), result);
    function.setImpure(impure);
    return add(function);
  }

  BlockHandle beginKernel(const std::string &name, const std::vector<ParameterSpec> &specs,
                          Location location) {
    builder.clearInsertionPoint();
    auto kernel = builder.create<tir::PrimFuncOp>(location, name, toParameters(specs));
    kernel.getBody().front().clear();
    return add(kernel);
  }

  /// Makes `values`, which are all the arguments of `body`, its parameters in this order. Handles
  /// on them go stale.
  void setParameters(BlockHandle body, const std::vector<ParameterSpec> &specs,
                     const std::vector<Value> &values) {
    for (Value value : values)
      value.replaceAllUsesWith(body.block->addArgument(value.getType(), value.getLoc()));
    body.block->eraseArguments(0, values.size());
    tir::setParameters(cast<FunctionOpInterface>(body.block->getParentOp()), toParameters(specs));
  }

  void finishFunction(BlockHandle body, Value result, bool inferResult, bool inferPurity,
                      Location location) {
    CheckedScope scope;
    auto function = cast<relax::FuncOp>(body.block->getParentOp());
    OpBuilder::atBlockEnd(body.block).create<relax::ReturnOp>(location, result);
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
    scope.require(verify(function));
  }

  void finishKernel(BlockHandle body, const std::vector<bool> &undeclared) {
    CheckedScope scope;
    auto kernel = cast<tir::PrimFuncOp>(body.block->getParentOp());
    OpBuilder::atBlockEnd(body.block).create<tir::ReturnOp>(kernel.getLoc());
    llvm::BitVector open;
    for (bool flag : undeclared)
      open.push_back(flag);
    scope.require(open.none() || succeeded(tir::inferAccess(kernel, open)));
    scope.require(verify(kernel));
  }

  /// The name of an earlier kernel that equals this one, which is then erased; or else its own.
  py::str shareKernel(const std::string &name) {
    auto kernel = table().lookup<tir::PrimFuncOp>(name);
    SmallVector<tir::PrimFuncOp, 1> &candidates = kernels[structuralHash(kernel)];
    for (tir::PrimFuncOp candidate : candidates) {
      if (!findDifference(candidate, kernel)) {
        table().erase(kernel);
        return toText(candidate.getName());
      }
    }
    candidates.push_back(kernel);
    return toText(name);
  }

  /// A stand-in for an op with regions, so that what is built in them has its real ancestors.
  std::vector<BlockHandle> draft(BlockHandle parent, const std::string &name, unsigned regionCount,
                                 const std::vector<Type> &types,
                                 const std::vector<Location> &locations, Location location) {
    OperationState state(location, name);
    std::vector<BlockHandle> blocks;
    for (unsigned i = 0; i < regionCount; ++i) {
      blocks.push_back({&state.addRegion()->emplaceBlock()});
      blocks.back().block->addArguments(types, locations);
    }
    OpBuilder::atBlockEnd(parent.block).create(state);
    return blocks;
  }

  /// After an error the caller rolls back, since the op or its draft may be left in the block.
  std::vector<Value> create(BlockHandle parent, const std::string &name, Location location,
                            const std::vector<Value> &operands, py::dict attributes,
                            const std::vector<Type> &types, const std::vector<int32_t> &segments,
                            std::optional<BlockHandle> drafted) {
    CheckedScope scope;
    std::optional<RegisteredOperationName> opName =
        RegisteredOperationName::lookup(name, module.getContext());
    if (!opName)
      emitError(location) << "there is no op named '" << name << "'";
    scope.require(opName.has_value());
    OperationState state(location, *opName, operands, types, {});
    for (auto [key, value] : attributes)
      state.addAttribute(key.cast<std::string>(), toAttribute(module.getContext(), value));
    if (!segments.empty())
      state.addAttribute("operandSegmentSizes", builder.getDenseI32ArrayAttr(segments));
    if (Operation *standIn = drafted ? drafted->block->getParentOp() : nullptr) {
      for (Region &region : standIn->getRegions())
        state.addRegion()->takeBody(region);
      standIn->erase();
    }

    if (opName->hasInterface<relax::DerivesTypes>() && !hasItsParts(state, segments))
      emitError(location) << "'" << name
                          << "' is given a wrong number of operands, results or regions";
    scope.require(scope.errors.empty());

    builder.setInsertionPointToEnd(parent.block);
    Operation *op = opName->hasInterface<relax::DerivesTypes>()
                        ? relax::createDerived(builder, state, symbols).value_or(nullptr)
                        : builder.create(state);
    scope.require(op && succeeded(verifyNewOp(op)));
    return {op->result_begin(), op->result_end()};
  }

  SymbolTable &table() { return symbols.getSymbolTable(module); }

  void rename(const std::string &name, const std::string &newName) {
    CheckedScope scope;
    keepExternalSymbol(table().lookup(name), newName);
    scope.require(table().rename(table().lookup(name), newName));
  }

private:
  BlockHandle add(FunctionOpInterface function) {
    table().insert(function);
    return {&function.getFunctionBody().front()};
  }

  LogicalResult verifyNewOp(Operation *op) {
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

  py::object owner;
  ModuleOp module;
  OpBuilder builder;
  SymbolTableCollection symbols;
  std::unordered_map<size_t, SmallVector<tir::PrimFuncOp, 1>> kernels;
};

void bindBlocks(py::module_ &module) {
  py::class_<BlockHandle>(module, "Block", py::module_local())
      .def("arguments",
           [](BlockHandle b) {
             return std::vector<Value>(b.block->args_begin(), b.block->args_end());
           })
      .def("add_argument",
           [](BlockHandle b, Type type, Location location) -> Value {
             return b.block->addArgument(type, location);
           })
      .def("compute",
           [](BlockHandle b, const std::string &operation, const std::vector<Value> &operands,
              Type element, Location location) {
             auto builder = ImplicitLocOpBuilder::atBlockEnd(location, b.block);
             Value result = Arithmetic::computeIn(builder, element, operation, operands);
             if (!result)
               throw UserError("there is no scalar operation named '" + operation + "'");
             return result;
           })
      .def("convert",
           [](BlockHandle b, Value value, Type source, Type target, Location location) {
             auto builder = ImplicitLocOpBuilder::atBlockEnd(location, b.block);
             return Arithmetic(builder, source).convert(value, source, target);
           })
      .def("end", [](BlockHandle b) { return Position{b.block, lastOp(b.block)}; });

  py::class_<Position>(module, "Position", py::module_local())
      .def("roll_back",
           [](Position position) {
             while (lastOp(position.block) != position.last)
               position.block->back().erase();
           })
      .def("place_newest",
           [](Position position, Value value, Attribute device) {
             Operation *op = lastOp(position.block);
             if (op == position.last || op != value.getDefiningOp() ||
                 isa<relax::HintOnDeviceOp, relax::ToVDeviceOp>(op))
               return false;
             value.setType(cast<sym::ArrayType>(value.getType()).withPlacement(device));
             return true;
           })
      .def("name_newest", [](Position position, const std::string &name) {
        if (Operation *op = lastOp(position.block); op != position.last)
          op->setLoc(
              NameLoc::get(StringAttr::get(op->getContext(), name), relax::originOf(op->getLoc())));
      });
}

} // namespace

void bindBuilder(py::module_ &module) {
  bindBlocks(module);
  py::class_<ModuleBuilder>(module, "Builder", py::module_local())
      .def(py::init<py::object>())
      .def("begin_function", &ModuleBuilder::beginFunction)
      .def("set_parameters", &ModuleBuilder::setParameters)
      .def("finish_function", &ModuleBuilder::finishFunction)
      .def("begin_kernel", &ModuleBuilder::beginKernel)
      .def("finish_kernel", &ModuleBuilder::finishKernel)
      .def("share_kernel", &ModuleBuilder::shareKernel)
      .def("draft", &ModuleBuilder::draft)
      .def("create", &ModuleBuilder::create)
      .def("rename", &ModuleBuilder::rename)
      .def("contains", [](ModuleBuilder &b,
                          const std::string &name) { return b.table().lookup(name) != nullptr; })
      .def("erase", [](ModuleBuilder &b,
                       const std::string &name) { b.table().erase(b.table().lookup(name)); })
      .def("set_private",
           [](ModuleBuilder &b, const std::string &name, bool isPrivate) {
             SymbolTable::setSymbolVisibility(b.table().lookup(name),
                                              isPrivate ? SymbolTable::Visibility::Private
                                                        : SymbolTable::Visibility::Public);
           })
      .def("signature",
           [](ModuleBuilder &b, const std::string &name) {
             auto function = b.table().lookup<FunctionOpInterface>(name);
             return std::pair(isa<tir::PrimFuncOp>(*function),
                              Type(relax::functionTypeOf(function)));
           })
      .def("link", [](ModuleBuilder &b, MlirModule extracted, const std::string &name) {
        linkFunction(b.table(), unwrap(extracted), name);
      });

  module.def("known_elements", [](Value value) -> std::optional<std::vector<Attribute>> {
    std::optional<sym::Dims> elements = knownElements(value);
    if (!elements)
      return std::nullopt;
    return std::vector<Attribute>(elements->begin(), elements->end());
  });
}

} // namespace rx::python
