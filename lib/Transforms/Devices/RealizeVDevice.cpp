#include "lib/Rewrite/CommonSubexpressions.h"
#include "lib/Rewrite/Edits.h"
#include "lib/Rewrite/InOrderRewriter.h"
#include "lib/Rewrite/KernelDraft.h"
#include "lib/Transforms/Devices/DeviceConstraints.h"
#include "lib/Transforms/Devices/Recomputation.h"
#include "lib/Transforms/Passes.h"
#include "mlir/IR/IRMapping.h"

namespace rx {
#define GEN_PASS_DEF_REALIZEVDEVICE
#include "lib/Transforms/Passes.h.inc"

namespace {

using namespace relax;

/// One placement of a function, or of a cycle of private ones.
struct Instance {
  /// By root: the classes that a caller or a wish placed, and that no other instance shares.
  DenseMap<DeviceNode, Anchor> placed;
  /// From each original to the function that holds this placement.
  llvm::MapVector<FuncOp, FuncOp> functions;
  IRMapping copies;
};

/// Once types are placed, a hint is either true or a copy.
LogicalResult resolveHint(HintOnDeviceOp hint, PatternRewriter &rewriter) {
  if (hint.getX().getType().getDevice() == hint.getDevice())
    rewriter.replaceOp(hint, hint.getX());
  else
    rewriter.replaceOpWithNewOp<ToVDeviceOp>(hint, hint.getType(), hint.getX(), hint.getDevice());
  return success();
}

class Realizer {
public:
  Realizer(ModuleOp module, bool explain, InOrderRewriter &rewriter)
      : module(module), explain(explain), constraints(module), graph(constraints.graph),
        rewriter(rewriter) {}

  LogicalResult run() {
    if (failed(constraints.gather()))
      return failure();
    SmallVector<FuncOp> byName(module.getOps<FuncOp>());
    llvm::sort(byName, [](FuncOp a, FuncOp b) { return a.getName() < b.getName(); });
    auto isGlobal = [&](FuncOp function) { return constraints.infoOf(function).global; };

    // Private functions that nothing calls come last, since they cannot be said to run first.
    SmallVector<FuncOp> entries =
        filter(byName, [&](FuncOp function) { return constraints.isEntry(function); });
    SmallVector<FuncOp> uncalled = filter(byName, [&](FuncOp function) {
      ArrayRef<FuncOp> cycle = constraints.infoOf(function).cycle;
      return !isGlobal(function) && function == cycle[0] &&
             llvm::none_of(cycle,
                           [&](FuncOp member) { return constraints.isCalledFromOutside(member); });
    });
    for (FuncOp entry : llvm::concat<FuncOp>(entries, uncalled))
      grantGlobalWishes(entry);

    Instance &shared = instances.emplace_back();
    for (FuncOp function : filter(byName, isGlobal)) {
      grantGlobalWishes(function);
      shared.functions[function] = function;
    }
    for (FuncOp function : uncalled)
      instantiate(function, {});
    for (size_t next = 0; next < instances.size(); ++next)
      for (auto [original, function] : instances[next].functions)
        plan(instances[next], original, function);
    rewrite();
    return success();
  }

private:
  static SmallVector<FuncOp> filter(ArrayRef<FuncOp> functions, function_ref<bool(FuncOp)> keeps) {
    return llvm::to_vector(llvm::make_filter_range(functions, keeps));
  }

  void grantGlobalWishes(FuncOp entry) {
    for (const Anchor &wish : constraints.wishesFrom(entry))
      if (graph.isGlobal(wish.node) && !graph.anchorOf(wish.node))
        (void)graph.fix(wish);
  }

  const Anchor *anchorOf(const Instance &instance, DeviceNode node) {
    auto found = instance.placed.find(graph.find(node));
    return found != instance.placed.end() ? &found->second : graph.anchorOf(node);
  }

  VDeviceAttr deviceOf(const Instance &instance, DeviceNode node) {
    const Anchor *anchor = anchorOf(instance, node);
    return anchor ? anchor->device : VDeviceAttr();
  }

