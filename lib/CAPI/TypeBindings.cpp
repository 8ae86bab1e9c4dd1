// Handles on types, attributes and locations: making them, and taking them apart.
#include "lib/CAPI/Native.h"

namespace rx::python {
namespace {

using sym::Expr;
using OptionalDims = std::optional<std::vector<Attribute>>;

sym::Dims toDims(const OptionalDims &attributes) {
  sym::Dims dims;
  if (attributes)
    for (Attribute attribute : *attributes)
      dims.push_back(cast<Expr>(attribute));
  return dims;
}

template <typename Handle, typename Range>
std::vector<Handle> toHandles(Range &&range) {
  return std::vector<Handle>(range.begin(), range.end());
}

Type elementType(const Context &context, const std::string &name) {
  Builder builder(context.context);
  SmallVector<Type> types = {builder.getI1Type(), builder.getF16Type(), builder.getBF16Type(),
                             builder.getF32Type(), builder.getF64Type()};
  for (unsigned width : {8, 16, 32, 64})
    types.append({builder.getIntegerType(width), builder.getIntegerType(width, false)});
  for (Type type : types)
    if (tir::dtypeName(type) == name)
      return type;
  if (name == "index")
    return builder.getIndexType();
  throw UserError("unsupported dtype '" + name + "'");
}

Attribute combine(const std::string &op, Attribute lhs, Attribute rhs) {
  Expr a = cast<Expr>(lhs), b = cast<Expr>(rhs);
  Expr result = op == "add"        ? a + b
                : op == "sub"      ? a - b
                : op == "mul"      ? a * b
                : op == "floordiv" ? sym::floorDiv(a, b)
                : op == "floormod" ? sym::floorMod(a, b)
                : op == "min"      ? sym::min(a, b)
                : op == "max"      ? sym::max(a, b)
                                   : sym::broadcast(a, b);
  if (result.getKind() == sym::ExprKind::Invalid)
    throw UserError("a size overflows 64 bits, or has more than " +
                    std::to_string(sym::maxExprNodes) + " terms");
  return result;
}

py::tuple describeExpr(Attribute attribute) {
  static constexpr const char *kinds[] = {"const",     "symbol", "floordiv", "min",     "max",
                                          "broadcast", "mul",    "add",      "unknown", "unknown"};
  auto expr = cast<Expr>(attribute);
  return py::make_tuple(kinds[static_cast<int>(expr.getKind())], expr.getValue(),
                        toText(expr.isSymbol() ? expr.getName().getValue() : ""),
                        toHandles<Attribute>(expr.getOperands()));
}

py::str printAttribute(Attribute attribute) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  attribute.print(stream);
  return toText(text);
}

py::object fromAttribute(Attribute attribute) {
  if (isa<UnitAttr>(attribute))
    return py::bool_(true);
  if (auto flag = dyn_cast<BoolAttr>(attribute))
    return py::bool_(flag.getValue());
  if (auto number = dyn_cast<IntegerAttr>(attribute))
    return py::int_(number.getValue().trySExtValue().value_or(0));
  if (auto number = dyn_cast<FloatAttr>(attribute))
    return py::float_(number.getValueAsDouble());
  if (auto text = dyn_cast<StringAttr>(attribute))
    return toText(text.getValue());
  if (auto device = dyn_cast<relax::VDeviceAttr>(attribute))
    return py::module_::import("relax_mlir.ir.device")
        .attr("VDevice")(toText(device.getKind()), device.getIndex(), toText(device.getScope()),
                         device.getOptions() ? fromAttribute(device.getOptions()) : py::dict());
  if (auto array = dyn_cast<ArrayAttr>(attribute)) {
    py::list items;
    for (Attribute item : array)
      items.append(fromAttribute(item));
    return items;
  }
  if (auto dictionary = dyn_cast<DictionaryAttr>(attribute)) {
    py::dict entries;
    for (NamedAttribute entry : dictionary)
      entries[toText(entry.getName())] = fromAttribute(entry.getValue());
    return entries;
  }
  return printAttribute(attribute);
}

py::tuple describeType(Type type) {
  if (auto symbolic = dyn_cast<sym::SymbolicType>(type)) {
    OptionalDims dims;
    if (symbolic.hasRank())
      dims = toHandles<Attribute>(symbolic.getDims());
    auto array = dyn_cast<sym::ArrayType>(type);
    if (isa<relax::AnyTensorType>(type))
      return py::make_tuple("tensor", dims, "", py::none());
    if (!array)
      return py::make_tuple(isa<sym::DimType>(type) ? "dim" : "shape", dims);
    return py::make_tuple(isa<tir::BufferType>(type) ? "buffer" : "tensor", dims,
                          tir::dtypeName(array.getDType()),
                          array.getPlacement() ? fromAttribute(array.getPlacement()) : py::none());
  }
  if (auto tuple = dyn_cast<TupleType>(type))
    return py::make_tuple("tuple", toHandles<Type>(tuple.getTypes()));
  if (auto function = dyn_cast<relax::FuncType>(type)) {
    std::vector<std::string> modes;
    for (auto mode : function.getAccess().getAsRange<tir::AccessAttr>())
      modes.push_back(stringifyAccess(mode.getValue()).str());
    return py::make_tuple("func", toHandles<Type>(function.getParameters()), modes,
                          function.getResult(), function.getPure());
  }
  if (isa<relax::ObjectType>(type))
    return py::make_tuple("object");
  return py::make_tuple("scalar", tir::dtypeName(type));
}

Attribute accessArray(const Context &context, const std::vector<std::string> &names) {
  SmallVector<tir::Access> modes;
  for (const std::string &name : names)
    modes.push_back(tir::symbolizeAccess(name).value());
  return tir::getAccessArray(context.context, modes);
}

Attribute elements(Type type, const std::vector<int64_t> &shape, std::string_view bytes) {
  auto tensor = RankedTensorType::get(shape, type);
  if (type.isInteger(1))
    return DenseElementsAttr::get(tensor, SmallVector<bool>(bytes.begin(), bytes.end()));
  return DenseElementsAttr::getFromRawBuffer(tensor, ArrayRef(bytes.data(), bytes.size()));
}

Attribute number(Type type, py::handle value) {
  if (isa<FloatType>(type))
    return FloatAttr::get(type, value.cast<double>());
  unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  return IntegerAttr::get(type, APInt(64, PyLong_AsUnsignedLongLongMask(value.ptr())).trunc(width));
}

std::optional<bool> decide(Attribute lhs, bool atMost, Attribute rhs) {
  sym::Truth truth = sym::decide(
      cast<Expr>(lhs), atMost ? sym::Relation::AtMost : sym::Relation::Equal, cast<Expr>(rhs));
  return truth == sym::Truth::Unknown ? std::nullopt : std::optional(truth == sym::Truth::Yes);
}

template <typename Handle>
py::class_<Handle> bindHandle(py::module_ &module, const char *name) {
  return py::class_<Handle>(module, name, py::module_local())
      .def_property_readonly("id", [](Handle handle) {
        return reinterpret_cast<uintptr_t>(handle.getAsOpaquePointer());
      });
}

void bindAttributeMakers(py::class_<Context> &context) {
  context.def("constant", [](Context &c, int64_t value) -> Attribute {
    return Expr::constant(c.context, value);
  });
  context.def("symbol", [](Context &c, const std::string &name) -> Attribute {
    return Expr::symbol(StringAttr::get(c.context, name));
  });
  context.def("unknown", [](Context &c) -> Attribute { return Expr::unknown(c.context); });
  context.def("device",
              [](Context &c, const std::string &kind, int64_t index, const std::string &scope,
                 py::dict options) -> Attribute {
                return relax::VDeviceAttr::get(
                    c.context, StringAttr::get(c.context, kind), index,
                    StringAttr::get(c.context, scope),
                    cast<DictionaryAttr>(toAttribute(c.context, options)));
              });
  context.def("reference", [](Context &c, const std::string &name) -> Attribute {
    return FlatSymbolRefAttr::get(c.context, name);
  });
  context.def("access", accessArray);
  context.def("file_location",
              [](Context &c, const std::string &file, unsigned line, unsigned column) -> Location {
                return FileLineColLoc::get(c.context, file, line, column);
              });
  context.def("name_location",
              [](Context &c, const std::string &name, std::optional<Location> origin) -> Location {
                return NameLoc::get(StringAttr::get(c.context, name),
                                    origin.value_or(UnknownLoc::get(c.context)));
              });
}

void bindTypeMakers(py::class_<Context> &context) {
  context.def("element_type", elementType);
  context.def("tensor_type",
              [](Context &c, const OptionalDims &dims, Type element,
                 std::optional<Attribute> device) -> Type {
                return relax::TensorType::get(
                    c.context, dims.has_value(), toDims(dims), element,
                    cast_if_present<relax::VDeviceAttr>(device.value_or(nullptr)));
              });
  context.def("buffer_type",
              [](Context &, const OptionalDims &dims, Type element,
                 std::optional<Attribute> device) -> Type {
                return tir::BufferType::get(toDims(dims), element, device.value_or(nullptr));
              });
  context.def("shape_type", [](Context &c, const OptionalDims &dims) -> Type {
    return relax::ShapeType::get(c.context, dims.has_value(), toDims(dims));
  });
  context.def("any_tensor_type", [](Context &c, const OptionalDims &dims) -> Type {
    return relax::AnyTensorType::get(c.context, dims.has_value(), toDims(dims));
  });
  context.def("object_type", [](Context &c) -> Type { return relax::ObjectType::get(c.context); });
  context.def("function_type",
              [](Context &c, const std::vector<Type> &parameters, Type result, bool pure) -> Type {
                SmallVector<tir::Access> modes(parameters.size(), tir::Access::Read);
                return relax::FuncType::get(c.context, parameters,
                                            tir::getAccessArray(c.context, modes), result, pure);
              });
  context.def("dim_type", [](Context &, Attribute value) -> Type {
    return sym::DimType::get(cast<Expr>(value));
  });
  context.def("tuple_type", [](Context &c, const std::vector<Type> &items) -> Type {
    return TupleType::get(c.context, items);
  });
}

} // namespace

