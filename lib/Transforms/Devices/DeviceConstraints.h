// The rules of all ops, gathered into one DeviceGraph.
//
// A private function is solved as if it were inlined, but without that cost: it is visited once,
// and each call copies the classes of its parameters and result, with the hints that bear on them.
#pragma once

#include "lib/Analysis/CallGraph.h"
#include "lib/Transforms/Devices/DeviceGraph.h"

#include <variant>

namespace rx {

/// The number of tensors and buffers in a type.
size_t countArrays(Type type);
/// `type` with each of those replaced, in order.
Type mapArrays(Type type, function_ref<Type(sym::ArrayType)> replacement);

/// Whether each use of the value may have a copy of its own.
bool isSplitByUse(Value value);

class DeviceConstraints {
public:
  struct Function {
    /// The nodes of all parameters and then of the result, which are consecutive.
    DeviceNode interface = 0;
    size_t interfaceSize = 0;
    /// Whether all its callers share one placement: it is public, or in a cycle with a public one.
    bool global = false;
    /// The functions that are duplicated together with it, itself included.
    SmallVector<relax::FuncOp> cycle;
    /// Each value with its first node, in program order.
    SmallVector<std::pair<Value, DeviceNode>, 0> values;
    /// In program order: the wishes of hints, and the calls within its cycle.
    SmallVector<std::variant<Anchor, relax::FuncOp>, 0> events;
    /// The first wish for each class that its callers can see.
    SmallVector<Anchor, 0> visibleWishes;
  };

  explicit DeviceConstraints(ModuleOp module) : module(module), calls(module) {}

  bool isEntry(relax::FuncOp function) const { return calls.isEntry(function); }

  /// Applies all annotations, rules and hints' results, but no wish.
  LogicalResult gather();
  /// The wishes of `entry` in order, as if its private callees were inlined.
  SmallVector<Anchor, 0> wishesFrom(relax::FuncOp entry);

  const Function &infoOf(relax::FuncOp function) { return functions[function]; }
  relax::FuncOp calleeOf(relax::CallOp call);
  bool isCalledFromOutside(relax::FuncOp function);
  /// The first node of a value, or of a use of one.
  DeviceNode nodeOf(Value value) const { return values.lookup(value.getAsOpaquePointer()); }
  DeviceNode nodeOf(OpOperand &use) const;
  /// The nodes of a call's arguments and result, in the order of the callee's interface.
  SmallVector<DeviceNode> nodesOf(relax::CallOp call) const;

  DeviceGraph graph;

private:
  void declare(relax::FuncOp function);
  void define(relax::FuncOp function, Value value, DeviceNode first);
  void summarize(relax::FuncOp function);
  LogicalResult visit(Block &block);
  LogicalResult visit(Operation *op);
  LogicalResult applyRule(Operation *op);
  LogicalResult applyCall(relax::CallOp call);
  LogicalResult shareAll(Operation *op);
  LogicalResult connect(DeviceNode a, DeviceNode b, Type type, Operation *because);
  LogicalResult annotate(DeviceNode first, Type type, Location location);
  LogicalResult fix(const Anchor &anchor);

  ModuleOp module;
  RelaxCallGraph calls;
  SymbolTableCollection symbols;
  DenseMap<Operation *, Function> functions;
  /// By address, which unlike the hash of a `Value` keeps neighbouring ops together in the table.
  DenseMap<void *, DeviceNode> values;
  DenseMap<OpOperand *, DeviceNode> uses;
  relax::FuncOp current;
};

} // namespace rx