  /// The copy of a private function for a caller that places its interface as `given` says.
  FuncOp instantiate(FuncOp entry, ArrayRef<Anchor> given) {
    SmallVector<Attribute> request{entry.getNameAttr()};
    for (const Anchor &anchor : given)
      request.append({rewriter.getIndexAttr(anchor.node), anchor.device});
    FuncOp &answer = answers[rewriter.getArrayAttr(request)];
    if (answer)
      return answer;

    Instance instance;
    SmallVector<Anchor, 0> wishes = constraints.wishesFrom(entry);
    for (const Anchor &anchor : llvm::concat<const Anchor>(given, wishes))
      if (!anchorOf(instance, anchor.node))
        instance.placed.try_emplace(graph.find(anchor.node), anchor);

    ArrayRef<FuncOp> cycle = constraints.infoOf(entry).cycle;
    SmallVector<Attribute> outcome{FuncOp(cycle[0]).getNameAttr()};
    for (FuncOp member : cycle) {
      const DeviceConstraints::Function &info = constraints.infoOf(member);
      for (size_t offset = 0; offset < info.interfaceSize; ++offset) {
        Attribute device = deviceOf(instance, info.interface + offset);
        outcome.push_back(device ? device : rewriter.getUnitAttr());
      }
    }
    Instance *&existing = byOutcome[rewriter.getArrayAttr(outcome)];
    if (!existing) {
      existing = &instances.emplace_back(std::move(instance));
      for (FuncOp member : cycle) {
        existing->functions[member] = cast<FuncOp>(member->clone(existing->copies));
        copiesOf[member].push_back(existing->functions[member]);
      }
    }
    return answer = existing->functions[entry];
  }

  Type placedType(const Instance &instance, Type type, DeviceNode first) {
    return mapArrays(type, [&](sym::ArrayType array) {
      return array.withPlacement(deviceOf(instance, first++));
    });
  }

  void planValue(Instance &instance, Value value, DeviceNode first, DeviceGraph::Trails &trails) {
    types.push_back(
        {instance.copies.lookupOrDefault(value), placedType(instance, value.getType(), first)});
    for (size_t offset = 0; explain && offset < countArrays(value.getType()); ++offset)
      remark(instance, value, first + offset, trails);
  }

  void remark(const Instance &instance, Value value, DeviceNode node, DeviceGraph::Trails &trails) {
    const Anchor *anchor = anchorOf(instance, node);
    if (!anchor)
      return;
    StringAttr name = valueNameOf(value.getLoc());
    if (auto function = dyn_cast<FuncOp>(value.getParentBlock()->getParentOp());
        function && isa<BlockArgument>(value))
      name = cast<StringAttr>(function.getArgNames()[cast<BlockArgument>(value).getArgNumber()]);
    InFlightDiagnostic diagnostic = emitRemark(value.getLoc());
    if (isa<TupleType>(value.getType()))
      diagnostic << "tensor " << node - constraints.nodeOf(value) << " of ";
    diagnostic << (name ? "'" + name.str() + "'" : "this value") << " is on "
               << anchor->device.getShortName();
    graph.explain(node, *anchor, trails, *diagnostic.getUnderlyingDiagnostic());
  }

  void planCall(Instance &instance, CallOp call, CallOp copy) {
    FuncOp callee = constraints.calleeOf(call);
    if (constraints.infoOf(callee).global)
      return;
    FuncOp target = instance.functions.lookup(callee);
    if (!target) {
      SmallVector<Anchor> given;
      for (auto [offset, node] : llvm::enumerate(constraints.nodesOf(call)))
        if (VDeviceAttr device = deviceOf(instance, node))
          given.push_back({static_cast<DeviceNode>(constraints.infoOf(callee).interface + offset),
                           device, Anchor::Caller, call.getLoc()});
      target = instantiate(callee, given);
    }
    callees.push_back({copy, target});
  }

  /// Decides what to change in `function`, reading only `original`, of which it may be a copy.
  void plan(Instance &instance, FuncOp original, FuncOp function) {
    DeviceGraph::Trails trails;
    const DeviceConstraints::Function &info = constraints.infoOf(original);
    for (auto [value, first] : info.values)
      planValue(instance, value, first, trails);
    original.walk<WalkOrder::PreOrder>([&](Operation *op) {
      Operation *copy = original == function ? op : instance.copies.lookup(op);
      for (OpOperand &use : op->getOpOperands()) {
        if (!isSplitByUse(use.get()))
          continue;
        DeviceNode node = constraints.nodeOf(use);
        constantUses.push_back(
            {&copy->getOpOperand(use.getOperandNumber()), deviceOf(instance, node)});
        if (explain)
          remark(instance, use.get(), node, trails);
      }
      if (auto call = dyn_cast<CallOp>(op))
        planCall(instance, call, cast<CallOp>(copy));
      else if (isa<HintOnDeviceOp>(op))
        hints.push_back(cast<HintOnDeviceOp>(copy));
    });
    Type result = original.getResultType();
    results.push_back(
        {function,
         placedType(instance, result, info.interface + info.interfaceSize - countArrays(result))});
  }