Attribute toAttribute(MLIRContext *context, py::handle value) {
  Builder builder(context);
  if (py::isinstance<Attribute>(value))
    return value.cast<Attribute>();
  if (py::isinstance<Type>(value))
    return TypeAttr::get(value.cast<Type>());
  if (py::isinstance<py::bool_>(value))
    return value.cast<bool>() ? Attribute(builder.getUnitAttr()) : builder.getBoolAttr(false);
  if (py::isinstance<py::int_>(value))
    return builder.getI64IntegerAttr(value.cast<int64_t>());
  if (py::isinstance<py::float_>(value))
    return builder.getF64FloatAttr(value.cast<double>());
  if (py::isinstance<py::str>(value) || py::isinstance<py::bytes>(value))
    return builder.getStringAttr(value.cast<std::string>());
  if (py::isinstance<py::tuple>(value))
    return builder.getDenseI64ArrayAttr(value.cast<std::vector<int64_t>>());
  if (py::isinstance<py::dict>(value)) {
    NamedAttrList entries;
    for (auto [key, item] : value.cast<py::dict>())
      entries.append(key.cast<std::string>(), toAttribute(context, item));
    return entries.getDictionary(context);
  }
  SmallVector<Attribute> items;
  for (py::handle item : value.cast<py::list>())
    items.push_back(toAttribute(context, item));
  return builder.getArrayAttr(items);
}

