// Rewrites in which Python takes part.
#include "lib/CAPI/Handles.h"
#include "lib/Rewrite/CallbackRewrite.h"
#include "lib/Rewrite/Composites.h"
#include "lib/Transforms/WeightFolding.h"

namespace rx::python {
namespace {

void rewrite(OpHandle function, const py::function &replace, bool erasesUnused) {
  CheckedScope scope;
  std::exception_ptr thrown;
  auto offer = [&](Operation *op, Block &draft, SmallVectorImpl<Value> &values) {
    try {
      auto given =
          replace(OpHandle{op}, BlockHandle{&draft}).cast<std::optional<std::vector<Value>>>();
      if (given)
        values.assign(given->begin(), given->end());
      return given ? Offer::Taken : Offer::Refused;
    } catch (...) {
      // MLIR is built without exceptions, so this must not unwind through it.
      thrown = std::current_exception();
      return Offer::Aborted;
    }
  };
  LogicalResult result = rewriteByCallback(cast<relax::FuncOp>(function.op), offer, erasesUnused);
  if (thrown)
    std::rethrow_exception(thrown);
  scope.require(succeeded(result) && scope.errors.empty());
}

/// From dense elements, a weight's name and digest, or None.
Folded toFolded(py::handle entry) {
  if (entry.is_none())
    return {};
  if (py::isinstance<Attribute>(entry))
    return {cast<ElementsAttr>(entry.cast<Attribute>()), {}, {}};
  auto [name, digest] = entry.cast<std::pair<std::string, std::string>>();
  return {{}, name, digest};
}

} // namespace

void bindRewriting(py::module_ &module) {
  module.def("rewrite", rewrite);
  module.def("dissolve_edited_composites", [](MlirModule edited, MlirModule original) {
    dissolveEditedComposites(unwrap(edited), unwrap(original));
  });
  module.def("follows_without_effect",
             [](OpHandle first, OpHandle last) { return followsWithoutEffect(first.op, last.op); });
  module.def("outline_foldable",
             [](MlirModule m) { return wrap(outlineFoldable(unwrap(m)).release()); });
  module.def("replace_foldable", [](MlirModule m, const py::list &entries) {
    std::vector<Folded> results;
    for (py::handle entry : entries)
      results.push_back(toFolded(entry));
    replaceFoldable(unwrap(m), results);
  });
}

} // namespace rx::python
