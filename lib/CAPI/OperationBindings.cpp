// Reading live ops one by one, and the few edits that script needs beyond the builder's.
#include "lib/Analysis/StructuralEqual.h"
#include "lib/CAPI/Handles.h"
#include "lib/Rewrite/Composites.h"
#include "lib/Text/SourceLimits.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"

namespace rx::python {
namespace {

std::optional<OpHandle> handleOn(Operation *op) {
  return op ? std::optional(OpHandle{op}) : std::nullopt;
}

std::vector<Value> toVector(ValueRange values) { return {values.begin(), values.end()}; }

std::vector<OpHandle> operationsOf(Block &block) {
  std::vector<OpHandle> ops;
  for (Operation &op : block)
    ops.push_back({&op});
  return ops;
}

py::str nameIn(Location location) {
  StringAttr name = relax::valueNameOf(location);
  return toText(name ? name.getValue() : "");
}

py::dict attributesOf(OpHandle handle) {
  py::dict attributes;
  for (NamedAttribute named : handle.op->getAttrDictionary())
    if (named.getName() != "operandSegmentSizes")
      attributes[toText(named.getName())] = named.getValue();
  return attributes;
}

std::vector<int32_t> segmentsOf(OpHandle handle) {
  auto sizes = handle.op->getAttrOfType<DenseI32ArrayAttr>("operandSegmentSizes");
  std::vector<int32_t> segments = sizes ? sizes.asArrayRef().vec() : std::vector<int32_t>();
  if (sizes && isa<sym::NamesSymbols>(handle.op))
    segments.back() = 0;
  return segments;
}

py::object originOf(OpHandle handle) {
  Location location = relax::originOf(handle.op->getLoc());
  py::module_ origins = py::module_::import("relax_mlir.ir.origin");
  if (auto line = location->findInstanceOf<FileLineColLoc>())
    return origins.attr("SourceLine")(toText(line.getFilename()), line.getLine(), line.getColumn());
  if (auto node = location->findInstanceOf<NameLoc>())
    return origins.attr("Node")(toText(node.getName()));
  return py::none();
}

void checkLimits(const std::string &text) {
  if (std::optional<std::string> problem = findExceededLimit(text, "<text>"))
    throw UserError(*problem);
}

/// Adds the ops of a text, whose callees may come later.
void splice(MlirModule handle, const std::string &text) {
  checkLimits(text);
  CheckedScope scope;
  ModuleOp module = unwrap(handle);
  Block parsed;
  scope.require(parseSourceString(
      text, &parsed, ParserConfig(module.getContext(), /*verifyAfterParse=*/false), "<text>"));
  SmallVector<Operation *> ops(llvm::make_pointer_range(parsed));
  module.getBody()->getOperations().splice(module.getBody()->end(), parsed.getOperations());
  for (Operation *op : ops)
    scope.require(verify(op));
}

std::vector<Attribute> symbolsOf(OpHandle function) {
  sym::SymbolSet symbols;
  function.op->walk([&](Operation *op) { sym::collectSymbols(op, symbols); });
  return {symbols.begin(), symbols.end()};
}

void bindOperation(py::module_ &module) {
  py::class_<OpHandle>(module, "Operation", py::module_local())
      .def_property_readonly("id", [](OpHandle h) { return reinterpret_cast<uintptr_t>(h.op); })
      .def_property_readonly("name",
                             [](OpHandle h) { return toText(h.op->getName().getStringRef()); })
      .def_property_readonly("operands", [](OpHandle h) { return toVector(ownOperands(h.op)); })
      .def_property_readonly("results", [](OpHandle h) { return toVector(h.op->getResults()); })
      .def_property_readonly("attributes", attributesOf)
      .def_property_readonly("segments", segmentsOf)
      .def_property_readonly("regions",
                             [](OpHandle h) {
                               std::vector<std::vector<BlockHandle>> regions;
                               for (Region &region : h.op->getRegions()) {
                                 regions.emplace_back();
                                 for (Block &block : region)
                                   regions.back().push_back({&block});
                               }
                               return regions;
                             })
      .def_property_readonly("parent", [](OpHandle h) { return handleOn(h.op->getParentOp()); })
      .def_property_readonly("label", [](OpHandle h) { return nameIn(h.op->getLoc()); })
      .def_property_readonly("origin", originOf)
      .def_property_readonly("is_expression", [](OpHandle h) { return isExpression(h.op); })
      .def_property_readonly("may_write", [](OpHandle h) { return mayWrite(h.op); })
      .def_property_readonly("has_effects", [](OpHandle h) { return !isMemoryEffectFree(h.op); })
      .def("symbols", symbolsOf)
      .def("own_symbols",
           [](OpHandle h) {
             sym::SymbolSet symbols;
             sym::collectSymbols(h.op, symbols);
             return std::vector<Attribute>(symbols.begin(), symbols.end());
           })
      .def("composite_hash",
           [](OpHandle h) -> size_t { return hashComposite(cast<relax::CompositeOp>(h.op)); })
      .def("text",
           [](OpHandle h) {
             std::string text;
             llvm::raw_string_ostream stream(text);
             h.op->print(stream, OpPrintingFlags().assumeVerified().useLocalScope());
             return toText(text);
           })
      .def("set_attribute",
           [](OpHandle h, const std::string &key, py::handle value) {
             h.op->setAttr(key, toAttribute(h.op->getContext(), value));
           })
      .def("set_label",
           [](OpHandle h, const std::string &name) {
             h.op->setLoc(NameLoc::get(StringAttr::get(h.op->getContext(), name),
                                       relax::originOf(h.op->getLoc())));
           })
      .def("drop_body", [](OpHandle h) { h.op->getRegion(0).getBlocks().clear(); });
}

} // namespace

void bindOperations(py::module_ &module) {
  bindOperation(module);
  py::reinterpret_borrow<py::class_<BlockHandle>>(module.attr("Block"))
      .def_property_readonly("owner",
                             [](BlockHandle b) { return OpHandle{b.block->getParentOp()}; })
      .def("operations", [](BlockHandle b) { return operationsOf(*b.block); })
      .def("newest",
           [](BlockHandle b) { return handleOn(b.block->empty() ? nullptr : &b.block->back()); });
  py::reinterpret_borrow<py::class_<Value>>(module.attr("Value"))
      .def_property_readonly("producer", [](Value v) { return handleOn(v.getDefiningOp()); })
      .def_property_readonly("label", [](Value v) { return nameIn(v.getLoc()); })
      .def("users",
           [](Value value) {
             std::vector<OpHandle> users;
             for (Operation *user : value.getUsers())
               users.push_back({user});
             return users;
           })
      .def("set_type", &Value::setType);
  py::reinterpret_borrow<py::class_<Context>>(module.attr("Context"))
      .def("attribute", [](Context &c, py::handle value) { return toAttribute(c.context, value); })
      .def("parse_attribute",
           [](Context &c, const std::string &text) {
             checkLimits(text);
             CheckedScope scope;
             Attribute attribute = parseAttribute(text, c.context);
             scope.require(static_cast<bool>(attribute));
             return attribute;
           })
      .def("parse_type", [](Context &c, const std::string &text) {
        checkLimits(text);
        CheckedScope scope;
        Type type = parseType(text, c.context);
        scope.require(static_cast<bool>(type));
        return type;
      });
  module.def("top_level", [](MlirModule m) { return operationsOf(*unwrap(m).getBody()); });
  module.def("module_operation", [](MlirModule m) { return OpHandle{unwrap(m)}; });
  module.def("splice", splice);
}

} // namespace rx::python
