// A module as plain Python values, for code that reads every op.
#include "lib/CAPI/Native.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

namespace rx::python {
namespace {

py::object textOrBytes(StringRef text) {
  if (PyObject *decoded =
          PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "strict"))
    return py::reinterpret_steal<py::object>(decoded);
  PyErr_Clear();
  return py::bytes(text.data(), text.size());
}

py::object decodeElements(DenseIntOrFPElementsAttr elements) {
  std::string bytes;
  if (elements.getElementType().isInteger(1))
    llvm::append_range(bytes, elements.getValues<bool>());
  else
    bytes.assign(elements.getRawData().begin(), elements.getRawData().end());
  Type element = elements.getElementType();
  py::module_ numpy = py::module_::import("numpy");
  py::object flat = numpy.attr("frombuffer")(py::bytes(bytes),
                                             element.isIndex() ? "int64" : tir::dtypeName(element));
  std::vector<int64_t> shape = elements.getType().getShape();
  return elements.isSplat() ? numpy.attr("broadcast_to")(flat[py::int_(0)], shape)
                            : flat.attr("reshape")(shape);
}

py::object decode(Attribute attribute) {
  return TypeSwitch<Attribute, py::object>(attribute)
      .Case([](UnitAttr) { return py::bool_(true); })
      .Case([](BoolAttr flag) { return py::bool_(flag.getValue()); })
      .Case([](IntegerAttr number) -> py::object {
        std::string digits = toString(number.getValue(), 10, !number.getType().isUnsignedInteger());
        return py::int_(py::str(digits));
      })
      .Case([](FloatAttr number) { return py::float_(number.getValueAsDouble()); })
      .Case([](StringAttr text) { return textOrBytes(text.getValue()); })
      .Case([](FlatSymbolRefAttr symbol) { return toText(symbol.getValue()); })
      .Case([](tir::AccessAttr mode) { return toText(stringifyAccess(mode.getValue())); })
      .Case([](TypeAttr type) { return py::cast(type.getValue()); })
      .Case<DenseI32ArrayAttr, DenseI64ArrayAttr>(
          [](auto array) { return py::tuple(py::cast(array.asArrayRef().vec())); })
      .Case([&](DenseIntOrFPElementsAttr elements) {
        Type element = elements.getElementType();
        return tir::isElementType(element) || element.isIndex() ? decodeElements(elements)
                                                                : py::cast(attribute);
      })
      .Case([](ArrayAttr array) {
        py::list items;
        for (Attribute item : array)
          items.append(decode(item));
        return items;
      })
      .Case([](DictionaryAttr dictionary) {
        py::dict entries;
        for (NamedAttribute entry : dictionary)
          entries[toText(entry.getName())] = decode(entry.getValue());
        return entries;
      })
      .Default([](Attribute other) { return py::cast(other); });
}

class Describer {
public:
  py::list describe(Block &block) {
    py::list ops;
    for (Operation &op : block)
      ops.append(describe(&op));
    return ops;
  }

  py::tuple describe(Operation *op) {
    py::list operands, regions;
    py::dict attributes;
    for (Value operand : op->getOperands())
      operands.append(numberOf(operand));
    for (NamedAttribute named : op->getAttrDictionary())
      attributes[toText(named.getName())] = named.getValue();
    for (Region &region : op->getRegions())
      for (Block &block : region)
        regions.append(py::make_tuple(define(block.getArguments()), describe(block)));
    return py::make_tuple(toText(op->getName().getStringRef()), operands, define(op->getResults()),
                          attributes, regions, toText(relax::describeOrigin(op->getLoc())));
  }

private:
  size_t numberOf(Value value) { return numbers.try_emplace(value, numbers.size()).first->second; }

  py::list define(ValueRange values) {
    py::list described;
    for (Value value : values) {
      StringAttr name = relax::valueNameOf(value.getLoc());
      described.append(
          py::make_tuple(numberOf(value), value.getType(), toText(name ? name.getValue() : "")));
    }
    return described;
  }

  DenseMap<Value, size_t> numbers;
};

} // namespace

void bindViews(py::module_ &module) {
  module.def("decode", decode);
  module.def("type_text", [](Type type) {
    std::string text;
    llvm::raw_string_ostream(text) << type;
    return toText(text);
  });
  module.def("operations", [](MlirModule m) { return Describer().describe(*unwrap(m).getBody()); });
  module.def("registered_ops", [](Context &context) {
    std::vector<std::string> names;
    for (RegisteredOperationName name : context->getRegisteredOperations())
      if (isa<relax::RelaxDialect, tir::TIRDialect, sym::SymDialect>(name.getDialect()))
        names.push_back(name.getStringRef().str());
    return names;
  });
}

} // namespace rx::python