  void splitConstants() {
    DenseMap<std::pair<Operation *, Attribute>, Operation *> versions;
    DenseMap<Operation *, Operation *> latest;
    for (auto [use, device] : constantUses) {
      Operation *constant = use->get().getDefiningOp();
      Operation *&version = versions[{constant, device}];
      if (!version) {
        Operation *&previous = latest[constant];
        rewriter.setInsertionPointAfter(previous ? previous : constant);
        previous = version = previous ? rewriter.clone(*constant) : constant;
        setType(rewriter, version->getResult(0),
                tensorType(constant->getResult(0)).withPlacement(device));
      }
      setOperand(rewriter, *use, version->getResult(0));
    }
  }

  /// The first copy of a private function takes its place and its name.
  void replaceOriginals() {
    SymbolTableCollection symbols;
    SymbolTable &table = symbols.getSymbolTable(module);
    FunctionAdder adder(module, symbols);
    for (auto &[original, copies] : copiesOf) {
      Block::iterator position = std::next(original->getIterator());
      table.remove(original);
      rewriter.eraseOp(original);
      for (FuncOp copy : copies) {
        adder.add(copy, copy.getName());
        rewriter.moveOpBefore(copy, module.getBody(), position);
      }
    }
  }

  void rewrite() {
    for (auto [value, type] : types)
      setType(rewriter, value, type);
    for (auto [function, result] : results)
      setSignature(rewriter, function, result);
    splitConstants();
    for (HintOnDeviceOp hint : hints)
      rewriter.rewrite(hint);
    replaceOriginals();
    for (auto &entry : callees)
      rewriter.modifyOpInPlace(entry.first, [&] { entry.first.setCallee(entry.second.getName()); });
  }

  ModuleOp module;
  bool explain;
  DeviceConstraints constraints;
  DeviceGraph &graph;
  InOrderRewriter &rewriter;

  std::deque<Instance> instances;
  DenseMap<Attribute, FuncOp> answers;
  DenseMap<Attribute, Instance *> byOutcome;
  llvm::MapVector<FuncOp, SmallVector<FuncOp>> copiesOf;

  // The plan.
  SmallVector<std::pair<Value, Type>, 0> types;
  SmallVector<std::pair<FuncOp, Type>> results;
  SmallVector<std::pair<OpOperand *, VDeviceAttr>> constantUses;
  SmallVector<std::pair<CallOp, FuncOp>> callees;
  SmallVector<HintOnDeviceOp> hints;
};

/// A constant that is used after its dataflow region is still a constant, to be placed use by use.
LogicalResult repeatYieldedConstants(DataflowOp dataflow, PatternRewriter &rewriter) {
  rewriter.setInsertionPointAfter(dataflow);
  Operation *yield = dataflow.getBody().front().getTerminator();
  bool repeated = false;
  for (auto [result, value] : llvm::zip(dataflow.getResults(), yield->getOperands())) {
    if (isSplitByUse(value) && result.getType() == value.getType() && !result.use_empty() &&
        !result.hasOneUse()) {
      rewriter.replaceAllUsesWith(result, rewriter.clone(*value.getDefiningOp())->getResult(0));
      repeated = true;
    }
  }
  return repeated
             ? success()
             : rewriter.notifyMatchFailure(dataflow, "it yields no constant with several uses");
}

struct RealizeVDevice : impl::RealizeVDeviceBase<RealizeVDevice> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    bool hasDevices = module->hasAttr(RelaxDialect::devicesAttrName);
    RewritePatternSet patterns(&getContext());
    InOrderRewriter rewriter(std::move(patterns.add(repeatYieldedConstants).add(resolveHint)));
    if (hasDevices)
      module.walk([&](DataflowOp dataflow) { rewriter.rewrite(dataflow); });
    bool recomputed = hasDevices && recomputeForEachDevice(module);
    if (failed(Realizer(module, explain, rewriter).run()))
      return signalPassFailure();
    // What ended up on one device is computed once again.
    if (recomputed)
      for (auto function : module.getOps<FuncOp>())
        mergeCommonSubexpressions(function);
  }
};

} // namespace
} // namespace rx
