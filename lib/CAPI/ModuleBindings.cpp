// Whole modules. The functions that edit one are only ever given a fresh clone.
#include "lib/Analysis/StructuralEqual.h"
#include "lib/Analysis/StructuralHash.h"
#include "lib/Builder/Linking.h"
#include "lib/CAPI/Native.h"
#include "lib/CAPI/Signals.h"
#include "lib/CodeGen/LLVM/Attributes.h"
#include "lib/Pipelines/Interruption.h"
#include "lib/Transforms/Devices/Placement.h"
#include "lib/Transforms/Tracing.h"
#include "mlir/IR/Verifier.h"

#include <pybind11/functional.h>

namespace rx::python {
namespace {

using OptionalName = std::optional<std::string>;

/// The function of that name, or without one the module.
Operation *select(MlirModule module, const OptionalName &name) {
  return name ? unwrap(module).lookupSymbol(*name) : unwrap(module).getOperation();
}

/// Runs a step that makes a module, without the GIL.
MlirModule produce(CheckedScope &scope, function_ref<OwningOpRef<ModuleOp>()> step) {
  py::gil_scoped_release unlocked;
  OwningOpRef<ModuleOp> module = step();
  scope.require(static_cast<bool>(module));
  return wrap(module.release());
}

py::str print(MlirModule module, const OptionalName &name, bool locations) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  select(module, name)
      ->print(stream, OpPrintingFlags().enableDebugInfo(locations).assumeVerified());
  return toText(text);
}

py::list functions(MlirModule module) {
  py::list found;
  for (auto function : unwrap(module).getOps<FunctionOpInterface>())
    if (isa<relax::FuncOp, tir::PrimFuncOp>(*function))
      found.append(py::make_tuple(toText(function.getName()), isa<tir::PrimFuncOp>(*function),
                                  function.isPrivate(), function.isExternal(),
                                  Type(relax::functionTypeOf(function)),
                                  function->getAttr("arg_names")));
  return found;
}

py::list weights(MlirModule module) {
  py::list found;
  unwrap(module).walk([&](relax::WeightOp weight) {
    found.append(py::make_tuple(toText(weight.getName()), toText(weight.getDigest()),
                                Type(weight.getType())));
  });
  if (auto lowered = unwrap(module)->getAttrOfType<DictionaryAttr>(codegen::weightsAttrName))
    for (NamedAttribute weight : lowered)
      if (auto digest = dyn_cast<StringAttr>(weight.getValue());
          digest && isa<relax::TensorType>(digest.getType()))
        found.append(py::make_tuple(toText(weight.getName()), toText(digest), digest.getType()));
  return found;
}

OwningOpRef<ModuleOp> extractInto(MLIRContext &context, ModuleOp source, StringRef name) {
  OwningOpRef<ModuleOp> extracted = extractFunction(source, name);
  return source.getContext() == &context ? std::move(extracted) : copyInto(context, *extracted);
}

std::optional<py::str> difference(MlirModule left, const OptionalName &leftName, MlirModule right,
                                  const OptionalName &rightName) {
  ModuleOp other = unwrap(right);
  MLIRContext &context = *unwrap(left).getContext();
  OwningOpRef<ModuleOp> copy;
  if (other.getContext() != &context) {
    CheckedScope scope;
    copy = rightName ? extractInto(context, other, *rightName) : copyInto(context, other);
    scope.require(static_cast<bool>(copy));
    other = *copy;
  }
  auto found = findDifference(select(left, leftName), select(wrap(other), rightName));
  if (!found)
    return std::nullopt;

  std::string text = found->what;
  llvm::raw_string_ostream stream(text);
  for (auto [side, op] : {std::pair("left", found->left), std::pair("right", found->right)}) {
    if (!op || isa<ModuleOp>(op))
      continue;
    stream << "\n" << side << ": ";
    op->print(stream, OpPrintingFlags().skipRegions().useLocalScope().assumeVerified());
    if (std::string origin = relax::describeOrigin(op->getLoc()); !origin.empty())
      stream << "  // " << origin;
  }
  return toText(text);
}

void place(MlirModule module,
           const std::function<std::optional<Attribute>(const py::list &)> &deviceFor) {
  placeByName(unwrap(module), [&](ArrayRef<StringAttr> names) {
    py::list texts;
    for (StringAttr name : names)
      texts.append(toText(name));
    return cast_if_present<relax::VDeviceAttr>(deviceFor(texts).value_or(nullptr));
  });
}

/// The bindings' handles on nested ops keep only their context alive, so a context owns this copy.
py::object exportCopy(MlirModule module) {
  Context context;
  CheckedScope scope;
  OwningOpRef<ModuleOp> copy = copyInto(*context.context, unwrap(module));
  scope.require(static_cast<bool>(copy));
  auto *holder = new Block;
  holder->push_back(copy.release());
  context.owner.attr("_module") =
      py::capsule(holder, [](void *block) { delete static_cast<Block *>(block); });
  return py::cast(wrap(&holder->front()));
}

MlirModule importCopy(MlirOperation edited, Context &context) {
  CheckedScope scope;
  scope.require(verify(unwrap(edited)));
  OwningOpRef<ModuleOp> copy = copyInto(*context.context, unwrap(edited));
  scope.require(static_cast<bool>(copy));
  return wrap(copy.release());
}

void bindEditing(py::module_ &module) {
  module.def("rename_weights", [](MlirModule m, const std::map<std::string, std::string> &names) {
    renameWeights(unwrap(m), names);
  });
  module.def("place", place);
  module.def("clear_attributes",
             [](MlirModule m) { unwrap(m)->setAttrs(ArrayRef<NamedAttribute>()); });
  module.def(
      "set_attribute",
      [](MlirModule m, const std::string &key, py::handle value, const OptionalName &name) {
        if (value.is_none())
          select(m, name)->removeAttr(key);
        else
          select(m, name)->setAttr(key, toAttribute(unwrap(m).getContext(), value));
      },
      py::arg("module"), py::arg("key"), py::arg("value"), py::arg("name") = py::none());
  module.def("drop_body", [](MlirModule m, const std::string &name) {
    select(m, name)->getRegion(0).getBlocks().clear();
  });
  module.def("print_every_value",
             [](MlirModule m, const std::string &entry, const std::string &prefix) {
               printEveryValue(unwrap(m), entry, prefix);
             });
  module.def("set_parameter_attribute", [](MlirModule m, const std::string &name, unsigned index,
                                           const std::string &key, py::handle value) {
    cast<FunctionOpInterface>(select(m, name))
        .setArgAttr(index, key, toAttribute(unwrap(m).getContext(), value));
  });
}

} // namespace

