#include "lib/Transforms/Devices/DeviceConstraints.h"

#include "llvm/ADT/TypeSwitch.h"

namespace rx {

using namespace relax;

size_t countArrays(Type type) {
  size_t count = isa<sym::ArrayType>(type);
  if (auto tuple = dyn_cast<TupleType>(type))
    for (Type item : tuple)
      count += countArrays(item);
  return count;
}

Type mapArrays(Type type, function_ref<Type(sym::ArrayType)> replacement) {
  if (auto tuple = dyn_cast<TupleType>(type))
    return TupleType::get(type.getContext(), llvm::map_to_vector(tuple, [&](Type item) {
                            return mapArrays(item, replacement);
                          }));
  auto array = dyn_cast<sym::ArrayType>(type);
  return array ? replacement(array) : type;
}

bool isSplitByUse(Value value) {
  return isa_and_nonnull<ConstantOp, WeightOp>(value.getDefiningOp()) &&
         !tensorType(value).getDevice();
}

FuncOp DeviceConstraints::calleeOf(CallOp call) {
  return symbols.lookupSymbolIn<FuncOp>(module, call.getCalleeAttr());
}

bool DeviceConstraints::isCalledFromOutside(FuncOp function) {
  return llvm::any_of(calls.callsOf(function), [&](CallOp call) {
    return !calls.inOneCycle(function, call->getParentOfType<FuncOp>());
  });
}

DeviceNode DeviceConstraints::nodeOf(OpOperand &use) const {
  auto found = uses.find(&use);
  return found != uses.end() ? found->second : nodeOf(use.get());
}

SmallVector<DeviceNode> DeviceConstraints::nodesOf(CallOp call) const {
  SmallVector<DeviceNode> nodes;
  auto append = [&](DeviceNode first, Type type) {
    llvm::append_range(nodes, llvm::seq<DeviceNode>(first, first + countArrays(type)));
  };
  for (OpOperand &argument : call->getOpOperands())
    append(nodeOf(argument), argument.get().getType());
  append(nodeOf(call.getResult()), call.getType());
  return nodes;
}

LogicalResult DeviceConstraints::gather() {
  // The functions of a cycle are adjacent in this order.
  SmallVector<ArrayRef<FuncOp>> cycles;
  for (ArrayRef<FuncOp> rest = calls.calleesFirst(); !rest.empty();
       rest = rest.drop_front(cycles.back().size()))
    cycles.push_back(rest.take_while(
        [&](FuncOp other) { return other == rest[0] || calls.inOneCycle(rest[0], other); }));

  for (ArrayRef<FuncOp> cycle : cycles) {
    bool global = llvm::any_of(cycle, [&](FuncOp function) { return calls.isEntry(function); });
    for (FuncOp function : cycle) {
      functions[function].global = global;
      functions[function].cycle.assign(cycle.begin(), cycle.end());
      declare(function);
    }
    for (FuncOp function : cycle) {
      current = function;
      for (BlockArgument parameter : function.getArguments())
        if (failed(annotate(nodeOf(parameter), parameter.getType(), parameter.getLoc())))
          return failure();
      const Function &info = functions[function];
      DeviceNode result =
          info.interface + info.interfaceSize - countArrays(function.getResultType());
      Operation *exit = function.getBody().front().getTerminator();
      if (failed(visit(function.getBody().front())) ||
          failed(connect(nodeOf(exit->getOpOperand(0)), result, function.getResultType(), exit)) ||
          failed(annotate(result, function.getResultType(), function.getLoc())))
        return failure();
    }
    for (FuncOp function : cycle)
      if (!global && isCalledFromOutside(function))
        summarize(function);
  }
  return success();
}

void DeviceConstraints::define(FuncOp function, Value value, DeviceNode first) {
  values[value.getAsOpaquePointer()] = first;
  functions[function].values.push_back({value, first});
}

void DeviceConstraints::declare(FuncOp function) {
  Function &info = functions[function];
  info.interface = graph.add(0, info.global);
  for (BlockArgument parameter : function.getArguments())
    define(function, parameter, graph.add(countArrays(parameter.getType()), info.global));
  graph.add(countArrays(function.getResultType()), info.global);
  info.interfaceSize = graph.add(0, info.global) - info.interface;
}

SmallVector<Anchor, 0> DeviceConstraints::wishesFrom(FuncOp entry) {
  SmallVector<Anchor, 0> wishes;
  DenseSet<Operation *> entered{entry};
  SmallVector<ArrayRef<std::variant<Anchor, FuncOp>>> stack{functions[entry].events};
  while (!stack.empty()) {
    if (stack.back().empty()) {
      stack.pop_back();
      continue;
    }
    std::variant<Anchor, FuncOp> event = stack.back().front();
    stack.back() = stack.back().drop_front();
    if (const auto *wish = std::get_if<Anchor>(&event))
      wishes.push_back(*wish);
    else if (entered.insert(std::get<FuncOp>(event)).second)
      stack.push_back(functions[std::get<FuncOp>(event)].events);
  }
  return wishes;
}

void DeviceConstraints::summarize(FuncOp function) {
  Function &info = functions[function];
  DenseSet<DeviceNode> exposed, wished;
  for (size_t offset = 0; offset < info.interfaceSize; ++offset)
    exposed.insert(graph.find(info.interface + offset));
  for (const Anchor &wish : wishesFrom(function)) {
    DeviceNode root = graph.find(wish.node);
    if ((exposed.contains(root) || graph.isGlobal(root)) && wished.insert(root).second)
      info.visibleWishes.push_back(wish);
  }
}

LogicalResult DeviceConstraints::visit(Block &block) {
  return success(llvm::all_of(block, [&](Operation &op) { return succeeded(visit(&op)); }));
}

LogicalResult DeviceConstraints::visit(Operation *op) {
  bool global = functions[current].global;
  for (OpOperand &use : op->getOpOperands())
    if (isSplitByUse(use.get()))
      uses[&use] = graph.add(1, global);
  for (Value result : op->getResults())
    define(current, result, graph.add(countArrays(result.getType()), global));
  for (Region &region : op->getRegions()) {
    // What a loop carries is one value inside it and after it.
    for (auto [argument, result] : llvm::zip(region.getArguments(), op->getResults())) {
      define(current, argument, nodeOf(result));
      if (failed(connect(nodeOf(op->getOpOperand(argument.getArgNumber() + 1)), nodeOf(argument),
                         argument.getType(), op)) ||
          failed(annotate(nodeOf(argument), argument.getType(), argument.getLoc())))
        return failure();
    }
    if (failed(visit(region.front())))
      return failure();
  }
  // The rule first: a device that a result merely inherited is then not taken for the reason.
  return failure(failed(applyRule(op)) || llvm::any_of(op->getResults(), [&](Value result) {
                   return failed(annotate(nodeOf(result), result.getType(), op->getLoc()));
                 }));
}

template <typename Op, typename... Ops>
using RuleFor = std::enable_if_t<llvm::is_one_of<Op, Ops...>::value, LogicalResult>;

LogicalResult DeviceConstraints::applyRule(Operation *op) {
  auto connectUse = [&](OpOperand &use, DeviceNode other) {
    return connect(nodeOf(use), other, use.get().getType(), op);
  };
  auto rule = llvm::makeVisitor(
      [&](HintOnDeviceOp hint) {
        functions[current].events.push_back(
            Anchor{nodeOf(hint.getXMutable()), hint.getDevice(), Anchor::HintInput, op->getLoc()});
        return fix({nodeOf(hint.getResult()), hint.getDevice(), Anchor::HintResult, op->getLoc()});
      },
      [&](ToVDeviceOp copy) {
        return fix({nodeOf(copy.getResult()), copy.getDevice(), Anchor::Copy, op->getLoc()});
      },
      [&](CallOp call) { return applyCall(call); },
      [&](MatchCastOp cast) {
        return connectUse(cast.getSourceMutable(), nodeOf(cast.getValue()));
      },
      [&](TupleOp tuple) {
        DeviceNode next = nodeOf(tuple.getResult());
        return success(llvm::all_of(op->getOpOperands(), [&](OpOperand &item) {
          return succeeded(
              connectUse(item, std::exchange(next, next + countArrays(item.get().getType()))));
        }));
      },
      [&](TupleItemOp item) {
        DeviceNode first = nodeOf(item.getTuple());
        for (Type earlier : item.getTuple().getType().getTypes().take_front(item.getIndex()))
          first += countArrays(earlier);
        return connect(first, nodeOf(item.getResult()), item.getType(), op);
      },
      [&](YieldOp) {
        ResultRange results = op->getParentOp()->getResults();
        for (auto [use, result] : llvm::zip(op->getOpOperands().take_back(results.size()), results))
          if (failed(connect(nodeOf(use), nodeOf(result), result.getType(), op->getParentOp())))
            return failure();
        return success();
      },
      // Conditions, and what the host or a foreign function is given, may be anywhere.
      [](auto free) -> RuleFor<decltype(free), FuncOp, IfOp, LoopOp, DataflowOp, ReturnOp, PrintOp,
                               AssertOp, CallPackedOp, ClosureOp, InvokeOp, DynamicCastOp, ItemOp> {
        return success();
      },
      [&](auto local) -> RuleFor<decltype(local), CompositeOp, CallTIROp, CallTIRInplaceOp,
                                 CallDPSPackedOp, ConstantOp, WeightOp, ScalarOp, ShapeOp,
                                 ShapeOfOp, TensorToShapeOp, ReshapeOp, ToTensorOp, ToBufferOp> {
        return shareAll(op);
      });
  // Each op of Ops.td needs a rule above. The others are operators, and ops on buffers and sizes.
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<
#define GET_OP_LIST
#include "dialect/Relax/Ops.cpp.inc"
          >([&](auto known) -> LogicalResult { return rule(known); })
      .Default([&](Operation *) { return shareAll(op); });
}

LogicalResult DeviceConstraints::shareAll(Operation *op) {
  SmallVector<DeviceNode, 4> nodes;
  for (OpOperand &use : op->getOpOperands())
    if (isa<sym::ArrayType>(use.get().getType()))
      nodes.push_back(nodeOf(use));
  for (Value result : op->getResults())
    if (isa<sym::ArrayType>(result.getType()))
      nodes.push_back(nodeOf(result));
  for (DeviceNode node : nodes)
    if (failed(graph.unite(nodes[0], node, op)))
      return failure();

  // A kernel runs anywhere, unless its own parameters name a device.
  auto name = op->getAttrOfType<FlatSymbolRefAttr>("callee");
  if (auto kernel = name ? symbols.lookupSymbolIn<tir::PrimFuncOp>(module, name) : nullptr)
    for (const tir::Parameter &parameter : tir::getParameters(kernel))
      if (!nodes.empty() && failed(annotate(nodes[0], parameter.type, parameter.location)))
        return failure();
  return success();
}

LogicalResult DeviceConstraints::applyCall(CallOp call) {
  FuncOp callee = calleeOf(call);
  const Function &info = functions[callee];
  bool recursive = calls.inOneCycle(current, callee);
  // The caller's node that stands for each class of the callee.
  DenseMap<DeviceNode, DeviceNode> standsFor;
  for (auto [offset, node] : llvm::enumerate(nodesOf(call))) {
    DeviceNode formal = info.interface + offset;
    bool shared = recursive || graph.isGlobal(formal);
    DeviceNode partner =
        shared ? formal : standsFor.try_emplace(graph.find(formal), node).first->second;
    if (failed(graph.unite(partner, node, call)))
      return failure();
    if (const Anchor *anchor = shared ? nullptr : graph.anchorOf(formal)) {
      // Through a node of its own, so that a conflict shows the call between its two causes.
      DeviceNode inside = graph.add(1, false);
      if (failed(graph.fix({inside, anchor->device, anchor->kind, anchor->location})) ||
          failed(graph.unite(node, inside, call)))
        return failure();
    }
  }

  auto &events = functions[current].events;
  if (recursive && !calls.isEntry(callee))
    events.push_back(callee);
  for (Anchor wish : info.visibleWishes) {
    if (!graph.isGlobal(wish.node))
      wish.node = standsFor.lookup(graph.find(wish.node));
    events.push_back(wish);
  }
  return success();
}

LogicalResult DeviceConstraints::connect(DeviceNode a, DeviceNode b, Type type,
                                         Operation *because) {
  for (size_t offset = 0, count = countArrays(type); offset < count; ++offset)
    if (failed(graph.unite(a + offset, b + offset, because)))
      return failure();
  return success();
}

LogicalResult DeviceConstraints::annotate(DeviceNode first, Type type, Location location) {
  LogicalResult result = success();
  mapArrays(type, [&](sym::ArrayType array) {
    DeviceNode node = first++;
    if (succeeded(result) && array.getPlacement())
      result = fix({node, cast<VDeviceAttr>(array.getPlacement()), Anchor::Annotation, location});
    return array;
  });
  return result;
}

LogicalResult DeviceConstraints::fix(const Anchor &anchor) {
  auto listed = module->getAttrOfType<ArrayAttr>(RelaxDialect::devicesAttrName);
  if (listed && llvm::is_contained(listed, anchor.device))
    return graph.fix(anchor);
  InFlightDiagnostic error = emitError(anchor.location)
                             << "unknown device " << anchor.device.getShortName();
  Diagnostic &note = error.attachNote(module.getLoc()) << "the module lists ";
  if (!listed || listed.empty())
    note << "no devices";
  else
    llvm::interleaveComma(listed.getAsRange<VDeviceAttr>(), note, [&](VDeviceAttr device) {
      bool namesake = device.getShortName() == anchor.device.getShortName();
      note << device.getShortName() << (namesake ? " with other options" : "");
    });
  return error;
}

} // namespace rx
