// `tir.Schedule`: each primitive is an op of a transform script, applied as it is added.
#include "lib/CAPI/Handles.h"
#include "lib/Schedule/Trace/Session.h"
#include "lib/Schedule/Trace/TransformOps.h"
#include "mlir/Dialect/Transform/IR/TransformOps.h"

namespace rx::python {
namespace {

using schedule::Session;

class Scheduler {
public:
  explicit Scheduler(py::object owner)
      : owner(owner), original(unwrap(owner.cast<MlirModule>())), builder(original.getContext()),
        script(ModuleOp::create(builder.getUnknownLoc())),
        session(std::make_unique<Session>(original)) {
    using namespace transform;
    (*script)->setAttr(TransformDialect::kWithNamedSequenceAttrName, builder.getUnitAttr());
    builder.setInsertionPointToEnd(script->getBody());
    sequence = builder.create<NamedSequenceOp>(
        script->getLoc(), TransformDialect::kTransformEntryPointSymbolName,
        builder.getType<AnyOpType>(), TypeRange(),
        [](OpBuilder &b, Location location, BlockArgument) { b.create<YieldOp>(location); });
    sequence.setArgAttr(0, TransformDialect::kArgReadOnlyAttrName, builder.getUnitAttr());
    builder.setInsertionPoint(sequence.front().getTerminator());
  }

  std::vector<int64_t> apply(const std::string &primitive, const std::vector<int64_t> &handles,
                             py::dict attributes, Location location) {
    CheckedScope scope;
    Step step{primitive, handles,
              cast<DictionaryAttr>(toAttribute(builder.getContext(), attributes)), location};
    FailureOr<schedule::Handles> results = run(step);
    if (failed(results)) {
      // A refusal may come halfway, so the session starts again from the steps that held.
      session = std::make_unique<Session>(original);
      for (const Step &earlier : steps)
        (void)run(earlier);
      scope.require(false);
    }
    steps.push_back(step);
    record(step, *results);
    return {results->begin(), results->end()};
  }

  MlirModule scheduledModule() {
    CheckedScope scope;
    OwningOpRef<ModuleOp> module = original.clone();
    session->writeTo(*module);
    return wrap(module.release());
  }

  py::str trace() {
    std::string text;
    llvm::raw_string_ostream stream(text);
    script->print(stream);
    return toText(text);
  }

  Attribute describe(int64_t handle) { return session->describe(handle); }

private:
  struct Step {
    std::string primitive;
    std::vector<int64_t> handles;
    DictionaryAttr attributes;
    Location location;
  };

  FailureOr<schedule::Handles> run(const Step &step) {
    return session->apply(step.primitive, step.handles, step.attributes, step.location);
  }

  void record(const Step &step, ArrayRef<int64_t> results) {
    OperationState state(step.location, schedule::transformOpPrefix + step.primitive);
    for (int64_t handle : step.handles)
      state.operands.push_back(values.lookup(handle));
    if (step.handles.empty())
      state.operands.push_back(sequence.getArgument(0));
    state.types.assign(results.size(), builder.getType<transform::AnyParamType>());
    state.addAttributes(step.attributes.getValue());
    if (session->position)
      state.addAttribute("position", builder.getI64IntegerAttr(*session->position));
    for (auto [handle, value] : llvm::zip(results, builder.create(state)->getResults()))
      values[handle] = value;
  }

  py::object owner;
  ModuleOp original;
  OpBuilder builder;
  OwningOpRef<ModuleOp> script;
  transform::NamedSequenceOp sequence;
  std::unique_ptr<Session> session;
  std::vector<Step> steps;
  DenseMap<int64_t, Value> values;
};

} // namespace

void bindScheduling(py::module_ &module) {
  py::class_<Scheduler>(module, "Scheduler", py::module_local())
      .def(py::init<py::object>())
      .def("apply", &Scheduler::apply)
      .def("module", &Scheduler::scheduledModule)
      .def("trace", &Scheduler::trace)
      .def("describe", &Scheduler::describe);
}

} // namespace rx::python
