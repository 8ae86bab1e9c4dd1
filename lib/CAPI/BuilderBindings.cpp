// Building modules from Python.
#include "lib/Analysis/KnownElements.h"
#include "lib/Builder/Linking.h"
#include "lib/Builder/ModuleBuilder.h"
#include "lib/CAPI/Handles.h"
#include "lib/Legalize/Arithmetic.h"
#include "lib/Rewrite/Composites.h"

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

struct OwningBuilder : ModuleBuilder {
  explicit OwningBuilder(py::object owner)
      : ModuleBuilder(unwrap(owner.cast<MlirModule>())), owner(owner) {}

  py::object owner;
};

std::vector<BlockHandle> draft(OwningBuilder &, BlockHandle parent, const std::string &name,
                               const std::vector<OwningBuilder::Arguments> &regions,
                               Location location) {
  std::vector<BlockHandle> blocks;
  for (Region &region : OwningBuilder::draft(parent.block, name, regions, location)->getRegions())
    blocks.push_back({&region.front()});
  return blocks;
}

std::vector<Value> create(OwningBuilder &builder, BlockHandle parent, const std::string &name,
                          Location location, const std::vector<Value> &operands,
                          const py::dict &attributes, const std::vector<Type> &types,
                          const std::vector<int32_t> &segments,
                          std::optional<BlockHandle> drafted) {
  CheckedScope scope;
  std::optional<RegisteredOperationName> opName =
      RegisteredOperationName::lookup(name, builder.getContext());
  if (!opName)
    emitError(location) << "there is no op named '" << name << "'";
  scope.require(opName.has_value());
  OperationState state(location, *opName, operands, types, {});
  for (auto [key, value] : attributes)
    state.addAttribute(key.cast<std::string>(), toAttribute(builder.getContext(), value));
  FailureOr<Operation *> op = builder.create(parent.block, state, segments,
                                             drafted ? drafted->block->getParentOp() : nullptr);
  scope.require(op);
  return {(*op)->result_begin(), (*op)->result_end()};
}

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
      .def("wrap",
           [](Position position, const std::string &name, const std::vector<Value> &operands,
              Attribute options, const std::vector<Value> &results, Location location) {
             Block &block = *position.block;
             Operation *composite = wrapInComposite(
                 block, position.last ? std::next(position.last->getIterator()) : block.begin(),
                 location, name, operands, cast<DictionaryAttr>(options), results);
             return composite
                        ? std::vector<Value>(composite->result_begin(), composite->result_end())
                        : std::vector<Value>();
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
  using Specs = const std::vector<ParameterSpec> &;
  using Name = const std::string &;
  py::class_<OwningBuilder>(module, "Builder", py::module_local())
      .def(py::init<py::object>())
      .def("begin_function",
           [](OwningBuilder &b, Name name, Specs specs, Type result, bool impure,
              Location location) {
             return BlockHandle{
                 b.beginFunction(name, toParameters(specs), result, impure, location)};
           })
      .def("set_parameters",
           [](OwningBuilder &, BlockHandle body, Specs specs, const std::vector<Value> &values) {
             OwningBuilder::setParameters(body.block, toParameters(specs), values);
           })
      .def("finish_function",
           [](OwningBuilder &b, BlockHandle body, Value result, bool inferResult, bool inferPurity,
              Location location) {
             CheckedScope scope;
             scope.require(
                 b.finishFunction(body.block, result, inferResult, inferPurity, location));
           })
      .def("begin_kernel",
           [](OwningBuilder &b, Name name, Specs specs, Location location) {
             return BlockHandle{b.beginKernel(name, toParameters(specs), location)};
           })
      .def("finish_kernel",
           [](OwningBuilder &, BlockHandle body, const std::vector<bool> &undeclared) {
             llvm::BitVector bits;
             for (bool flag : undeclared)
               bits.push_back(flag);
             CheckedScope scope;
             scope.require(OwningBuilder::finishKernel(body.block, bits));
           })
      .def("share_kernel", [](OwningBuilder &b, Name name) { return toText(b.shareKernel(name)); })
      .def("share_private_kernels", [](OwningBuilder &b) { b.sharesPrivateKernels = true; })
      .def("draft", draft)
      .def("create", create)
      .def("rename",
           [](OwningBuilder &b, Name name, Name newName) {
             CheckedScope scope;
             scope.require(b.rename(name, newName));
           })
      .def("contains", [](OwningBuilder &b,
                          const std::string &name) { return b.table().lookup(name) != nullptr; })
      .def("erase", [](OwningBuilder &b,
                       const std::string &name) { b.table().erase(b.table().lookup(name)); })
      .def("set_private",
           [](OwningBuilder &b, const std::string &name, bool isPrivate) {
             SymbolTable::setSymbolVisibility(b.table().lookup(name),
                                              isPrivate ? SymbolTable::Visibility::Private
                                                        : SymbolTable::Visibility::Public);
           })
      .def("signature",
           [](OwningBuilder &b, const std::string &name) {
             auto function = b.table().lookup<FunctionOpInterface>(name);
             return std::pair(isa<tir::PrimFuncOp>(*function),
                              Type(relax::functionTypeOf(function)));
           })
      .def("link", [](OwningBuilder &b, MlirModule extracted, const std::string &name) {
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