void bindModules(py::module_ &module) {
  module.def("empty_module",
             [](Context &c) { return wrap(ModuleOp::create(UnknownLoc::get(c.context))); });
  module.def("clone", [](MlirModule m) { return wrap(unwrap(m).clone()); });
  module.def("parse", [](Context &c, const std::string &text, const std::string &name) {
    CheckedScope scope;
    return produce(scope, [&] { return parseModule(*c.context, text, name); });
  });
  module.def("run_pipeline", [](MlirModule input, const std::string &pipeline, py::list remarks) {
    CheckedScope scope;
    SignalWatch signals;
    MlirModule result = produce(scope, [&] {
      InterruptionScope interruptible(signals);
      OwningOpRef<ModuleOp> output = runPipeline(unwrap(input), pipeline);
      signals.rethrow();
      return output;
    });
    for (const std::string &remark : scope.remarks)
      remarks.append(toText(remark));
    return result;
  });
  module.def("extract", [](MlirModule source, const std::string &name, Context &c) {
    CheckedScope scope;
    return produce(scope, [&] { return extractInto(*c.context, unwrap(source), name); });
  });
  module.def("verify", [](MlirModule m) {
    CheckedScope scope;
    scope.require(verify(unwrap(m)));
  });
  module.def(
      "attributes",
      [](MlirModule m, const OptionalName &name) -> Attribute {
        return select(m, name)->getDiscardableAttrDictionary();
      },
      py::arg("module"), py::arg("name") = py::none());
  module.def("expand_pipeline", [](Context &c, const std::string &pipeline) {
    CheckedScope scope;
    FailureOr<std::vector<std::string>> passes = expandPipeline(*c.context, pipeline);
    scope.require(passes);
    return *passes;
  });
  module.def("to_bytecode", [](MlirModule m) { return py::bytes(writeBytecode(unwrap(m))); });
  module.def("stable_hash",
             [](MlirModule m, const OptionalName &name) { return stableHash(select(m, name)); });
  module.def("count_ops", [](MlirModule m, const OptionalName &name) {
    std::map<std::string, size_t> counts;
    select(m, name)->walk([&](Operation *op) {
      ++counts[op->getName().getStringRef().str()];
      if (auto composite = dyn_cast<relax::CompositeOp>(op))
        ++counts[toText(composite.getName())];
    });
    return counts;
  });
  module.def("export_copy", exportCopy);
  module.def("import_copy", importCopy);
  module.def("to_text", print);
  module.def("functions", functions);
  module.def("weights", weights);
  module.def("difference", difference);
  bindEditing(module);
}

} // namespace rx::python