void bindTypes(py::module_ &module) {
  bindHandle<Location>(module, "Location");
  bindHandle<Attribute>(module, "Attribute")
      .def("describe_expr", describeExpr)
      .def_property_readonly("is_size", [](Attribute a) { return isa<sym::Expr>(a); })
      .def("entries",
           [](Attribute dictionary) {
             py::dict entries;
             for (NamedAttribute entry : cast<DictionaryAttr>(dictionary))
               entries[toText(entry.getName())] = entry.getValue();
             return entries;
           })
      .def("text", printAttribute)
      .def("to_python", fromAttribute);
  bindHandle<Type>(module, "Type")
      .def("describe", describeType)
      .def("refines", relax::refines)
      .def("for_computing", tir::computeType);
  bindHandle<Value>(module, "Value").def_property_readonly("type", &Value::getType);

  py::class_<Context> context(module, "Context", py::module_local());
  context.def(py::init<>());
  bindAttributeMakers(context);
  bindTypeMakers(context);

  module.attr("MAX_RANK") = sym::maxRank;
  module.def("combine", combine);
  module.def("decide", decide);
  module.def("elements", elements);
  module.def("number", number);
  module.def("undetermined_symbols", [](const std::vector<Type> &types) {
    return toHandles<Attribute>(sym::undeterminedSymbols(types));
  });
}

} // namespace rx::python
